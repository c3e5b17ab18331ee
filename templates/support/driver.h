/* One call, from the check of its arguments to its last band. NAME.c has checked the sizes. */
#ifndef CONVGEN_DRIVER_H
#define CONVGEN_DRIVER_H

enum { CG_OK, CG_WRONG_CPU, CG_NULL_POINTER, CG_NO_THREADS, CG_BAD_PITCH, CG_OVERLAP, CG_BAD_ROWS, CG_FIRST_SIZE_STATUS };

static const char *const cg_status_texts[CG_FIRST_SIZE_STATUS] = {
    "no error",
    "this CPU lacks instructions that the kernel uses",
    "a pointer is NULL",
    "the thread count must be 1 or more",
    "a pitch must be 0, or a whole number of elements that holds a row",
    "an output overlaps an input, or another output",
    "the rows must lie within the output",
};

CG_INLINE void cg_pack_stage(const cg_stage_plan *stage, void (*pack)(const void *const *, void *), const void *const *weights, void *packed)
{
    pack(weights, (char *)packed + stage->packed_offset);
#ifdef CG_AFTER_PACKING_STAGE
    CG_AFTER_PACKING_STAGE();
#endif
}

/* Makes a call ready for these rows of the first output. Returns a status. */
CG_INLINE int cg_prepare(cg_call *call, const void *packed, const cg_port *ports, void *workspace, cg_range rows)
{
    call->packed = (const char *)packed;
    cg_lay_out(call, workspace);
    for (int i = 0; i < call->plan->port_count; i++) {
        if (!ports[i].data)
            return CG_NULL_POINTER;
        if (!cg_open_port(call, i, ports[i]))
            return CG_BAD_PITCH;
    }
    if (cg_ports_overlap(call))
        return CG_OVERLAP;
    cg_find_steps(call, rows);
    return CG_OK;
}

CG_INLINE int cg_drive(const cg_plan *plan, const int64_t *sizes, const void *packed, const cg_port *ports, void *workspace,
    int64_t batch, int threads, cg_range rows)
{
    const int64_t height = sizes[plan->buffers[plan->input_count].length];
    const double share = cg_length(rows) == height ? 1 : (double)cg_length(rows) / (double)height;
    cg_call call = cg_describe_call(plan, sizes, batch, cg_threads_worth_starting(plan, sizes, batch, share, threads));
    const int status = cg_prepare(&call, packed, ports, workspace, rows);
    if (status != CG_OK)
        return status;
#ifdef _OPENMP
    if (call.threads > 1) {
        const cg_call shared = call; /* so that one thread's stays in registers */
        cg_run_together(plan, &shared);
        return CG_OK;
    }
#endif
    cg_walk_rounds(plan, &call, cg_do_round_alone, NULL);
    return CG_OK;
}

#endif
