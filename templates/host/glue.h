/* What Python calls besides entry.h. cffi reads both files, less their #include lines. */
#include "entry.h"

/* All of a call that follows from the input's shape, as cffi takes time for each argument. */
typedef struct {
    int64_t batch, height, width;
    int threads;
    size_t input_bytes, output_bytes, input_alignment, output_alignment;
    void *packed;
} cg_call;

enum { CG_UNFIT = -1 }; /* a buffer is misaligned, or the two overlap */

int cg_call_run(const cg_call *call, const void *input, void *output, void *workspace);
size_t cg_bytes_to_boundary(const void *pointer, size_t alignment);
int cg_processors(void);
void cg_strand(uintptr_t thread);
void cg_before_fork(void);
void cg_in_child(void);
