/* Takes a filter over an image, in strips narrow enough for the first cache. Each source row of a
 * strip is staged once, with its border and in the type that the instructions take, so the
 * arithmetic has no edges to mind. Where pixels are read in place, only a row's ends are staged. */
#ifndef CONVGEN_FILTER_SWEEP_H
#define CONVGEN_FILTER_SWEEP_H

enum { CG_MOST_TILE_ROWS = 6 };

typedef struct {
    int64_t begin, end;
    int64_t halo[CG_LONGEST_FILTER_SIDE]; /* the columns to its left, then its right; -1 for the constant */
} cg_strip;

/* What a pass works on: `count` elements of each row, which is a block or more. Rows are addresses
 * as integers, since a source row is taken from the start of a halo that may not exist. */
typedef struct {
    const uintptr_t *from, *in_place, *to;
    const uintptr_t *ahead; /* source rows to prefetch; to the second cache, since the first has no ways to spare */
    cg_range inner;         /* blocks that start here read in_place */
    int64_t count, skew; /* blocks start at multiples of their size, less the skew */
    const char *words;
    uint32_t centre;
    int qbits;
} cg_rows;

typedef struct {
    int64_t height, width, planes, step; /* of the kernel; planes and interleaved channels */
    int64_t input_bytes, output_bytes;
    cg_border border;
    int64_t rows, block; /* the tile */
    int64_t reach;       /* the samples that a block's loads span; 0 if none is read in place */
    int64_t strip_pixels, strip_grain;
    int64_t staged_lead, staged_pitch, sums_pitch, spare_bytes;
    void (*stage)(char *to, const char *row, const cg_strip *strip, cg_range skip); /* NULL: all constant */
    void (*sum_across)(const cg_rows *rows); /* NULL unless row sums are kept */
    void (*finish)(const cg_rows *rows);
} cg_sweep;

CG_INLINE void cg_place_strip(const cg_sweep *sweep, int64_t begin, int64_t end, int64_t width, cg_strip *strip)
{
    const int64_t left = sweep->width / 2;
    strip->begin = begin;
    strip->end = end;
    for (int64_t i = 0; i < sweep->width - 1; i++)
        strip->halo[i] = cg_border_index((i < left ? begin : end) + i - left, width, sweep->border);
}

CG_INLINE const char *cg_source_row(const cg_sweep *sweep, const cg_tensor *source, int64_t image, int64_t plane, int64_t y)
{
    const int64_t row = cg_border_index(y, source->height, sweep->border);
    return row < 0 ? NULL : (const char *)cg_plane_row(source, image, row, plane);
}

/* The blocks whose loads stay inside the image's row, by their first element. */
CG_INLINE cg_range cg_inner_blocks(const cg_sweep *sweep, const cg_strip *strip, int64_t width)
{
    const int64_t left = (strip->begin - sweep->width / 2) * sweep->step;
    const cg_range inner = {-left, sweep->reach ? width * sweep->step - left - sweep->reach + 1 : -left};
    return inner;
}

/* The elements of a strip that only inner blocks read. What is left is a vector or more, or nothing. */
CG_INLINE cg_range cg_unstaged(const cg_sweep *sweep, cg_range inner, int64_t count, int64_t skew)
{
    const int64_t left = sweep->width / 2 * sweep->step, vector = CG_VECTOR_BYTES / sweep->input_bytes;
    const int64_t last_block = cg_max(count - sweep->block, 0); /* a narrower strip still has one */
    const int64_t last_before = cg_max((inner.begin - 1 + skew) / sweep->block * sweep->block - skew, 0);
    const int64_t first_after = cg_min(cg_round_up(cg_max(inner.end, 0) + skew, sweep->block) - skew, last_block);
    cg_range skip = {0, count};
    if (inner.begin > 0)
        skip.begin = cg_max(last_before + sweep->reach - left, vector);
    if (inner.end <= last_block)
        skip.end = cg_min(first_after - left, count - vector);
    if (inner.begin >= inner.end || inner.begin > last_block)
        skip.end = skip.begin;
    return skip;
}

CG_INLINE void cg_sweep_strip(const cg_sweep *sweep, const cg_job *job, int64_t image, int64_t plane, cg_range ys,
    const cg_strip *strip)
{
    const cg_packed_filter *const packed = (const cg_packed_filter *)job->packed;
    const cg_tensor source = *job->sources[0], output = *job->output;
    const int64_t rows = sweep->rows, kept = sweep->height - 1, ring_rows = kept + rows;
    const int64_t above = sweep->height / 2, below = kept - above;
    const int64_t count = (strip->end - strip->begin) * sweep->step, narrow = count < sweep->block;
    const uintptr_t pixel_bytes = (uintptr_t)(sweep->step * sweep->input_bytes);
    const uintptr_t own_offset = (uintptr_t)strip->begin * pixel_bytes, halo_bytes = (uintptr_t)(sweep->width / 2) * pixel_bytes;
    char *const spare = (char *)job->scratch, *const staged = spare + sweep->spare_bytes + sweep->staged_lead;
    char *const sums = staged - sweep->staged_lead + rows * sweep->staged_pitch;

    /* The ring is listed twice over, so that any window of it is a plain array. */
    enum { MOST_RING_ROWS = CG_LONGEST_FILTER_SIDE + CG_MOST_TILE_ROWS };
    uintptr_t ring[2 * MOST_RING_ROWS], ring_in_place[2 * MOST_RING_ROWS];
    uintptr_t fresh[CG_MOST_TILE_ROWS], fresh_in_place[CG_MOST_TILE_ROWS], outputs[CG_MOST_TILE_ROWS], ahead[CG_MOST_TILE_ROWS];
    const char *next[CG_MOST_TILE_ROWS] = {NULL};
    for (int64_t i = 0; i < ring_rows; i++)
        ring[i] = ring[ring_rows + i] = (uintptr_t)(sweep->sum_across ? sums + i * sweep->sums_pitch : staged + i * sweep->staged_pitch);
    for (int64_t i = 0; i < rows; i++)
        fresh[i] = (uintptr_t)(staged + i * sweep->staged_pitch);

    /* A store that crosses a cache line costs double. In a long row, aligning is worth one more block. */
    const int aligns = count >= 12 * sweep->block && output.row_pitch % CG_VECTOR_BYTES == 0;
    const uintptr_t first_output = (uintptr_t)cg_plane_row(&output, image, ys.begin, plane) + (uintptr_t)(strip->begin * sweep->step * sweep->output_bytes);
    const int64_t skew = aligns ? (int64_t)(first_output % CG_VECTOR_BYTES) / sweep->output_bytes : 0;

    cg_rows pass = {NULL, NULL, NULL, ahead, cg_inner_blocks(sweep, strip, source.width), cg_max(count, sweep->block), skew,
        NULL, packed->centre, packed->qbits};
    const cg_range skip = cg_unstaged(sweep, pass.inner, count, skew);
    for (int64_t y = ys.begin - cg_round_up(kept, rows) - rows, head = 0; y < ys.end; y += rows) {
        CG_UNROLL for (int64_t i = 0; i < rows; i++) {
            const int64_t row = y + below + i, later = row + rows, slot = head + kept + i;
            const uintptr_t to = sweep->sum_across ? fresh[i] : ring[slot];
            if (row >= ys.begin - above && row < ys.end + below)
                sweep->stage((char *)to, next[i], strip, skip);
            fresh_in_place[i] = next[i] ? (uintptr_t)next[i] + own_offset - halo_bytes : to;
            if (sweep->reach && !sweep->sum_across)
                ring_in_place[slot] = ring_in_place[slot + (slot < ring_rows ? ring_rows : -ring_rows)] = fresh_in_place[i];
            const int wanted = later >= ys.begin - above && later < ys.end + below;
            next[i] = wanted ? cg_source_row(sweep, &source, image, plane, later) : NULL;
            ahead[i] = next[i] ? (uintptr_t)next[i] + own_offset : to;
        }
        pass.words = (const char *)(packed + 1);
        if (sweep->sum_across && y + kept + rows > ys.begin) {
            pass.from = fresh;
            pass.in_place = fresh_in_place;
            pass.to = ring + head + kept;
            sweep->sum_across(&pass);
            pass.words += packed->second_pass;
        }
        pass.from = ring + head;
        pass.in_place = ring_in_place + head;
        pass.to = outputs;
        head += head + rows < ring_rows ? rows : rows - ring_rows;
        if (y < ys.begin)
            continue;

        char *places[CG_MOST_TILE_ROWS];
        CG_UNROLL for (int64_t i = 0; i < rows; i++) {
            places[i] = y + i >= ys.end ? NULL
                : (char *)cg_plane_row(&output, image, y + i, plane) + strip->begin * sweep->step * sweep->output_bytes;
            outputs[i] = (uintptr_t)(places[i] && !narrow ? places[i] : spare + i * sweep->block * sweep->output_bytes);
        }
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
    for (int64_t image = box->images.begin; image < box->images.end; image++) {
        for (int64_t plane = box->units.begin; plane < box->units.end; plane++) {
            for (int64_t x = box->columns.begin; x < box->columns.end; x += pixels) {
                cg_place_strip(sweep, x, cg_min(x + pixels, box->columns.end), job->output->width, &strip);
                cg_sweep_strip(sweep, job, image, plane, box->rows, &strip);
            }
        }
    }
}

#endif
