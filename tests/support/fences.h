/* Gives a buffer inside the kernel memory of its own, beside an inaccessible page. In the workspace
 * it has neighbours, where a core that strays goes unnoticed. */
#include <stdlib.h>
#include <sys/mman.h>

/* One thread finds the page after the buffer, and three before it. Other counts keep the slots. */
static char *cg_fenced(char *in_workspace, int64_t bytes, int threads)
{
    enum { FENCE = 1 << 16 }; /* whole pages, on any machine */
    if (threads != 1 && threads != 3)
        return in_workspace;
    const size_t room = (size_t)cg_round_up(bytes, FENCE);
    char *const start = (char *)aligned_alloc(FENCE, room + 2 * FENCE) + FENCE;
    if (mprotect(start - FENCE, FENCE, PROT_NONE) || mprotect(start + room, FENCE, PROT_NONE))
        abort();
    memset(start, 0xFF, room);
    return threads == 1 ? start + room - bytes : start;
}
