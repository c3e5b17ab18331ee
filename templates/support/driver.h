/* Lays out the workspace and passes bands of rows through the stages.
 * NAME.c defines the tables that describe the kernel, and checks the sizes first. */
#ifndef CONVGEN_DRIVER_H
#define CONVGEN_DRIVER_H

#ifdef _OPENMP
#include <omp.h>
#endif

typedef struct {
    int height, width; /* indices into the sizes */
    int64_t planes, pixel_bytes;
    int slot;                     /* the buffer that it shares, if it is inside the kernel */
    int64_t unit_rows, lag, kept; /* rows gained for each unit of the band; rows that later bands need */
} cg_tensor_plan;

typedef struct {
    void (*run)(const cg_job *job);
    int first_source, source_count, output;
    int64_t packed_offset, scratch_bytes, scratch_bytes_per_column;
    double cycles_per_pixel;
} cg_stage_plan;

typedef struct {
    const cg_tensor_plan *tensors; /* the input is first, the output last */
    const cg_stage_plan *stages;
    const int *sources;
    int tensor_count, stage_count, source_count, slot_count;
    int64_t unit_rows;              /* a band is a whole number of units of input rows; 0: no bands */
    int64_t band_pixels, most_units;
    int any_height;
    double cycles_per_thread; /* less work than this does not pay for a thread */
} cg_plan;

enum { CG_LONGEST_GAP = 1 << 20 };

/* The start of the workspace. */
typedef struct {
    cg_tensor *tensors;
    const cg_tensor **sources;
    char *scratch;
    int64_t scratch_bytes, band_units;
} cg_memory;

/* An odd number of cache lines, so that rows do not fall into the same cache sets. */
CG_INLINE int64_t cg_pitch(int64_t bytes) { return (cg_ceil_div(bytes, CG_LINE) | 1) * CG_LINE; }

CG_INLINE int64_t cg_band_units(const cg_plan *plan, const int64_t *sizes)
{
    const int64_t unit_pixels = plan->unit_rows * sizes[plan->tensors[0].width];
    return plan->unit_rows ? cg_clamp((plan->band_pixels + unit_pixels / 2) / unit_pixels, 1, plan->most_units) : 0;
}

/* 0 where the image is a single band, and goes through each stage whole. */
CG_INLINE int64_t cg_band_units_in_use(const cg_plan *plan, const int64_t *sizes)
{
    const int64_t units = cg_band_units(plan, sizes);
    return units * plan->unit_rows < sizes[plan->tensors[0].height] ? units : 0;
}

CG_INLINE cg_tensor cg_inner_tensor(const cg_tensor_plan *plan, const int64_t *sizes, int64_t band_units)
{
    cg_tensor tensor;
    tensor.base = tensor.ring = NULL;
    tensor.height = sizes[plan->height];
    tensor.width = sizes[plan->width];
    tensor.plane_pitch = cg_pitch(tensor.width * plan->pixel_bytes);
    tensor.row_pitch = tensor.plane_pitch * plan->planes;
    tensor.image_pitch = 0;
    tensor.band_rows = band_units * plan->unit_rows;
    tensor.lag = plan->lag;
    tensor.carried = cg_min(plan->kept, tensor.band_rows);
    tensor.ring_rows = band_units ? plan->kept + tensor.carried : 0;
    return tensor;
}

/* Places everything in `workspace`, unless that is NULL. Returns the bytes that it takes. */
CG_INLINE int64_t cg_lay_out(const cg_plan *plan, const int64_t *sizes, int64_t band_units, int threads,
    char *workspace, cg_memory *memory)
{
    const int64_t tensors_bytes = cg_round_up(plan->tensor_count * (int64_t)sizeof(cg_tensor), CG_LINE);
    int64_t used = tensors_bytes + cg_round_up(plan->source_count * (int64_t)sizeof(cg_tensor *), CG_LINE);
    int64_t scratch_bytes = 0;
    for (int i = 0; i < plan->stage_count; i++) {
        const cg_stage_plan *stage = &plan->stages[i];
        const int64_t columns = sizes[plan->tensors[stage->output].width];
        scratch_bytes = cg_max(scratch_bytes, stage->scratch_bytes + stage->scratch_bytes_per_column * columns);
    }
    /* The hardware prefetches strided stores far past their end, and would take lines from the next
     * thread. Between cores that share no cache, that cost a second thread's whole gain. */
    const int64_t gap = threads > 1 ? cg_min(2 * scratch_bytes, CG_LONGEST_GAP) : 0;
    scratch_bytes = cg_round_up(scratch_bytes + gap, CG_LINE);
    if (workspace) {
        memory->tensors = (cg_tensor *)(void *)workspace;
        memory->sources = (const cg_tensor **)(void *)(workspace + tensors_bytes);
        memory->scratch = workspace + used;
        memory->scratch_bytes = scratch_bytes;
        memory->band_units = band_units;
        for (int i = 0; i < plan->source_count; i++)
            memory->sources[i] = &memory->tensors[plan->sources[i]];
    }
    used += scratch_bytes * threads;

    for (int slot = 0; slot < plan->slot_count; slot++) {
        int64_t slot_bytes = 0;
        for (int i = 1; i < plan->tensor_count - 1; i++) {
            if (plan->tensors[i].slot != slot)
                continue;
            const cg_tensor tensor = cg_inner_tensor(&plan->tensors[i], sizes, band_units);
            slot_bytes = cg_max(slot_bytes, (band_units ? tensor.band_rows - tensor.carried : tensor.height) * tensor.row_pitch);
            if (workspace) {
                memory->tensors[i] = tensor;
                memory->tensors[i].base = workspace + used;
            }
        }
        used += slot_bytes;
    }
    for (int i = 1; i < plan->tensor_count - 1; i++) {
        const cg_tensor tensor = cg_inner_tensor(&plan->tensors[i], sizes, band_units);
        if (workspace)
            memory->tensors[i].ring = workspace + used;
        used += tensor.ring_rows * tensor.row_pitch;
    }
    return used;
}

CG_INLINE size_t cg_workspace_bytes(const cg_plan *plan, const int64_t *sizes, int threads)
{
    int64_t bytes = cg_lay_out(plan, sizes, cg_band_units_in_use(plan, sizes), threads, NULL, NULL);
    if (plan->any_height) /* a short image asks for as much as a tall one */
        bytes = cg_max(bytes, cg_lay_out(plan, sizes, cg_band_units(plan, sizes), threads, NULL, NULL));
    return (size_t)(bytes + CG_LINE);
}

/* The caller's input or output. Returns 0 if `pitch` can't hold its rows. */
CG_INLINE int cg_outer_tensor(cg_tensor *tensor, const cg_tensor_plan *plan, const int64_t *sizes,
    const void *data, size_t pitch, size_t element_bytes)
{
    const int64_t row_bytes = sizes[plan->width] * plan->pixel_bytes;
    if (pitch && (pitch < (size_t)row_bytes || pitch % element_bytes || pitch > (size_t)PTRDIFF_MAX / (size_t)(sizes[plan->height] * plan->planes)))
        return 0;
    memset(tensor, 0, sizeof *tensor);
    tensor->base = (char *)(uintptr_t)data;
    tensor->height = sizes[plan->height];
    tensor->width = sizes[plan->width];
    tensor->row_pitch = pitch ? (int64_t)pitch : row_bytes;
    tensor->plane_pitch = tensor->height * tensor->row_pitch;
    tensor->image_pitch = plan->planes * tensor->plane_pitch;
    return 1;
}

CG_INLINE void cg_barrier(int threads)
{
    if (threads > 1) {
        CG_OMP(omp barrier)
    }
}

/* What each thread does. Threads share every stage of every band, and meet after it. */
CG_NOINLINE void cg_pass_bands(const cg_plan *plan, const cg_memory *memory, const char *packed,
    int64_t batch, int thread, int threads)
{
    cg_tensor *const input = &memory->tensors[0], *const output = &memory->tensors[plan->tensor_count - 1];
    cg_job job;
    job.images = plan->tensor_count == 2 && !memory->band_units ? batch : 1;
    job.scratch = memory->scratch + thread * memory->scratch_bytes;
    job.thread = thread;
    job.threads = threads;

    for (int64_t image = 0; image < batch; image += job.images) {
        if (image > 0) {
            if (thread == 0) {
                input->base += input->image_pitch;
                output->base += output->image_pitch;
            }
            cg_barrier(threads);
        }
        for (int64_t band = 0, rows_done = 0; rows_done < output->height; band++) {
            for (int i = 0; i < plan->stage_count; i++) {
                const cg_stage_plan *stage = &plan->stages[i];
                const cg_tensor_plan *written = &plan->tensors[stage->output];
                const int64_t rows = memory->band_units * written->unit_rows;
                job.sources = memory->sources + stage->first_source;
                job.output = &memory->tensors[stage->output];
                job.packed = stage->packed_offset ? packed + stage->packed_offset : packed;
                job.y0 = rows ? cg_clamp(band * rows - written->lag, 0, job.output->height) : 0;
                job.y1 = rows ? cg_clamp((band + 1) * rows - written->lag, 0, job.output->height) : job.output->height;
                if (job.y0 == job.y1)
                    continue;
                stage->run(&job);
                if (plan->stage_count > 1)
                    cg_barrier(threads);
            }
            rows_done = job.y1;
        }
    }
}

CG_INLINE int cg_threads_worth_starting(const cg_plan *plan, const int64_t *sizes, int64_t batch, int threads)
{
    double cycles = 0;
    for (int i = 0; i < plan->stage_count; i++) {
        const cg_tensor_plan *written = &plan->tensors[plan->stages[i].output];
        cycles += plan->stages[i].cycles_per_pixel * (double)(batch * sizes[written->height] * sizes[written->width]);
    }
    const double worth = cycles / plan->cycles_per_thread;
    return worth >= threads ? threads : worth >= 1 ? (int)worth : 1;
}

CG_INLINE void cg_start(const cg_plan *plan, const cg_memory *memory, const void *packed, int64_t batch, int threads)
{
#ifdef _OPENMP
    /* Inside the caller's own team, even one thread needs a region, for the stages' `omp for`. */
    if (threads > 1 || omp_in_parallel()) {
#pragma omp parallel num_threads(threads)
        cg_pass_bands(plan, memory, (const char *)packed, batch, omp_get_thread_num(), omp_get_num_threads());
        return;
    }
#endif
    (void)threads;
    cg_pass_bands(plan, memory, (const char *)packed, batch, 0, 1);
}

#endif
