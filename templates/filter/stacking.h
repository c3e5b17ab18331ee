/* A volume's filter is that of an image whose rows are stacked: the first row of each slice that the
 * window holds, then the second of each, and so on. The kernel's rows are taken in the same order,
 * and its stride down passes over as many rows as it has slices. */
#ifndef CONVGEN_FILTER_STACKING_H
#define CONVGEN_FILTER_STACKING_H

typedef struct {
    int64_t taps, stride; /* along the depth; no taps for an image */
} cg_depth;

typedef struct {
    int64_t image, y;
} cg_row_place;

/* Where a row of a step's stack lies, before any border down. The image is -1 for a constant.
 * Rows count from the top of the first window, which has `height` of them. */
CG_INLINE cg_row_place cg_stacked_row(cg_depth depth, int64_t height, int64_t step, int64_t row, const cg_tensor *source, cg_border border)
{
    const int64_t taps = cg_max(depth.taps, 1), slice = step * depth.stride - taps / 2 + row % taps;
    const cg_row_place place = {depth.taps ? cg_border_index(slice, source->depth, border) : step, row / taps - height / taps / 2};
    return place;
}

/* Where the user's weights have a tap of the stacked kernel. */
CG_INLINE int cg_stacked_tap(int tap, int slices, int height, int width)
{
    const int row = tap / width;
    return (row % slices * (height / slices) + row / slices) * width + tap % width;
}

#endif
