/* Runs a kernel once for `convgen verify`, with each buffer between inaccessible pages.
 * Arguments: the numbers in `enum` below. Standard input: the weights, then the input.
 * Standard output: the output. */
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
    BATCH, HEIGHT, WIDTH, OUTPUT_HEIGHT, OUTPUT_WIDTH, THREADS, INPUT_PITCH, OUTPUT_PITCH,
    WEIGHTS_BYTES, INPUT_BYTES, OUTPUT_BYTES,
    POISON, /* the byte that fills whatever the kernel may not rely on */
    OFFSET, /* of each buffer from the page before it; -1 puts its end against the page after it */
    ARGUMENTS
};
enum { FAILED = 1, WRONG_CPU = 77, FENCE_BYTES = 1 << 20 };

static int64_t argument[ARGUMENTS];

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
    require(count == ARGUMENTS + 1, "harness:", "wrong number of arguments");
    for (int i = 0; i < ARGUMENTS; i++)
        argument[i] = strtoll(texts[i + 1], NULL, 10);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    if (cg_entry_missing_instructions()) {
        fputs(cg_entry_missing_instructions(), stderr);
        return WRONG_CPU;
    }
    const int64_t batch = argument[BATCH], height = argument[HEIGHT], width = argument[WIDTH];
    const int threads = (int)argument[THREADS];
    int64_t output_height, output_width;
    check_status(cg_entry_output_size(batch, height, width, &output_height, &output_width));
    require(output_height == argument[OUTPUT_HEIGHT] && output_width == argument[OUTPUT_WIDTH],
        "the output", "has another height or width than the reference");

    const buffer weights = receive("the weights", argument[WEIGHTS_BYTES]);
    const buffer input = receive("the input", argument[INPUT_BYTES]);
    const buffer packed = allocate("the packed weights", cg_entry_packed_bytes());
    const buffer output = allocate("the output", (size_t)argument[OUTPUT_BYTES]);
    const buffer workspace = allocate("the workspace", cg_entry_workspace_bytes(batch, height, width, threads));
    check_status(cg_entry_pack(weights.data, packed.data));
    check_guards(packed);
    freeze(packed);
    check_status(cg_entry_run(packed.data, input.data, output.data, workspace.data, batch, height, width,
        threads, (size_t)argument[INPUT_PITCH], (size_t)argument[OUTPUT_PITCH]));
    check_guards(output);
    check_guards(workspace);
    require(fwrite(output.data, 1, output.bytes, stdout) == output.bytes && !fflush(stdout), "the output", "can't be sent");
    _Exit(0); /* without the leak check, which the OpenMP runtime would fail */
}
