/* Shares a call's rounds among OpenMP's threads.
 * Threads wait for work to be finished, never for each other. Each owns some boxes of every round,
 * and takes over those that another has not begun. So one that has lost its CPU holds nobody up,
 * unless it is in the middle of a box; and those who then wait give their CPUs away. */
#ifndef CONVGEN_TEAM_H
#define CONVGEN_TEAM_H

#ifdef _OPENMP
#include <omp.h>
#include <sched.h>

enum {
    CG_MOST_TURNS = 4,        /* boxes of a round for each thread, so that quicker ones can help */
    CG_TURN_CYCLES = 1 << 22, /* a box of this length hides what it costs to start one */
    CG_TURN_TILES = 512,
    CG_SPINS_TO_HELP = 100,   /* a few microseconds: by then an owner that has a CPU has begun */
    CG_SPINS_TO_YIELD = 1000,
    CG_FEW_THREADS = 4, /* past this, a meeting takes longer for each one that comes */
};

/* A round's boxes: `turns` for each of its first `owners` threads. */
typedef struct {
    int owners, turns;
} cg_sharing;

typedef struct {
    int thread, threads;
    int64_t rounds, boxes; /* so far, of all threads */
    int64_t own_boxes;
} cg_worker;

/* How many of `threads` gain from sharing work that is worth `meetings` meetings of a few. */
CG_INLINE int cg_threads_that_gain(double meetings, int threads)
{
    int count = meetings >= threads ? threads : meetings >= 1 ? (int)meetings : 1;
    while ((double)count * count > meetings * (int)CG_FEW_THREADS && count > CG_FEW_THREADS)
        count--;
    return count;
}

CG_INLINE cg_sharing cg_share_round(const cg_plan *plan, int index, const cg_box *box, int threads)
{
    const cg_stage_plan *const stage = &plan->stages[index];
    const double steps = (double)(cg_length(box->images) * cg_length(box->rows) * cg_length(box->columns));
    const double cycles = steps * stage->step_cycles;
    const double tiles = steps / (double)(stage->grain.images * stage->grain.rows * stage->grain.columns);
    cg_sharing sharing = {box->carries ? 1 : cg_threads_that_gain(cycles / plan->cycles_per_box, threads), 1};
    for (double more = 2.0 * threads; sharing.turns < CG_MOST_TURNS; more *= 2, sharing.turns *= 2) {
        if (cycles < more * (int)CG_TURN_CYCLES || tiles < more * (int)CG_TURN_TILES)
            break;
    }
    return sharing;
}

CG_INLINE cg_box cg_box_of(const cg_plan *plan, int stage, cg_box box, cg_sharing sharing, int owner, int turn)
{
    cg_narrow_box(&box, &plan->stages[stage].grain, owner, sharing.owners);
    cg_narrow_box(&box, &plan->stages[stage].grain, turn, sharing.turns);
    return box;
}

/* Does those of an owner's boxes that nobody has begun. Its counter numbers them through all rounds. */
static void cg_do_boxes_of(const cg_call *call, int stage, const cg_box *all, cg_sharing sharing, int owner, cg_worker *worker)
{
    int64_t *const begun = &call->counters[1 + owner].value, seen = __atomic_load_n(begun, __ATOMIC_RELAXED);
    const int64_t first = worker->rounds * CG_MOST_TURNS;
    for (int64_t number; (number = cg_max(seen, first)) < first + sharing.turns;) {
        if (!__atomic_compare_exchange_n(begun, &seen, number + 1, 0, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
            continue;
        const cg_box box = cg_box_of(call->plan, stage, *all, sharing, owner, (int)(number - first));
        if (!cg_is_empty(&box))
            cg_do_box(call, stage, &box, sharing.owners * sharing.turns, worker->thread);
        __atomic_fetch_add(&call->counters[0].value, 1, __ATOMIC_RELEASE);
        worker->own_boxes++;
        seen = number + 1;
    }
}

CG_INLINE void cg_pause(void)
{
#if defined __x86_64__
    __asm__ volatile("pause");
#elif defined __aarch64__
    __asm__ volatile("isb");
#endif
}

static void cg_do_round_together(const cg_call *call, int stage, const cg_box *box, void *context)
{
    cg_worker *const worker = (cg_worker *)context;
    const cg_sharing sharing = cg_share_round(call->plan, stage, box, worker->threads);
    worker->boxes += sharing.owners * sharing.turns;
    if (worker->thread < sharing.owners)
        cg_do_boxes_of(call, stage, box, sharing, worker->thread, worker);
    for (int64_t spins = 0; __atomic_load_n(&call->counters[0].value, __ATOMIC_ACQUIRE) < worker->boxes; spins++) {
        const int64_t next = spins - CG_SPINS_TO_HELP;
        if (next > 0 && next <= sharing.owners)
            cg_do_boxes_of(call, stage, box, sharing, (int)((worker->thread + next) % sharing.owners), worker);
        else if (spins < CG_SPINS_TO_YIELD)
            cg_pause();
        else
            sched_yield();
    }
    worker->rounds++;
}

static const double cg_cycles_per_second = 3e9;

#ifdef CONVGEN_REMEMBER_STALLS
/* OpenMP itself does wait for every thread, at the start and the end of a call, and where programs
 * outnumber the CPUs that takes milliseconds. What such waits lose is a debt, which time pays off,
 * and so do calls that gain. While it is large, calls too short to be worth a wait go without
 * threads. It takes the macro, as the code otherwise keeps no state. */
static double cg_stall_seconds, cg_debt_paid_at;
static const double cg_shortest_stall = 5e-4;
static const double cg_seconds_to_pay_one = 40; /* so trying again costs a few per cent */
static const double cg_allowed_debt = 0.3, cg_most_debt = 2; /* in seconds to pay; an idle machine stalls at times too */

static void cg_note_stall(double seconds, double gain_seconds, double now)
{
    double paid_at;
    __atomic_load(&cg_debt_paid_at, &paid_at, __ATOMIC_RELAXED);
    if (seconds > cg_shortest_stall) {
        const double debt = (paid_at > now ? paid_at - now : 0) + cg_seconds_to_pay_one * seconds;
        paid_at = now + (debt < cg_most_debt ? debt : cg_most_debt);
        __atomic_store(&cg_stall_seconds, &seconds, __ATOMIC_RELAXED);
    } else if (paid_at > now) {
        paid_at -= cg_seconds_to_pay_one * gain_seconds;
    } else {
        return;
    }
    __atomic_store(&cg_debt_paid_at, &paid_at, __ATOMIC_RELAXED);
}

static int cg_stall_outweighs(double gain_seconds)
{
    double seconds, paid_at;
    __atomic_load(&cg_stall_seconds, &seconds, __ATOMIC_RELAXED);
    __atomic_load(&cg_debt_paid_at, &paid_at, __ATOMIC_RELAXED);
    return 2 * seconds > gain_seconds && paid_at - omp_get_wtime() > cg_allowed_debt;
}

CG_INLINE double cg_now(void) { return omp_get_wtime(); }
#else
CG_INLINE void cg_note_stall(double seconds, double gain_seconds, double now) { (void)seconds, (void)gain_seconds, (void)now; }
CG_INLINE int cg_stall_outweighs(double gain_seconds) { return (void)gain_seconds, 0; }
CG_INLINE double cg_now(void) { return 0; }
#endif

CG_INLINE void cg_run_together(const cg_plan *plan, const cg_call *call)
{
    for (int i = 0; i <= call->threads; i++)
        call->counters[i].value = 0;
    const double start = cg_now();
    double working = 0, others_share = 0;
#pragma omp parallel num_threads(call->threads)
    {
        cg_worker worker = {omp_get_thread_num(), omp_get_num_threads(), 0, 0, 0};
        const double begun = worker.thread ? 0 : cg_now();
        cg_walk_rounds(plan, call, cg_do_round_together, &worker);
        if (!worker.thread) {
            working = cg_now() - begun;
            others_share = 1 - (double)worker.own_boxes / (double)cg_max(worker.boxes, 1);
        }
    }
    const double end = cg_now();
    cg_note_stall(end - start - working, working * others_share, end);
}
#endif

/* For this share of the rows. */
CG_INLINE int cg_threads_worth_starting(const cg_plan *plan, const int64_t *sizes, int64_t batch, double share, int threads)
{
#ifdef _OPENMP
    double cycles = 0, longest = 0; /* of all stages, and of one */
    for (int i = 0; threads > 1 && i < plan->stage_count; i++) {
        const cg_stage_plan *const stage = &plan->stages[i];
        const int64_t pixels = cg_pixels(cg_written_by(plan, i), sizes);
        const int64_t step_pixels = stage->rows.scale * stage->columns.scale * (stage->face == CG_SLICES ? stage->banded.scale : 1);
        const double own = stage->step_cycles / (double)step_pixels * (double)(batch * pixels) * share;
        cycles += own;
        longest = own > longest ? own : longest;
    }
    const double worth = cycles / plan->cycles_per_thread;
    threads = cg_threads_that_gain(longest / plan->cycles_per_box, worth >= threads ? threads : (int)worth);
    return threads > 1 && !cg_stall_outweighs(cycles / cg_cycles_per_second * (threads - 1) / threads) ? threads : 1;
#else
    (void)plan, (void)sizes, (void)batch, (void)share, (void)threads;
    return 1;
#endif
}

#endif
