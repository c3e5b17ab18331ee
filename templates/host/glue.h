/* What Python calls besides entry.h. cffi reads both files, less their #include lines. */
#include "entry.h"

/* All of a call that follows from the inputs' shapes, as cffi takes time for each argument. */
typedef struct {
    int threads;
    size_t workspace_bytes, input_alignment, output_alignment;
    void *packed;
    int64_t extents[256]; /* enough for the most inputs that a spec may have */
} cg_arguments;

/* Python has checked the arrays. */
int cg_run_arrays(const cg_arguments *arguments, void *const *ports, const size_t *pitches, void *workspace);

/* For one input and one output, of which only the shapes and types are known to be right. */
int cg_run_pair(const cg_arguments *arguments, void *input, void *output, void *workspace, size_t workspace_bytes);

/* `file_bytes` is the size of `weights` if that is a shared mapping of a file, and else 0. */
int cg_pack(void *weights, size_t file_bytes, void *packed);

size_t cg_bytes_to_boundary(const void *pointer, size_t alignment);
int cg_processors(void);
void cg_strand(uintptr_t thread);
void cg_before_fork(void);
void cg_in_child(void);
