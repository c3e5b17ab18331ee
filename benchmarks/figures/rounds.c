/* Lets Python walk through a call's rounds, and time their boxes on one core. */
#include "benchmark.c"

typedef void round_visitor(const cg_call *call, int stage, const cg_box *box, int64_t images, int64_t rows, int owners, int turns);

static void visit_round(const cg_call *call, int stage, const cg_box *box, void *visitor)
{
    const cg_sharing sharing = cg_share_round(call->plan, stage, box, call->threads);
    (*(round_visitor **)visitor)(call, stage, box, cg_length(box->images), cg_length(box->rows), sharing.owners, sharing.turns);
}

/* Returns the threads that the call would start, or 0 if it would fail. */
int walk_rounds(const void *packed, const void *input, void *output, void *workspace, int64_t batch, int64_t height, int64_t width,
    int threads, round_visitor *visitor)
{
    const cg_port ports[] = {{input, 0}, {output, 0}};
    int64_t sizes[CG_SIZES];
    if (cg_measure(batch, height, width, sizes) != CG_OK)
        return 0;
    cg_call call = cg_describe_call(&cg_the_plan, sizes, batch, cg_threads_worth_starting(&cg_the_plan, sizes, batch, 1, threads));
    if (cg_prepare(&call, packed, ports, workspace, cg_first(sizes[cg_buffers[1].length])) != CG_OK)
        return 0;
    cg_walk_rounds(&cg_the_plan, &call, visit_round, &visitor);
    return call.threads;
}

/* All boxes use one thread's scratch memory, as each thread's would be in its own core's cache. */
void time_boxes(const cg_call *call, int stage, const cg_box *all, double *seconds)
{
    const cg_sharing sharing = cg_share_round(call->plan, stage, all, call->threads);
    for (int owner = 0; owner < sharing.owners; owner++) {
        for (int turn = 0; turn < sharing.turns; turn++) {
            const double start = omp_get_wtime();
            const cg_box box = cg_box_of(call->plan, stage, *all, sharing, owner, turn);
            if (!cg_is_empty(&box))
                cg_do_box(call, stage, &box, sharing.owners * sharing.turns, 0);
            *seconds++ = omp_get_wtime() - start;
        }
    }
}

int spins_to_help(void) { return CG_SPINS_TO_HELP; }

double spin_seconds(int count)
{
    const double start = omp_get_wtime();
    for (int i = 0; i < count; i++)
        cg_pause();
    return (omp_get_wtime() - start) / count;
}

/* From one core's write to a cache line until another, which spins on it, sees it. */
double transfer_seconds(int count)
{
    static _Alignas(2 * CG_LINE) cg_counter ball;
    const double start = omp_get_wtime();
    ball.value = 0;
#pragma omp parallel num_threads(2)
    for (int64_t mine = omp_get_thread_num(); mine < count; mine += omp_get_num_threads()) {
        while (__atomic_load_n(&ball.value, __ATOMIC_ACQUIRE) < mine)
            cg_pause();
        __atomic_fetch_add(&ball.value, 1, __ATOMIC_RELEASE);
    }
    return (omp_get_wtime() - start) / count;
}
