/* Works out which steps of each stage a call needs, and walks through them band by band. */
#ifndef CONVGEN_BANDS_H
#define CONVGEN_BANDS_H

/* The steps that write some of these rows, or columns. */
CG_INLINE cg_range cg_steps(cg_range written, cg_stepping stepping)
{
    const int64_t last = stepping.first + stepping.count - 1;
    return cg_between(cg_ceil_div(written.begin - last, stepping.scale), cg_ceil_div(written.end - stepping.first, stepping.scale));
}

CG_INLINE int64_t cg_next_tile(int64_t step, const cg_stage_plan *stage, const cg_stage_work *work)
{
    return stage->tile > 1 ? cg_tile_start(cg_max(step, work->origin) + stage->tile - 1, stage->tile, work->origin) : step;
}

/* The row of another output that stands where `row` of the first does. */
CG_INLINE int64_t cg_row_in_proportion(int64_t row, int64_t height, int64_t other_height)
{
    return row == height ? other_height : (int64_t)((double)row * (double)other_height / (double)height);
}

CG_INLINE void cg_need_sources(const cg_call *call, const cg_stage_plan *stage, cg_range steps)
{
    const cg_plan *const plan = call->plan;
    for (int i = stage->first_source; i < stage->first_source + stage->source_count; i++) {
        const cg_source_plan *const source = &plan->sources[i];
        const int buffer = cg_buffer_of(plan, source->tensor);
        call->sources[i] = &call->tensors[source->tensor];
        if (!cg_holds(cg_between(plan->port_count, plan->buffer_count), buffer) || cg_length(steps) <= 0)
            continue;
        cg_range rows = cg_first(call->sizes[plan->buffers[buffer].length]), *const needed = &call->needed_rows[buffer];
        if (source->stride)
            rows = cg_common(rows, cg_between(steps.begin * source->stride + source->first, (steps.end - 1) * source->stride + source->last + 1));
        if (cg_length(rows) > 0)
            *needed = cg_length(*needed) > 0 ? cg_between(cg_min(needed->begin, rows.begin), cg_max(needed->end, rows.end)) : rows;
    }
}

/* From these rows of the first output, back through the stages. */
CG_INLINE void cg_find_steps(const cg_call *call, cg_range rows)
{
    const cg_plan *const plan = call->plan;
    const int64_t height = call->sizes[plan->buffers[plan->input_count].length];
    call->needed_rows[plan->input_count] = rows;
    for (int i = plan->input_count + 1; i < plan->buffer_count; i++) {
        const int64_t own = call->sizes[plan->buffers[i].length];
        call->needed_rows[i] = i >= plan->port_count ? cg_first(0)
            : cg_between(cg_row_in_proportion(rows.begin, height, own), cg_row_in_proportion(rows.end, height, own));
    }
    for (int i = 0; i < plan->view_count; i++) {
        const cg_view_plan *const view = &plan->views[i];
        const cg_tensor *const buffer = &call->tensors[view->buffer];
        call->tensors[plan->buffer_count + i] = cg_shifted(buffer, view->first_plane * buffer->plane_pitch + view->first_byte);
    }
    for (int i = plan->stage_count - 1, segment = plan->segment_count - 1; i >= 0; i--) {
        segment -= i < plan->segments[segment].first_stage;
        const cg_stage_plan *const stage = &plan->stages[i];
        const cg_tensor *const output = &call->tensors[stage->output];
        cg_stage_work *const work = &call->stages[i];
        const int buffer = cg_buffer_of(plan, stage->output), is_signal = stage->face == CG_SIGNALS;
        /* A signal is computed whole, as cores count on all columns of a row. */
        const cg_range whole = cg_first(call->sizes[plan->buffers[buffer].length]), needed = is_signal ? whole : call->needed_rows[buffer];
        const cg_range all = cg_steps(whole, stage->banded);
        work->needed = needed;
        work->origin = call->segments[segment].band_units && cg_bands_rows(stage->face) ? -stage->lag : all.begin;
        work->steps = cg_length(needed) > 0 ? cg_steps(needed, stage->banded) : cg_first(0);
        if (stage->tile > 1 && cg_length(work->steps) > 0) {
            const int64_t top = cg_tile_start(work->steps.begin, stage->tile, work->origin);
            work->steps = cg_common(all, cg_between(top, cg_next_tile(work->steps.end, stage, work)));
        }
        work->columns = cg_steps(cg_first(output->width), stage->columns);
        work->stored_rows = cg_bands_rows(stage->face) ? needed : cg_first(output->height);
        if (!cg_bands_rows(stage->face))
            work->rows = cg_steps(work->stored_rows, stage->rows);
        cg_need_sources(call, stage, work->steps);
    }
}

/* The bands in which some stage of a segment has work. */
CG_INLINE cg_range cg_bands_of(const cg_call *call, const cg_segment_plan *segment, int64_t band_units)
{
    cg_range bands = cg_between(INT64_MAX, 0);
    for (int i = segment->first_stage; i < segment->first_stage + segment->stage_count; i++) {
        const cg_stage_plan *const stage = &call->plan->stages[i];
        const cg_range rows = call->stages[i].steps;
        const int64_t steps = band_units * stage->unit_steps;
        if (cg_length(rows) > 0) {
            bands.begin = cg_min(bands.begin, cg_max(rows.begin + stage->lag - stage->tile, 0) / steps);
            bands.end = cg_max(bands.end, cg_ceil_div(rows.end + stage->lag, steps));
        }
    }
    return bands;
}

/* A round is one stage's work on one band of some images. Each may need all of those before it. */
typedef void cg_round_doer(const cg_call *call, int stage, const cg_box *box, void *context);

/* All of a stage's work on these steps along the first axis. */
CG_INLINE cg_box cg_round_of(const cg_call *call, int index, cg_range images, int64_t band, cg_range steps)
{
    const cg_stage_plan *const stage = &call->plan->stages[index];
    const cg_stage_work *const work = &call->stages[index];
    cg_box box = {images, steps, work->columns, {0, stage->grain.units}, 0, 1, work->origin, images.begin, band, 0};
    if (!cg_bands_rows(stage->face))
        box.rows = work->rows, box.tile_origin = work->rows.begin;
    switch (stage->face) {
    case CG_IMAGES: break;
    case CG_SIGNALS: box.columns = steps; break;
    case CG_SLICES:
    case CG_STACKED: box.images = steps; break;
    case CG_SIDEWAYS: box.images = cg_first(call->tensors[stage->output].height); break;
    }
    return box;
}

CG_INLINE void cg_walk_band(const cg_call *call, const cg_segment_plan *segment, cg_range images,
    int64_t band, int64_t band_units, cg_round_doer *do_round, void *context)
{
    for (int i = segment->first_stage; i < segment->first_stage + segment->stage_count; i++) {
        const cg_stage_plan *const stage = &call->plan->stages[i];
        const cg_stage_work *const work = &call->stages[i];
        cg_range steps = work->steps;
        if (band_units) {
            const int64_t each = band_units * stage->unit_steps, top = band * each - stage->lag;
            steps = cg_common(steps, cg_between(cg_next_tile(top, stage, work), cg_next_tile(top + each, stage, work)));
        }
        if (band_units && (stage->saved || stage->restored)) {
            const cg_range one = cg_first(1);
            const cg_box carrying = {one, one, one, one, 0, 1, 0, 0, band, 1};
            do_round(call, i, &carrying, context);
        }
        const cg_box box = cg_round_of(call, i, images, band, steps);
        if (!cg_is_empty(&box))
            do_round(call, i, &box, context);
    }
}

CG_INLINE void cg_walk_rounds(const cg_plan *plan, const cg_call *call, cg_round_doer *do_round, void *context)
{
    for (int64_t first = 0; first < call->batch; first += call->images) {
        const int64_t end = cg_min(first + call->images, call->batch);
        for (int i = 0; i < plan->segment_count; i++) {
            const cg_segment_plan *const segment = &plan->segments[i];
            const cg_segment_work work = call->segments[i];
            const cg_range bands = work.band_units ? cg_bands_of(call, segment, work.band_units) : cg_first(1);
            for (int64_t image = first; image < end; image += work.images) {
                const cg_range images = cg_between(image, cg_min(image + work.images, end));
                for (int64_t band = bands.begin; band < bands.end; band++)
                    cg_walk_band(call, segment, images, band, work.band_units, do_round, context);
            }
        }
    }
}

CG_INLINE void cg_do_box(const cg_call *call, int index, const cg_box *box, int64_t boxes, int thread)
{
    const cg_stage_plan *const stage = &call->plan->stages[index];
    char *const own = call->scratch + thread * call->scratch_pitch;
    cg_job job = {
        call->sources + stage->first_source, &call->tensors[stage->output], *box, boxes, call->stages[index].stored_rows, call->stages[index].needed,
        stage->packed_offset ? call->packed + stage->packed_offset : call->packed, own + call->faces_bytes,
    };
    if (call->plan->rank == 1 && box->carries) {
        cg_carry(call, stage);
        return;
    }
    if (call->plan->rank != 2)
        cg_show_faces(call, stage, &job, own);
    stage->run(&job);
}

CG_INLINE void cg_do_round_alone(const cg_call *call, int stage, const cg_box *box, void *context)
{
    (void)context;
    cg_do_box(call, stage, box, 1, 0);
}

#endif
