/* Runs a kernel once for `convgen verify`, with each buffer between inaccessible pages.
 * Arguments: the numbers in `enum` below; the extents; those of the outputs; the bytes of
 * each input and output; their pitches. Standard input: the weights, then the inputs.
 * Standard output: the outputs. */
#define _DEFAULT_SOURCE
#define _DARWIN_C_SOURCE
#include "entry.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    THREADS,
    POISON, /* the byte that fills whatever the kernel may not rely on */
    OFFSET, /* of each buffer from the page before it; -1 puts its end against the page after it */
    WEIGHTS_BYTES,
    FIRST_ROW, ROW_COUNT, /* -1 for a whole run */
    INPUTS, OUTPUTS, EXTENTS, SIZES,
    FIXED_ARGUMENTS
};
enum { FAILED = 1, WRONG_CPU = 77, FENCE_BYTES = 1 << 20 };

static int64_t *argument;

typedef struct {
    const char *name;
    unsigned char *pages, *data;
    size_t page_bytes, bytes;
} buffer;

static void require(int condition, const char *subject, const char *complaint)
{
    if (!condition) {
        fprintf(stderr, "%s %s\n", subject, complaint);
        _Exit(FAILED);
    }
}

static buffer allocate(const char *name, size_t bytes)
{
    buffer made = {name, NULL, NULL, bytes, bytes};
#ifdef CG_ADDRESS_SANITIZER /* it guards what malloc gives, to the byte */
    made.pages = made.data = malloc(bytes ? bytes : 1);
    require(made.pages != NULL, name, "does not fit in memory");
#else
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    const size_t offset = argument[OFFSET] < 0 ? 0 : (size_t)argument[OFFSET];
    made.page_bytes = ((offset + bytes) / page + 1) * page;
    unsigned char *all = mmap(NULL, made.page_bytes + 2 * FENCE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(all != MAP_FAILED && !mprotect(all + FENCE_BYTES, made.page_bytes, PROT_READ | PROT_WRITE),
        name, "does not fit in memory");
    made.pages = all + FENCE_BYTES;
    made.data = made.pages + (argument[OFFSET] < 0 ? made.page_bytes - bytes : offset);
#endif
    memset(made.pages, (int)argument[POISON], made.page_bytes);
    return made;
}

static void freeze(buffer frozen)
{
#ifndef CG_ADDRESS_SANITIZER
    mprotect(frozen.pages, frozen.page_bytes, PROT_READ);
#endif
    (void)frozen;
}

static buffer receive(const char *name, int64_t bytes)
{
    const buffer received = allocate(name, (size_t)bytes);
    require(fread(received.data, 1, received.bytes, stdin) == received.bytes, name, "is cut short");
    freeze(received);
    return received;
}

static void check_guards(buffer guarded)
{
    for (const unsigned char *byte = guarded.pages; byte < guarded.data; byte++)
        require(*byte == argument[POISON], "the kernel wrote before the start of", guarded.name);
    for (const unsigned char *byte = guarded.data + guarded.bytes; byte < guarded.pages + guarded.page_bytes; byte++)
        require(*byte == argument[POISON], "the kernel wrote past the end of", guarded.name);
}

static void check_status(int status) { require(status == 0, "the kernel refused:", cg_entry_status_text(status)); }

int main(int count, char **texts)
{
    require(count > FIXED_ARGUMENTS, "harness:", "too few arguments");
    argument = calloc((size_t)count, sizeof *argument);
    for (int i = 1; i < count; i++)
        argument[i - 1] = strtoll(texts[i], NULL, 10);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    if (cg_entry_missing_instructions()) {
        fputs(cg_entry_missing_instructions(), stderr);
        return WRONG_CPU;
    }
    const int threads = (int)argument[THREADS], inputs = (int)argument[INPUTS], port_count = inputs + (int)argument[OUTPUTS];
    const int64_t *const extents = argument + FIXED_ARGUMENTS, *const sizes = extents + argument[EXTENTS];
    const int64_t *const bytes = sizes + argument[SIZES];
    int64_t found[argument[SIZES]];
    check_status(cg_entry_output_size(extents, found));
    require(!memcmp(found, sizes, sizeof found), "the output", "has another size than the reference");

    const buffer weights = receive("the weights", argument[WEIGHTS_BYTES]);
    buffer ports[port_count];
    void *pointers[port_count];
    size_t pitches[port_count];
    for (int i = 0; i < port_count; i++) {
        ports[i] = i < inputs ? receive("the input", bytes[i]) : allocate("the output", (size_t)bytes[i]);
        pointers[i] = ports[i].data;
        pitches[i] = (size_t)bytes[port_count + i];
    }
    const buffer packed = allocate("the packed weights", cg_entry_packed_bytes());
    const buffer workspace = allocate("the workspace", cg_entry_workspace_bytes(extents, threads));
    check_status(cg_entry_pack(weights.data, packed.data, NULL));
    check_guards(packed);
    freeze(packed);
    check_status(cg_entry_run(packed.data, pointers, pitches, workspace.data, extents, threads,
        argument[ROW_COUNT] < 0 ? NULL : &argument[FIRST_ROW]));
    check_guards(workspace);
    for (const buffer *output = ports + inputs; output < ports + port_count; output++) {
        check_guards(*output);
        require(fwrite(output->data, 1, output->bytes, stdout) == output->bytes && !fflush(stdout), "the output", "can't be sent");
    }
    _Exit(0); /* without the leak check, which the OpenMP runtime would fail */
}
