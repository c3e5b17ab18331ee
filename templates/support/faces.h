/* Shows signals and volumes to the cores as images. */
#ifndef CONVGEN_FACES_H
#define CONVGEN_FACES_H

/* It may lead outside the tensor's memory, by as much as the indices that are used lead back. */
CG_INLINE char *cg_moved(char *address, int64_t bytes) { return (char *)((uintptr_t)address + (uintptr_t)bytes); }

/* Image i of the face CG_SLICES is the slice that step i of `slices` writes. */
CG_INLINE cg_tensor cg_face_of(const cg_call *call, int index, cg_face face, cg_stepping slices, const cg_box *box)
{
    cg_tensor tensor = call->tensors[index];
    if (face == CG_SIGNALS) {
        const cg_buffer_plan *const buffer = &call->plan->buffers[cg_buffer_of(call->plan, index)];
        if (tensor.band_rows)
            tensor.base = cg_moved(tensor.base, (buffer->lag + buffer->kept_rows - box->band * tensor.band_rows) * buffer->pixel_bytes);
        tensor.band_rows = 0;
        return tensor;
    }
    tensor.base += (box->volume & tensor.image_mask) * tensor.image_pitch;
    tensor.image_mask = -1;
    tensor.image_pitch = 0;
    if (face == CG_SIDEWAYS) {
        tensor.image_pitch = tensor.row_pitch;
        tensor.row_pitch = tensor.slice_pitch;
        tensor.height = tensor.depth;
    } else if (face == CG_STACKED) {
        tensor.height *= tensor.depth;
    } else if (tensor.band_rows) {
        tensor.slice_step = slices.scale;
        tensor.lag += slices.first;
    } else if (tensor.depth > 1) { /* or its one slice serves all */
        tensor.base = cg_moved(tensor.base, slices.first * tensor.slice_pitch);
        tensor.image_pitch = slices.scale * tensor.slice_pitch;
    }
    return tensor;
}

/* The bytes that cg_show_faces needs for a stage of this many sources. */
CG_INLINE int64_t cg_faces_bytes(int64_t sources) { return (sources + 1) * (int64_t)(sizeof(cg_tensor) + sizeof(cg_tensor *)); }

/* A stage finds the slices of its first source by itself. The others lie as its output does. */
CG_NOINLINE void cg_show_faces(const cg_call *call, const cg_stage_plan *stage, cg_job *job, char *memory)
{
    const cg_stepping one_by_one = {1, 0, 1};
    cg_tensor *const faces = (cg_tensor *)(void *)memory;
    const cg_tensor **const sources = (const cg_tensor **)(void *)(faces + stage->source_count + 1);
    for (int i = 0; i < stage->source_count; i++) {
        faces[i] = cg_face_of(call, call->plan->sources[stage->first_source + i].tensor, stage->face, i ? stage->banded : one_by_one, &job->box);
        sources[i] = &faces[i];
    }
    faces[stage->source_count] = cg_face_of(call, stage->output, stage->face, stage->banded, &job->box);
    job->sources = sources;
    job->output = &faces[stage->source_count];
}

/* A banded signal's columns must lie side by side, so those that the next band needs are saved in
 * its ring, and restored in front of that band. */
CG_INLINE void cg_carry_columns(const cg_call *call, int index, int saves)
{
    const cg_buffer_plan *const buffer = &call->plan->buffers[index];
    const cg_tensor *const signal = &call->tensors[index];
    const int64_t bytes = buffer->kept_rows * buffer->pixel_bytes;
    for (int64_t plane = 0; plane < buffer->planes; plane++) {
        char *const held = signal->base + plane * signal->plane_pitch, *const saved = signal->ring + plane * bytes;
        if (saves)
            memcpy(saved, held + signal->band_rows * buffer->pixel_bytes, (size_t)bytes);
        else
            memcpy(held, saved, (size_t)bytes);
    }
}

CG_NOINLINE void cg_carry(const cg_call *call, const cg_stage_plan *stage)
{
    if (stage->saved)
        cg_carry_columns(call, stage->saved, 1);
    if (stage->restored)
        cg_carry_columns(call, stage->restored, 0);
}

#endif
