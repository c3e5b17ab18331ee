/* Fetches what the next block will touch while this one is multiplied.
 * A block's loads come in one burst, which the hardware can't hide, and a burst of prefetches is
 * dropped. So the cache lines are listed first, and each term of a sum asks for the next few. */
#ifndef CONVGEN_CONV_PREFETCH_H
#define CONVGEN_CONV_PREFETCH_H

enum {
    CG_AHEAD_BITS = 16, /* of fraction in a position */
    CG_AHEAD_ROWS = 64,
    CG_AHEAD_LANES = CG_VECTOR_BYTES / sizeof(uintptr_t),
};

typedef struct {
    uintptr_t *lines; /* numbers, since some lie past the end of their array */
    int64_t count, capacity;
    int64_t position, step;
} cg_ahead;

CG_INLINE cg_ahead cg_ahead_start(void *memory, int64_t capacity)
{
    const cg_ahead ahead = {(uintptr_t *)memory, 0, capacity, 0, 0};
    return ahead;
}

/* Lists the part of a rectangle that is inside the tensor. A view uses only the first bytes of each pixel. */
static inline void cg_ahead_add(cg_ahead *ahead, const cg_tensor *tensor, int64_t image, cg_range rows,
    int64_t row_step, cg_range columns, int64_t pixel_bytes, int64_t used_bytes, int64_t planes)
{
    typedef uintptr_t addresses __attribute__((vector_size(CG_VECTOR_BYTES), aligned(sizeof(uintptr_t))));
    addresses first_lines = {0};
    CG_UNROLL for (int lane = 0; lane < CG_AHEAD_LANES; lane++)
        first_lines[lane] = (uintptr_t)lane * CG_LINE;
    const int64_t left = cg_max(columns.begin, 0), bytes = (cg_min(columns.end, tensor->width) - left) * pixel_bytes;
    uintptr_t *const list = ahead->lines;
    int64_t count = ahead->count;
    uintptr_t starts[CG_AHEAD_ROWS];
    int row_count = 0;
    const int64_t top = rows.begin + cg_round_up(cg_max(-rows.begin, 0), row_step);
    for (int64_t y = top; y < cg_min(rows.end, tensor->height) && row_count < CG_AHEAD_ROWS && bytes > 0; y += row_step)
        starts[row_count++] = (uintptr_t)cg_row(tensor, image, y) + (uintptr_t)(left * pixel_bytes);
    if (used_bytes + CG_LINE <= pixel_bytes) {
        for (int row = 0; row < row_count; row++) {
            for (int64_t pixel = 0; pixel < bytes; pixel += pixel_bytes) {
                for (int64_t byte = 0; byte < used_bytes && count < ahead->capacity; byte += CG_LINE)
                    list[count++] = starts[row] + (uintptr_t)(pixel + byte);
            }
        }
        ahead->count = count;
        return;
    }
    /* Plane by plane: planes are often a multiple of 4 KiB apart, and would queue for one channel. */
    for (int64_t plane = 0; plane < planes; plane++) {
        for (int row = 0; row < row_count; row++) {
            const uintptr_t start = starts[row] + (uintptr_t)(plane * tensor->plane_pitch);
            const int64_t lines = cg_min((int64_t)((start % CG_LINE + (uintptr_t)bytes + CG_LINE - 1) / CG_LINE), ahead->capacity - count);
            *(addresses *)(list + count) = first_lines + start;
            for (int64_t i = CG_AHEAD_LANES; i < lines; i += CG_AHEAD_LANES)
                *(addresses *)(list + count + i) = first_lines + (start + (uintptr_t)i * CG_LINE);
            count += lines;
        }
    }
    ahead->count = count;
}

/* Ends the list, and spreads it over `terms` terms that each fetch up to `each` lines. */
CG_INLINE void cg_ahead_spread(cg_ahead *ahead, int64_t terms, int64_t each)
{
    for (int64_t i = 0; i < each; i++)
        ahead->lines[ahead->count + i] = (uintptr_t)ahead->lines;
    ahead->step = ahead->count ? cg_min((ahead->count << CG_AHEAD_BITS) / terms, each << CG_AHEAD_BITS) : 0;
}

CG_INLINE void cg_prefetch(uintptr_t address) { __builtin_prefetch((const void *)address, 0, 3); }

CG_INLINE void cg_ahead_term(cg_ahead *ahead, int each)
{
    CG_UNROLL for (int i = 0; i < each; i++)
        cg_prefetch(ahead->lines[(ahead->position >> CG_AHEAD_BITS) + i]);
    ahead->position += ahead->step;
}

#endif
