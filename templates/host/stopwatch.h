/* Times each stage. `bench --stages` puts this after support/bands.h in its own copy of a kernel's
 * C, so that the driver walks its rounds through here. */
#include <time.h>

static double *cg_stage_seconds;
static int64_t cg_marks_passed; /* the call's start, and the ends of its rounds */
static struct timespec cg_last_mark;

/* The next call adds its stages' times to these. */
void cg_time_stages(double *seconds) { cg_stage_seconds = seconds, cg_marks_passed = 0; }

typedef struct {
    cg_round_doer *do_round;
    void *context;
    int64_t marks_passed; /* by this thread */
} cg_stopwatch;

/* The first thread to get here reads the clock, as any other may have slept through the round. */
static void cg_pass_mark(cg_stopwatch *watch, double *seconds)
{
#pragma omp critical
    if (++watch->marks_passed > cg_marks_passed) {
        struct timespec now;
        timespec_get(&now, TIME_UTC);
        if (seconds)
            *seconds += (double)(now.tv_sec - cg_last_mark.tv_sec) + 1e-9 * (double)(now.tv_nsec - cg_last_mark.tv_nsec);
        cg_marks_passed = watch->marks_passed;
        cg_last_mark = now;
    }
}

static void cg_do_timed_round(const cg_call *call, int stage, const cg_box *box, void *context)
{
    cg_stopwatch *const watch = context;
    watch->do_round(call, stage, box, watch->context);
    cg_pass_mark(watch, &cg_stage_seconds[stage]);
}

CG_INLINE void cg_walk_timed_rounds(const cg_plan *plan, const cg_call *call, cg_round_doer *do_round, void *context)
{
    cg_stopwatch watch = {do_round, context, 0};
    cg_pass_mark(&watch, NULL);
    cg_walk_rounds(plan, call, cg_do_timed_round, &watch);
}

#define cg_walk_rounds cg_walk_timed_rounds
