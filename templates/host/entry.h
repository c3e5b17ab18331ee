/* A kernel's entry points in one form for all kernels, which entry.c defines.
 * With these, one compiled glue.c and one harness.c serve every kernel. */
#include <stddef.h>
#include <stdint.h>

const char *cg_entry_target(void);
const char *cg_entry_missing_instructions(void);
const char *cg_entry_status_text(int status);
size_t cg_entry_packed_bytes(void);
int cg_entry_pack(const void *weights, void *packed, void (*after_each_stage)(void)); /* or NULL */

/* `extents` are those that the kernel's own functions take. `sizes` gets each output's. */
int cg_entry_output_size(const int64_t *extents, int64_t *sizes);
size_t cg_entry_workspace_bytes(const int64_t *extents, int threads);

/* `ports` and `pitches` are the inputs', then the outputs'. `rows` is NULL, or a first and a count. */
int cg_entry_run(const void *packed, void *const *ports, const size_t *pitches, void *workspace,
    const int64_t *extents, int threads, const int64_t *rows);
