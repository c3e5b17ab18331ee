/* Times each stage. `bench --stages` puts this after support/bands.h in its own copy of a kernel's
 * C, so that the driver walks its rounds through here. */
#include <time.h>
#ifdef _OPENMP
#include <omp.h>
#endif

static double *cg_stage_seconds;

/* Each later call adds its stages' times to these. */
void cg_time_stages(double *seconds) { cg_stage_seconds = seconds; }

typedef struct {
    cg_round_doer *do_round;
    void *context;
    struct timespec last;
} cg_stopwatch;

static void cg_do_timed_round(const cg_call *call, int stage, const cg_box *box, void *context)
{
    cg_stopwatch *const watch = context;
    watch->do_round(call, stage, box, watch->context);
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    cg_stage_seconds[stage] += (double)(now.tv_sec - watch->last.tv_sec) + 1e-9 * (double)(now.tv_nsec - watch->last.tv_nsec);
    watch->last = now;
}

/* A round ends for all threads at once, so one of them keeps the time. */
CG_INLINE void cg_walk_timed_rounds(const cg_plan *plan, const cg_call *call, cg_round_doer *do_round, void *context)
{
    cg_stopwatch watch = {do_round, context, {0, 0}};
    int keeps_time = 1;
#ifdef _OPENMP
    keeps_time = omp_get_thread_num() == 0;
#endif
    timespec_get(&watch.last, TIME_UTC);
    cg_walk_rounds(plan, call, keeps_time ? cg_do_timed_round : do_round, keeps_time ? &watch : context);
}

#define cg_walk_rounds cg_walk_timed_rounds
