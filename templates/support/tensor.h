/* What every stage sees: tensors as rows, and its job. */
#ifndef CONVGEN_TENSOR_H
#define CONVGEN_TENSOR_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define CG_INLINE static inline __attribute__((always_inline))
#define CG_NOINLINE static __attribute__((noinline))
#define CG_UNROLL _Pragma("GCC unroll 16")
#define CG_ROLLED _Pragma("GCC unroll 1")
#define CG_KEEP_LOOP __asm__("") /* or GCC calls memcpy or memset, which are slower for short runs */
#define CG_LINE 64 /* bytes in a cache line */

#ifdef __cplusplus
#define restrict __restrict__
#endif

#ifdef _OPENMP
#define CG_OMP(directive) _Pragma(#directive)
#else
#define CG_OMP(directive)
#endif

/* A row of an interleaved tensor holds all channels. A planar tensor has one such row for each
 * channel, plane_pitch apart. Pitches are in bytes. Find rows with cg_row alone: those of a tensor
 * inside the kernel are not evenly spaced. */
typedef struct {
    char *base;
    int64_t height, width;
    int64_t row_pitch, plane_pitch, image_pitch;
    /* A banded tensor gains band_rows rows with each band, `lag` rows behind the input. The last
     * `carried` of them are needed by later bands and live in its own ring. The others live at
     * `base`, which it shares with other tensors. */
    int64_t band_rows, lag, carried, ring_rows;
    char *ring;
} cg_tensor;

/* Rows y0 to y1 of the output, in each image, to be shared among the threads. */
typedef struct {
    const cg_tensor *const *sources;
    const cg_tensor *output;
    int64_t images, y0, y1;
    const void *packed; /* what the stage's pack function wrote */
    void *scratch;      /* this thread's own, on a cache line; not kept between jobs */
    int thread, threads;
} cg_job;

typedef struct {
    int64_t begin, end;
} cg_range;

typedef enum { CG_CONSTANT, CG_REPLICATE, CG_REFLECT, CG_SYMMETRIC, CG_WRAP } cg_border;

CG_INLINE int64_t cg_min(int64_t a, int64_t b) { return a < b ? a : b; }
CG_INLINE int64_t cg_max(int64_t a, int64_t b) { return a > b ? a : b; }
CG_INLINE int64_t cg_clamp(int64_t x, int64_t low, int64_t high) { return cg_min(cg_max(x, low), high); }
CG_INLINE int64_t cg_ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
CG_INLINE int64_t cg_round_up(int64_t a, int64_t b) { return cg_ceil_div(a, b) * b; }

/* Part `part` of `count` things cut evenly into `parts`. */
CG_INLINE cg_range cg_share(int64_t count, int64_t part, int64_t parts)
{
    cg_range range = {0, count};
    if (parts > 1) {
        const int64_t each = count / parts, spare = count % parts;
        range.begin = part * each + part * spare / parts;
        range.end = (part + 1) * each + (part + 1) * spare / parts;
    }
    return range;
}

CG_INLINE char *cg_row(const cg_tensor *tensor, int64_t image, int64_t y)
{
    if (tensor->band_rows == 0)
        return tensor->base + image * tensor->image_pitch + y * tensor->row_pitch;
    const int64_t band = (y + tensor->lag) / tensor->band_rows;
    const int64_t row = (y + tensor->lag) % tensor->band_rows;
    const int64_t passing = tensor->band_rows - tensor->carried;
    if (row < passing)
        return tensor->base + row * tensor->row_pitch;
    return tensor->ring + (band * tensor->carried + row - passing) % tensor->ring_rows * tensor->row_pitch;
}

CG_INLINE void *cg_plane_row(const cg_tensor *tensor, int64_t image, int64_t y, int64_t plane)
{
    return cg_row(tensor, image, y) + plane * tensor->plane_pitch;
}

/* Whether each row starts where the one before it ends. */
CG_INLINE int cg_rows_adjoin(const cg_tensor *tensor, int64_t pixel_bytes)
{
    return tensor->band_rows == 0 && tensor->row_pitch == tensor->width * pixel_bytes;
}

/* The row or column that stands at `index` once an axis of `size` is padded; -1 for a constant. */
CG_INLINE int64_t cg_border_index(int64_t index, int64_t size, cg_border border)
{
    if (index >= 0 && index < size)
        return index;
    if (border == CG_CONSTANT)
        return -1;
    if (border == CG_REPLICATE || size == 1)
        return index < 0 ? 0 : size - 1;
    const int64_t period = border == CG_WRAP ? size : border == CG_REFLECT ? 2 * size - 2 : 2 * size;
    const int64_t place = (index % period + period) % period;
    return place < size ? place : period - place - (border == CG_SYMMETRIC);
}

#endif
