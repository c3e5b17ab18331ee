/* Takes a filter over an image, in strips narrow enough for the first cache. Each source row of a
 * strip is staged once, with its border and in the type that the instructions take, so the
 * arithmetic has no edges to mind. Where pixels are read in place, only a row's ends are staged. */
#ifndef CONVGEN_FILTER_SWEEP_H
#define CONVGEN_FILTER_SWEEP_H

enum { CG_MOST_TILE_ROWS = 6, CG_MOST_ROWS_AHEAD = 12 };

/* A pixel that a strip reads outside the image: its first sample, and its column or -1 for the constant. */
typedef struct {
    int64_t place, column;
} cg_border_pixel;

typedef struct {
    cg_range columns;   /* of the output */
    int64_t first;      /* the source's column where the first window starts */
    cg_range inside;    /* the pixels from there on that the image has */
    cg_range inner;     /* the blocks whose loads stay inside the image, by their first element */
    cg_range staged[2]; /* the image's elements that other blocks read */
    cg_border_pixel *border;
    int64_t border_count;
} cg_strip;

/* What a pass works on: `count` elements of each row, which is a block or more. Rows are addresses
 * as integers, since a source row is taken from the start of a halo that may not exist. */
typedef struct {
    const uintptr_t *from, *in_place, *to, *outputs;
    const uintptr_t *ahead; /* source rows to prefetch, or NULL; to the second cache, since the first has no ways to spare */
    cg_range inner;         /* blocks that start here read in_place */
    int64_t count, skew; /* blocks start at multiples of their size, less the skew */
    const char *words;
    int64_t term; /* that a pass across makes the row sums of */
    uint32_t centre;
    int qbits;
} cg_rows;

typedef struct {
    int64_t height, width, planes, step; /* of the kernel; planes and interleaved channels */
    int64_t stride_down, stride_across;
    cg_depth depth;
    int64_t input_bytes, output_bytes;
    cg_border border;
    int64_t rows, block; /* the tile */
    int64_t kept_rows, ring_rows, rows_ahead;
    int64_t cached_bytes; /* a source up to this size is not prefetched */
    int64_t pace, phase_samples;
    int64_t reach; /* the samples that a block's loads span; 0 if none is read in place */
    int64_t strip_pixels, strip_grain;
    int64_t staged_pitch, row_sum_bytes;
    int64_t across_bytes, last_pass; /* in the packed passes */
    int64_t staged, sums, lists, border_pixels; /* where these are in the scratch memory, after the spare rows */
    void (*stage)(char *to, const char *row, const cg_strip *strip); /* a row of NULL is all constant */
    void (*sum_across)(const cg_rows *rows);                         /* NULL unless row sums are kept */
    void (*finish)(const cg_rows *rows);
} cg_sweep;

CG_INLINE void cg_list_border(const cg_sweep *sweep, cg_range pixels, int64_t width, cg_strip *strip)
{
    const int64_t phases = sweep->stride_across / sweep->pace;
    for (int64_t i = pixels.begin; i < pixels.end; i++) {
        cg_border_pixel *const pixel = &strip->border[strip->border_count++];
        pixel->place = i % phases * sweep->phase_samples + i / phases * sweep->step;
        pixel->column = cg_border_index(strip->first + i, width, sweep->border);
    }
}

CG_INLINE void cg_place_strip(const cg_sweep *sweep, cg_range columns, int64_t width, cg_strip *strip)
{
    const int64_t pixels = (cg_length(columns) - 1) * sweep->stride_across + sweep->width;
    strip->columns = columns;
    strip->first = columns.begin * sweep->stride_across - sweep->width / 2;
    strip->inside = cg_common(cg_first(pixels), cg_between(-strip->first, width - strip->first));
    strip->border_count = 0;
    cg_list_border(sweep, cg_first(strip->inside.begin), width, strip);
    cg_list_border(sweep, cg_between(strip->inside.end, pixels), width, strip);

    const cg_range all = cg_between(strip->inside.begin * sweep->step, strip->inside.end * sweep->step);
    strip->inner = strip->staged[1] = cg_first(0);
    strip->staged[0] = all;
    if (!sweep->reach)
        return;
    const int64_t vector = CG_VECTOR_BYTES / sweep->input_bytes;
    const int64_t last_block = cg_max(cg_length(columns) * sweep->step - sweep->block, 0);
    strip->inner.begin = cg_ceil_div(all.begin, sweep->pace);
    strip->inner.end = cg_max(cg_ceil_div((width - strip->first) * sweep->step - sweep->reach + 1, sweep->pace), 0);
    const int64_t head = cg_max((strip->inner.begin - 1) * sweep->pace + sweep->reach, all.begin + vector);
    const int64_t tail = cg_min(strip->inner.end * sweep->pace, all.end - vector);
    strip->staged[0].end = strip->inner.begin > 0 ? cg_min(head, all.end) : all.begin;
    if (strip->inner.end <= last_block)
        strip->staged[1] = cg_between(cg_max(tail, all.begin), all.end);
}

/* Rows are counted from the top of the first window of `ys`, without those that no window holds. */
CG_INLINE const char *cg_source_row(const cg_sweep *sweep, const cg_tensor *source, int64_t image, int64_t plane, cg_range ys,
    int64_t counted)
{
    const int64_t advance = cg_min(sweep->stride_down, sweep->height);
    if (counted < 0 || counted >= (cg_length(ys) - 1) * advance + sweep->height)
        return NULL;
    const int64_t skipped = counted / advance * (sweep->stride_down - advance);
    const cg_row_place place = cg_stacked_row(sweep->depth, sweep->height, image, ys.begin * sweep->stride_down + counted + skipped, source, sweep->border);
    const int64_t row = cg_border_index(place.y, source->height, sweep->border);
    return row < 0 || (sweep->depth.taps && place.image < 0) ? NULL : (const char *)cg_plane_row(source, place.image, row, plane);
}

CG_INLINE void cg_sweep_strip(const cg_sweep *sweep, const cg_job *job, int64_t image, int64_t plane, cg_range ys,
    const cg_strip *strip)
{
    const cg_packed_filter *const packed = (const cg_packed_filter *)job->packed;
    const cg_tensor source = *job->sources[0], output = *job->output;
    const int64_t rows = sweep->rows, kept = sweep->kept_rows, ring_rows = sweep->ring_rows;
    const int64_t read_rows = (cg_length(ys) - 1) * cg_min(sweep->stride_down, sweep->height) + sweep->height;
    const int64_t count = cg_length(strip->columns) * sweep->step, narrow = count < sweep->block;
    const int64_t output_offset = strip->columns.begin * sweep->step * sweep->output_bytes;
    const uintptr_t source_offset = (uintptr_t)(strip->first * sweep->step * sweep->input_bytes);
    char *const spare = (char *)job->scratch, *const staged = spare + sweep->staged;

    /* The ring is listed twice over, so that any window of it is a plain array. Row sums lie block
     * by block, so that the pass down reads them in one stream. */
    uintptr_t *const ring = (uintptr_t *)(void *)(spare + sweep->lists), *const ring_in_place = ring + 2 * ring_rows;
    uintptr_t fresh[CG_MOST_TILE_ROWS], fresh_in_place[CG_MOST_TILE_ROWS], outputs[CG_MOST_TILE_ROWS], ahead[CG_MOST_ROWS_AHEAD];
    for (int64_t i = 0; i < ring_rows; i++) {
        char *const row = sweep->sum_across ? spare + sweep->sums + i * sweep->block * sweep->row_sum_bytes : staged + i * sweep->staged_pitch;
        ring[i] = ring[ring_rows + i] = (uintptr_t)row;
    }
    for (int64_t i = 0; i < rows; i++)
        fresh[i] = (uintptr_t)(staged + i * sweep->staged_pitch);

    /* A store that crosses a cache line costs double. In a long row, aligning is worth one more block. */
    const int aligns = count >= 12 * sweep->block && output.row_pitch % CG_VECTOR_BYTES == 0;
    const uintptr_t first_output = (uintptr_t)cg_plane_row(&output, image, ys.begin, plane) + (uintptr_t)output_offset;
    const int64_t skew = aligns ? (int64_t)(first_output % CG_VECTOR_BYTES) / sweep->output_bytes % sweep->block : 0;

    /* A band's rows are in the cache already. */
    const int prefetches = !source.band_rows && job->box.images.end * source.image_pitch > sweep->cached_bytes;
    cg_rows pass = {NULL, NULL, NULL, outputs, prefetches ? ahead : NULL, strip->inner, cg_max(count, sweep->block), skew, NULL, 0, packed->centre, packed->qbits};
    int64_t taken = kept - cg_round_up(kept, rows), slot = (taken + ring_rows) % ring_rows;
    for (int64_t y = ys.begin, wanted = ring_rows; y < ys.end; y += rows, wanted += ring_rows - kept) {
        char *places[CG_MOST_TILE_ROWS];
        CG_UNROLL for (int64_t i = 0; i < rows; i++) {
            places[i] = y + i >= ys.end ? NULL : (char *)cg_plane_row(&output, image, y + i, plane) + output_offset;
            outputs[i] = (uintptr_t)(places[i] && !narrow ? places[i] : spare + i * sweep->block * sweep->output_bytes);
        }
        for (; taken < wanted; taken += rows, slot += slot + rows < ring_rows ? rows : rows - ring_rows) {
            CG_UNROLL for (int64_t i = 0; i < rows; i++) {
                const uintptr_t to = sweep->sum_across ? fresh[i] : ring[slot + i];
                const char *const row = cg_source_row(sweep, &source, image, plane, ys, taken + i);
                if (taken + i >= 0 && taken + i < read_rows)
                    sweep->stage((char *)to, row, strip);
                fresh_in_place[i] = row ? (uintptr_t)row + source_offset : to;
                if (sweep->reach && !sweep->sum_across)
                    ring_in_place[slot + i] = ring_in_place[slot + i + (slot + i < ring_rows ? ring_rows : -ring_rows)] = fresh_in_place[i];
            }
            for (pass.term = 0; sweep->sum_across && taken < read_rows && pass.term < packed->terms; pass.term++) {
                pass.words = (const char *)(packed + 1) + pass.term * sweep->across_bytes;
                pass.from = fresh;
                pass.in_place = fresh_in_place;
                pass.to = ring + slot;
                sweep->sum_across(&pass);
            }
        }
        CG_UNROLL for (int64_t i = 0; i < sweep->rows_ahead; i++) {
            if (!prefetches)
                break;
            const char *const row = cg_source_row(sweep, &source, image, plane, ys, taken + i);
            ahead[i] = row ? (uintptr_t)row + source_offset : (uintptr_t)staged;
        }

        pass.words = (const char *)(packed + 1) + sweep->last_pass;
        pass.from = ring + slot;
        pass.in_place = ring_in_place + slot;
        pass.to = outputs;
        sweep->finish(&pass);
        for (int64_t i = 0; narrow && i < rows && places[i]; i++)
            memcpy(places[i], spare + i * sweep->block * sweep->output_bytes, (size_t)(count * sweep->output_bytes));
    }
}

CG_INLINE void cg_sweep_job(const cg_sweep *sweep, const cg_job *job)
{
    const cg_box *const box = &job->box;
    const int64_t width = cg_length(box->columns);
    const int64_t pixels = cg_round_up(cg_ceil_div(width, cg_ceil_div(width, sweep->strip_pixels)), sweep->strip_grain);
    cg_strip strip;
    strip.border = (cg_border_pixel *)(void *)((char *)job->scratch + sweep->border_pixels);
    for (int64_t image = box->images.begin; image < box->images.end; image++) {
        for (int64_t plane = box->units.begin; plane < box->units.end; plane++) {
            for (int64_t x = box->columns.begin; x < box->columns.end; x += pixels) {
                cg_place_strip(sweep, cg_between(x, cg_min(x + pixels, box->columns.end)), job->sources[0]->width, &strip);
                cg_sweep_strip(sweep, job, image, plane, box->rows, &strip);
            }
        }
    }
}

#endif
