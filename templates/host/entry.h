/* A kernel's entry points, under the names that convgen compiles them to for its own use.
 * With these, one compiled glue.c and one harness.c serve every kernel. */
#include <stddef.h>
#include <stdint.h>

const char *cg_entry_missing_instructions(void);
const char *cg_entry_status_text(int status);
size_t cg_entry_packed_bytes(void);
int cg_entry_pack(const void *weights, void *packed);
int cg_entry_output_size(int64_t batch, int64_t height, int64_t width,
    int64_t *output_height, int64_t *output_width);
size_t cg_entry_workspace_bytes(int64_t batch, int64_t height, int64_t width, int threads);
int cg_entry_run(const void *packed, const void *input, void *output, void *workspace,
    int64_t batch, int64_t height, int64_t width, int threads,
    size_t input_pitch, size_t output_pitch);
