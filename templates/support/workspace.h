/* Chooses the bands and the images taken at once, and lays out the workspace for them. */
#ifndef CONVGEN_WORKSPACE_H
#define CONVGEN_WORKSPACE_H

enum {
    CG_LONGEST_GAP = 1 << 20,
    CG_SPARE_COLUMNS = 64, /* after a signal's band, for cores that load whole vectors */
    CG_MANY_THREADS = 32, /* past this, meetings cost more than bands that outgrow the threads' caches */
};

/* An odd number of cache lines, so that rows do not fall into the same cache sets. */
CG_INLINE int64_t cg_pitch(int64_t bytes) { return (cg_ceil_div(bytes, CG_LINE) | 1) * CG_LINE; }

CG_INLINE int64_t cg_power_of_two_within(int64_t most) { return (int64_t)1 << (63 - __builtin_clzll((uint64_t)cg_max(most, 1))); }

/* `width` counts the pixels of a row, which in a volume is a slice. */
CG_INLINE int64_t cg_band_units(const cg_segment_plan *segment, int64_t width, int threads)
{
    const int64_t unit_pixels = segment->unit_rows * width;
    const int64_t each = cg_min(segment->thread_pixels, segment->band_pixels * cg_ceil_div(threads, CG_MANY_THREADS));
    const int64_t pixels = cg_max(segment->band_pixels, each * threads);
    return cg_clamp((pixels + unit_pixels / 2) / unit_pixels, segment->least_units, segment->most_units * cg_ceil_div(threads, 2));
}

/* The size alone says whether there are bands, since that moves anchored tiles: there are where they
 * save memory. Threads make them taller. `as_if_tall` gives bands to any image. */
CG_INLINE cg_segment_work cg_plan_segment(const cg_call *call, int index, int as_if_tall)
{
    const cg_segment_plan *const segment = &call->plan->segments[index];
    cg_segment_work work = {0, call->images};
    if (segment->stage_count == 1)
        return work;
    const cg_buffer_plan *const first = cg_written_by(call->plan, segment->first_stage);
    const int64_t height = call->sizes[first->length], width = cg_pixels(first, call->sizes) / height;
    if (segment->unit_rows && (as_if_tall || cg_band_units(segment, width, 1) * segment->unit_rows + segment->kept_rows < height)) {
        work.band_units = cg_band_units(segment, width, call->threads);
        work.images = 1;
    } else if (work.images > 1) {
        /* Half of the cache, as rows are padded and the caller's images pass through it too. */
        const int64_t fitting = segment->band_pixels * call->threads / (2 * height * width);
        work.images = cg_min(work.images, cg_power_of_two_within(fitting));
    }
    return work;
}

/* With the bytes that it needs of its slot, and for its ring. */
typedef struct {
    cg_tensor tensor;
    int64_t slot_bytes, ring_bytes;
} cg_inner_buffer;

CG_INLINE cg_inner_buffer cg_measure_buffer(const cg_call *call, const cg_buffer_plan *plan, cg_segment_work work)
{
    const int rank = call->plan->rank;
    cg_tensor tensor;
    tensor.base = tensor.ring = NULL;
    tensor.depth = call->sizes[plan->depth];
    tensor.height = call->sizes[plan->height];
    tensor.width = call->sizes[plan->width];
    tensor.band_rows = work.band_units * plan->unit_rows;
    tensor.lag = plan->lag;
    tensor.carried = cg_min(plan->kept_rows, tensor.band_rows);
    tensor.ring_rows = work.band_units ? plan->kept_rows + tensor.carried : 0;
    tensor.slice_step = 0;
    const int holds_columns = rank == 1 && work.band_units;
    tensor.plane_pitch = cg_pitch((holds_columns ? plan->kept_rows + tensor.band_rows + CG_SPARE_COLUMNS : tensor.width) * plan->pixel_bytes);
    tensor.row_pitch = tensor.plane_pitch * plan->planes;
    tensor.slice_pitch = work.band_units ? cg_pitch(tensor.height * tensor.row_pitch) : tensor.height * tensor.row_pitch;
    tensor.image_pitch = tensor.depth * tensor.slice_pitch;
    tensor.image_mask = work.images - 1;

    const int64_t pitch = rank == 3 ? tensor.slice_pitch : tensor.row_pitch;
    cg_inner_buffer buffer = {tensor, (tensor.band_rows - tensor.carried) * pitch, tensor.ring_rows * pitch};
    if (!work.band_units)
        buffer.slot_bytes = cg_min(work.images, call->batch) * tensor.image_pitch;
    if (holds_columns) {
        buffer.slot_bytes = pitch;
        buffer.ring_bytes = cg_round_up(plan->kept_rows * plan->pixel_bytes * plan->planes, CG_LINE);
    }
    return buffer;
}

/* Places the inner buffers from `memory` on, unless that is NULL. Returns the bytes that they take. */
CG_NOINLINE int64_t cg_lay_out_inner_buffers(const cg_call *call, char *memory, int as_if_tall, int only_whole)
{
    const cg_plan *const plan = call->plan;
    int64_t used = 0, slot_bytes = 0, ring_bytes = 0;
    for (int i = plan->port_count; i < plan->buffer_count; i++) {
        const cg_buffer_plan *const buffer = &plan->buffers[i];
        if (only_whole && buffer->segment != CG_WHOLE)
            continue;
        if (i > plan->port_count && buffer->slot != buffer[-1].slot)
            used += slot_bytes, slot_bytes = 0;
        cg_segment_work work = {0, call->images};
        if (buffer->segment != CG_WHOLE)
            work = memory ? call->segments[buffer->segment] : cg_plan_segment(call, buffer->segment, as_if_tall);
        const cg_inner_buffer inner = cg_measure_buffer(call, buffer, work);
        if (memory) {
            call->tensors[i] = inner.tensor;
            call->tensors[i].base = memory + used;
            call->tensors[i].ring = memory + ring_bytes;
        }
        slot_bytes = cg_max(slot_bytes, inner.slot_bytes);
        ring_bytes += inner.ring_bytes;
    }
    used += slot_bytes;
    for (int i = plan->port_count; memory && i < plan->buffer_count; i++)
        call->tensors[i].ring += used;
    return used + ring_bytes;
}

CG_INLINE int64_t cg_lay_out_buffers(const cg_call *call, char *memory, int as_if_tall, int only_whole)
{
    if (call->plan->buffer_count == call->plan->port_count)
        return 0;
    const cg_call copy = *call; /* so that the caller's own stays in registers */
    return cg_lay_out_inner_buffers(&copy, memory, as_if_tall, only_whole);
}

/* Starts a call's record. The count of images is a power of two, which may pass the batch. */
CG_INLINE cg_call cg_describe_call(const cg_plan *plan, const int64_t *sizes, int64_t batch, int threads)
{
    cg_call call;
    memset(&call, 0, sizeof call);
    call.plan = plan;
    call.sizes = sizes;
    call.batch = cg_max(batch, 1);
    call.images = 1;
    call.threads = threads;
    if (batch > 1 && plan->rank < 3) {
        const int64_t image_bytes = cg_lay_out_buffers(&call, NULL, 0, 1);
        call.images = cg_power_of_two_within(cg_min(2 * batch - 1, image_bytes ? plan->whole_bytes / image_bytes : INT64_MAX));
    }
    return call;
}

CG_INLINE void *cg_take_memory(char *memory, int64_t *used, int64_t count, int64_t bytes_each)
{
    char *const taken = memory ? memory + *used : NULL;
    *used += cg_round_up(count * bytes_each, CG_LINE);
    return taken;
}

/* Places all that is not a buffer from `memory` on, unless that is NULL. Returns the bytes taken. */
CG_INLINE int64_t cg_lay_out_records(cg_call *call, char *memory)
{
    const cg_plan *const plan = call->plan;
    /* The hardware prefetches strided stores far past their end, and would take lines from the next
     * thread. Between cores that share no cache, that cost a second thread's whole gain. */
    const int64_t gap = call->threads > 1 ? cg_min(2 * plan->scratch_bytes, CG_LONGEST_GAP) : 0;
    int64_t used = 0;
    call->faces_bytes = plan->rank == 2 ? 0 : cg_round_up(cg_faces_bytes(plan->most_sources), CG_LINE);
    call->scratch_pitch = call->faces_bytes + cg_round_up(plan->scratch_bytes + gap, CG_LINE);
    call->tensors = (cg_tensor *)cg_take_memory(memory, &used, plan->buffer_count + plan->view_count, sizeof(cg_tensor));
    call->sources = (const cg_tensor **)cg_take_memory(memory, &used, plan->source_count, sizeof(cg_tensor *));
    call->needed_rows = (cg_range *)cg_take_memory(memory, &used, plan->buffer_count, sizeof(cg_range));
    call->stages = (cg_stage_work *)cg_take_memory(memory, &used, plan->stage_count, sizeof(cg_stage_work));
    call->segments = (cg_segment_work *)cg_take_memory(memory, &used, plan->segment_count, sizeof(cg_segment_work));
    call->counters = (cg_counter *)cg_take_memory(memory, &used, call->threads + 1, sizeof(cg_counter));
    call->scratch = (char *)cg_take_memory(memory, &used, call->threads, call->scratch_pitch);
    return used;
}

CG_INLINE void cg_lay_out(cg_call *call, void *workspace)
{
    char *const memory = (char *)workspace + (0 - (uintptr_t)workspace) % CG_LINE;
    const int64_t used = cg_lay_out_records(call, memory);
    for (int i = 0; i < call->plan->segment_count; i++)
        call->segments[i] = cg_plan_segment(call, i, 0);
    cg_lay_out_buffers(call, memory + used, 0, 0);
}

/* It does for fewer threads too. */
CG_INLINE size_t cg_workspace_bytes(const cg_plan *plan, const int64_t *sizes, int64_t batch, int threads)
{
    cg_call call = cg_describe_call(plan, sizes, batch, threads);
    int64_t bytes = cg_lay_out_buffers(&call, NULL, 0, 0);
    if (plan->any_height) /* a short image asks for as much as a tall one */
        bytes = cg_max(bytes, cg_lay_out_buffers(&call, NULL, 1, 0));
    return (size_t)(bytes + cg_lay_out_records(&call, NULL) + CG_LINE);
}

#endif
