/* Fetches what the next block will touch, a few cache lines between one tile and the next.
 * A block's loads come in one burst, which the hardware could not hide behind arithmetic. */
#ifndef CONVGEN_CONV_PREFETCH_H
#define CONVGEN_CONV_PREFETCH_H

enum { CG_MOST_SPANS = 96 };

/* The same stretch of one row, in several planes. */
typedef struct {
    const char *start;
    int64_t bytes, planes, plane_pitch;
} cg_span;

typedef struct {
    cg_span spans[CG_MOST_SPANS];
    int count, current;
    int64_t done_bytes; /* of the current span's current plane */
    int64_t lines, lines_each_turn;
} cg_ahead;

CG_INLINE void cg_ahead_clear(cg_ahead *ahead)
{
    ahead->count = ahead->current = 0;
    ahead->done_bytes = ahead->lines = 0;
}

/* Adds the part of a rectangle that is inside the tensor. */
static inline void cg_ahead_add(cg_ahead *ahead, const cg_tensor *tensor, int64_t image, cg_range rows,
    int64_t row_step, cg_range columns, int64_t pixel_bytes, cg_range planes)
{
    const int64_t left = cg_max(columns.begin, 0), bytes = (cg_min(columns.end, tensor->width) - left) * pixel_bytes;
    for (int64_t y = rows.begin; y < cg_min(rows.end, tensor->height) && bytes > 0 && ahead->count < CG_MOST_SPANS; y += row_step) {
        if (y < 0)
            continue;
        cg_span *span = &ahead->spans[ahead->count++];
        span->start = (const char *)cg_plane_row(tensor, image, y, planes.begin) + left * pixel_bytes;
        span->bytes = bytes + CG_LINE - 1;
        span->planes = cg_length(planes);
        span->plane_pitch = tensor->plane_pitch;
        ahead->lines += cg_ceil_div(span->bytes, CG_LINE) * span->planes;
    }
}

CG_INLINE void cg_ahead_spread(cg_ahead *ahead, int64_t turns) { ahead->lines_each_turn = cg_ceil_div(ahead->lines, turns); }

/* An address is passed as a number, since it may lie past the end of its array. */
CG_INLINE void cg_prefetch(const void *base, int64_t bytes)
{
    __builtin_prefetch((const void *)((uintptr_t)base + (uintptr_t)bytes), 0, 2);
}

CG_INLINE void cg_ahead_turn(cg_ahead *ahead)
{
    for (int64_t allowed = ahead->lines_each_turn * CG_LINE; allowed > 0 && ahead->current < ahead->count;) {
        cg_span *span = &ahead->spans[ahead->current];
        const int64_t begin = ahead->done_bytes, end = cg_min(span->bytes, begin + allowed);
        int64_t at = begin;
        for (; at < end; at += CG_LINE)
            cg_prefetch(span->start, at);
        allowed -= at - begin;
        ahead->done_bytes = at < span->bytes ? at : 0;
        if (at >= span->bytes && --span->planes)
            span->start += span->plane_pitch;
        else if (at >= span->bytes)
            ahead->current++;
    }
}

#endif
