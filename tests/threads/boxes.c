/* Shows how a call of k.c shares its work. */
#include "k.c"

typedef void box_visitor(int stage, int owner, const cg_box *box);

static void visit_round(const cg_call *call, int stage, const cg_box *all, void *context)
{
    box_visitor *const visit = *(box_visitor **)context;
    const cg_sharing sharing = cg_share_round(call->plan, stage, all, call->threads);
    visit(stage, -1, all);
    for (int owner = 0; owner < sharing.owners; owner++) {
        for (int turn = 0; turn < sharing.turns; turn++) {
            const cg_box box = cg_box_of(call->plan, stage, *all, sharing, owner, turn);
            if (!cg_is_empty(&box))
                visit(stage, owner, &box);
        }
    }
}

/* Visits each round, with an owner of -1, and then its boxes. Returns the threads that start. */
int visit_boxes(int64_t batch, int64_t height, int64_t width, int threads, void *workspace, box_visitor *visit)
{
    const cg_port ports[] = {{(void *)((uintptr_t)1 << 40), 0}, {(void *)((uintptr_t)2 << 40), 0}};
    int64_t sizes[CG_SIZES];
    if (cg_measure(batch, height, width, sizes) != CG_OK)
        return 0;
    cg_call call = cg_describe_call(&cg_the_plan, sizes, batch, cg_threads_worth_starting(&cg_the_plan, sizes, batch, 1, threads));
    if (cg_prepare(&call, NULL, ports, workspace, cg_first(sizes[cg_buffers[1].height])) != CG_OK)
        return 0;
    cg_walk_rounds(&cg_the_plan, &call, visit_round, &visit);
    return call.threads;
}

/* As k_run, but with thin bands, and on all threads however little there is to do. */
int run_eagerly(const void *packed, const void *input, void *output, void *workspace, int64_t batch, int64_t height, int64_t width, int threads)
{
    const cg_port ports[] = {{input, 0}, {output, 0}};
    cg_plan plan = cg_the_plan;
    cg_segment_plan segment = cg_segments[0];
    int64_t sizes[CG_SIZES];
    segment.band_pixels = segment.thread_pixels = 1;
    plan.segments = &segment;
    plan.cycles_per_thread = plan.cycles_per_box = 1e-9;
    cg_debt_paid_at = 0;
    const int status = cg_measure(batch, height, width, sizes);
    return status ? status : cg_drive(&plan, sizes, packed, ports, workspace, batch, threads, cg_first(height));
}

/* Notes calls that wait and gain so long, one after the other. Is a call of a millisecond then denied its threads? */
int rests_after(int calls, double stall_seconds, double gain_seconds)
{
    for (int i = 0; i < calls; i++)
        cg_note_stall(stall_seconds, gain_seconds, cg_now());
    return cg_stall_outweighs(1e-3);
}
