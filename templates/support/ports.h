/* The caller's inputs and outputs as tensors, and the checks on them. */
#ifndef CONVGEN_PORTS_H
#define CONVGEN_PORTS_H

typedef struct {
    const void *data;
    size_t pitch; /* 0 for dense rows */
} cg_port;

/* Returns 0 if the pitch can't hold the rows. */
CG_INLINE int cg_open_port(const cg_call *call, int index, cg_port port)
{
    const cg_buffer_plan *const plan = &call->plan->buffers[index];
    cg_tensor *const tensor = &call->tensors[index];
    memset(tensor, 0, sizeof *tensor);
    tensor->base = (char *)(uintptr_t)port.data;
    tensor->depth = call->sizes[plan->depth];
    tensor->height = call->sizes[plan->height];
    tensor->width = call->sizes[plan->width];
    tensor->row_pitch = tensor->width * plan->pixel_bytes;
    if (port.pitch) {
        const size_t rows = (size_t)(tensor->depth * tensor->height * plan->planes * call->batch);
        if (port.pitch < (size_t)tensor->row_pitch || port.pitch % (size_t)plan->element_bytes || port.pitch > (size_t)PTRDIFF_MAX / rows)
            return 0;
        tensor->row_pitch = (int64_t)port.pitch;
    }
    tensor->slice_pitch = tensor->height * tensor->row_pitch;
    tensor->plane_pitch = tensor->depth * tensor->slice_pitch;
    tensor->image_pitch = plan->batched ? plan->planes * tensor->plane_pitch : 0;
    tensor->image_mask = -1;
    return 1;
}

/* The rows of a port, of all slices, planes and images. */
typedef struct {
    uintptr_t start, end, pitch, row_bytes;
} cg_footprint;

CG_INLINE cg_footprint cg_footprint_of(const cg_call *call, int index)
{
    const cg_buffer_plan *const plan = &call->plan->buffers[index];
    const cg_tensor *const tensor = &call->tensors[index];
    const int64_t rows = tensor->depth * tensor->height * plan->planes * (plan->batched ? call->batch : 1);
    const uintptr_t start = (uintptr_t)tensor->base, row_bytes = (uintptr_t)(tensor->width * plan->pixel_bytes);
    const cg_footprint footprint = {start, start + (uintptr_t)((rows - 1) * tensor->row_pitch) + row_bytes, (uintptr_t)tensor->row_pitch, row_bytes};
    return footprint;
}

/* Row by row, since two regions of one image may lie side by side. */
CG_INLINE int cg_overlap(cg_footprint a, cg_footprint b)
{
    if (a.end <= b.start || b.end <= a.start)
        return 0;
    while (a.start < a.end && b.start < b.end) {
        if (a.start + a.row_bytes <= b.start)
            a.start += a.pitch;
        else if (b.start + b.row_bytes <= a.start)
            b.start += b.pitch;
        else
            return 1;
    }
    return 0;
}

/* Whether an output overlaps an input or another output. */
CG_INLINE int cg_ports_overlap(const cg_call *call)
{
    for (int output = call->plan->input_count; output < call->plan->port_count; output++) {
        for (int other = 0; other < output; other++) {
            if (cg_overlap(cg_footprint_of(call, output), cg_footprint_of(call, other)))
                return 1;
        }
    }
    return 0;
}

#endif
