/* The part of a Python module that is not cffi's own. */
#include "glue.h"

#ifdef _OPENMP
#include <omp.h>
#endif

int cg_call_run(const cg_call *call, const void *input, void *output, void *workspace)
{
    const uintptr_t from = (uintptr_t)input, to = (uintptr_t)output;
    if (from & (call->input_alignment - 1) || to & (call->output_alignment - 1)
        || (from < to + call->output_bytes && to < from + call->input_bytes))
        return CG_UNFIT;
    return cg_entry_run(call->packed, input, output, workspace,
        call->batch, call->height, call->width, call->threads, 0, 0);
}

size_t cg_bytes_to_boundary(const void *pointer, size_t alignment)
{
    return (0 - (uintptr_t)pointer) % alignment;
}

int cg_processors(void)
{
#ifdef _OPENMP
    return omp_get_num_procs();
#else
    return 1;
#endif
}

/* After a fork, libgomp would wait for ever on threads that the child does not have. */
void cg_stop_threads(void)
{
#ifdef _OPENMP
    omp_pause_resource_all(omp_pause_soft);
#endif
}
