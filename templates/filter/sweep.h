/* Takes a filter over an image, in strips narrow enough for the first cache. Each source row of a
 * strip is staged once, with its border and in the type that the instructions take, so the
 * arithmetic has no edges to mind. */
#ifndef CONVGEN_FILTER_SWEEP_H
#define CONVGEN_FILTER_SWEEP_H

enum { CG_MOST_TILE_ROWS = 8 };

typedef struct {
    int64_t begin, end; /* the strip's own pixels */
    /* Its rows are staged as `before` pixels of border, `inside` pixels from column `first` on, and
     * `after` pixels of border. `borders` has the columns that stand in for both, or -1. */
    int64_t before, first, inside, after;
    int64_t borders[CG_LONGEST_FILTER_SIDE];
} cg_strip;

/* What a pass works on: `count` elements of each row, which is a block or more. */
typedef struct {
    char *const *from;
    char *const *to;
    const char *const *ahead; /* the source rows that are staged next */
    int64_t count;
    const char *words;
} cg_rows;

typedef struct {
    int64_t height, width, planes, step; /* of the kernel; planes and interleaved channels */
    int64_t input_bytes, output_bytes;
    cg_border border;
    int64_t rows, block; /* the tile */
    int64_t strip_pixels, strip_grain;
    int64_t staged_lead, staged_pitch, sums_pitch, spare_pitch;
    void (*stage)(char *to, const char *row, const cg_strip *strip); /* a NULL row is all border */
    void (*sum_across)(const cg_rows *rows);                         /* NULL unless separable */
    void (*finish)(const cg_rows *rows);
} cg_sweep;

CG_INLINE void cg_place_strip(const cg_sweep *sweep, int64_t begin, int64_t end, int64_t width, cg_strip *strip)
{
    const int64_t left = begin - sweep->width / 2, right = end + (sweep->width - 1) / 2;
    strip->begin = begin;
    strip->end = end;
    strip->first = cg_max(left, 0);
    strip->before = strip->first - left;
    strip->inside = cg_min(right, width) - strip->first;
    strip->after = cg_max(right - width, 0);
    for (int64_t i = 0; i < strip->before + strip->after; i++)
        strip->borders[i] = cg_border_index(i < strip->before ? left + i : width + i - strip->before, width, sweep->border);
}

CG_INLINE const char *cg_source_row(const cg_sweep *sweep, const cg_tensor *source, int64_t image, int64_t plane, int64_t y)
{
    const int64_t row = cg_border_index(y, source->height, sweep->border);
    return row < 0 ? NULL : (const char *)cg_plane_row(source, image, row, plane);
}

CG_INLINE void cg_sweep_strip(const cg_sweep *sweep, const cg_job *job, int64_t image, int64_t plane, cg_range ys,
    const cg_strip *strip)
{
    const cg_packed_filter *const packed = (const cg_packed_filter *)job->packed;
    const cg_tensor source = *job->sources[0], output = *job->output;
    const int64_t rows = sweep->rows, kept = sweep->height - 1, ring_rows = kept + rows;
    const int64_t above = sweep->height / 2, below = kept - above;
    const int64_t count = (strip->end - strip->begin) * sweep->step, narrow = count < sweep->block;
    char *const spare = (char *)job->scratch, *const staged = spare + rows * sweep->spare_pitch + sweep->staged_lead;
    char *const sums = staged - sweep->staged_lead + rows * sweep->staged_pitch;

    /* The ring is listed twice over, so that any window of it is a plain array. */
    char *ring[2 * (CG_LONGEST_FILTER_SIDE + CG_MOST_TILE_ROWS)], *fresh[CG_MOST_TILE_ROWS], *outputs[CG_MOST_TILE_ROWS];
    const char *next[CG_MOST_TILE_ROWS], *ahead[CG_MOST_TILE_ROWS];
    for (int64_t i = 0; i < ring_rows; i++)
        ring[i] = ring[ring_rows + i] = sweep->sum_across ? sums + i * sweep->sums_pitch : staged + i * sweep->staged_pitch;
    for (int64_t i = 0; i < rows; i++) {
        fresh[i] = staged + i * sweep->staged_pitch;
        next[i] = NULL;
    }

    cg_rows pass = {NULL, NULL, ahead, cg_max(count, sweep->block), NULL};
    const int64_t lead_in = cg_round_up(kept, rows) + rows;
    for (int64_t y = ys.begin - lead_in, head = 0; y < ys.end; y += rows) {
        char *const *const window = ring + head;
        head += head + rows < ring_rows ? rows : rows - ring_rows;
        CG_UNROLL for (int64_t i = 0; i < rows; i++) {
            const int64_t row = y + below + i, later = row + rows;
            if (row >= ys.begin - above && row < ys.end + below)
                sweep->stage(sweep->sum_across ? fresh[i] : window[kept + i], next[i], strip);
            const int wanted = later >= ys.begin - above && later < ys.end + below;
            next[i] = wanted ? cg_source_row(sweep, &source, image, plane, later) : NULL;
            ahead[i] = next[i] ? next[i] + strip->begin * sweep->step * sweep->input_bytes : spare;
        }
        pass.words = (const char *)(packed + 1);
        if (sweep->sum_across && y + kept + rows > ys.begin) {
            pass.from = fresh;
            pass.to = window + kept;
            sweep->sum_across(&pass);
            pass.words += packed->second_pass;
        }
        if (y < ys.begin)
            continue;

        char *places[CG_MOST_TILE_ROWS];
        CG_UNROLL for (int64_t i = 0; i < rows; i++) {
            places[i] = y + i >= ys.end ? NULL
                : (char *)cg_plane_row(&output, image, y + i, plane) + strip->begin * sweep->step * sweep->output_bytes;
            outputs[i] = places[i] && !narrow ? places[i] : spare + i * sweep->spare_pitch;
        }
        pass.from = window;
        pass.to = outputs;
        sweep->finish(&pass);
        for (int64_t i = 0; narrow && i < rows && places[i]; i++)
            memcpy(places[i], outputs[i], (size_t)(count * sweep->output_bytes));
    }
}

/* This thread's share of the rows, of all planes and images laid end to end. */
CG_INLINE void cg_sweep_job(const cg_sweep *sweep, const cg_job *job)
{
    const int64_t width = job->output->width, tiles = cg_ceil_div(job->y1 - job->y0, sweep->rows);
    const int64_t pixels = cg_round_up(cg_ceil_div(width, cg_ceil_div(width, sweep->strip_pixels)), sweep->strip_grain);
    const cg_range share = cg_share(job->images * sweep->planes * tiles, job->thread, job->threads);
    cg_strip strip;
    for (int64_t tile = share.begin; tile < share.end;) {
        const int64_t plane = tile / tiles, first = tile % tiles, last = cg_min(tiles, first + share.end - tile);
        const cg_range ys = {job->y0 + first * sweep->rows, cg_min(job->y0 + last * sweep->rows, job->y1)};
        for (int64_t x = 0; x < width; x += pixels) {
            cg_place_strip(sweep, x, cg_min(x + pixels, width), width, &strip);
            cg_sweep_strip(sweep, job, plane / sweep->planes, plane % sweep->planes, ys, &strip);
        }
        tile += last - first;
    }
}

#endif
