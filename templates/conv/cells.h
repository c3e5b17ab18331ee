/* Numbers Winograd's cells across a job, row by row and image by image.
 * A cell is `rows` rows, `row_step` apart, of `columns` neighbouring columns. */
#ifndef CONVGEN_CONV_CELLS_H
#define CONVGEN_CONV_CELLS_H

typedef struct {
    int64_t rows, row_step, columns;
} cg_cells;

CG_INLINE int64_t cg_cell_rows(const cg_area *area, const cg_cells *cells)
{
    const int64_t rows = cg_length(area->rows), tall = cells->rows * cells->row_step;
    return rows / tall * cells->row_step + cg_min(rows % tall, cells->row_step);
}

/* Takes from `rest` the cells that lie in the same row as its first. */
CG_INLINE cg_block cg_take_strip(cg_range *rest, const cg_area *area, const cg_cells *cells)
{
    const int64_t across = cg_ceil_div(cg_length(area->columns), cells->columns), down = cg_cell_rows(area, cells);
    const int64_t column = rest->begin % across, row = rest->begin / across % down;
    const int64_t count = cg_min(across - column, cg_length(*rest));
    cg_block strip;
    strip.image = rest->begin / across / down;
    strip.rows.begin = area->rows.begin + row / cells->row_step * cells->rows * cells->row_step + row % cells->row_step;
    strip.rows.end = cg_min(strip.rows.begin + (cells->rows - 1) * cells->row_step + 1, area->rows.end);
    strip.columns.begin = area->columns.begin + column * cells->columns;
    strip.columns.end = cg_min(strip.columns.begin + count * cells->columns, area->columns.end);
    strip.units = strip.filters = cg_first(0);
    rest->begin += count;
    return strip;
}

/* Which of `count` places, `step` apart from `start`, lie from 0 to `size`. Never empty. */
CG_INLINE cg_range cg_inside(int64_t start, int64_t step, int64_t count, int64_t size)
{
    const int64_t begin = cg_clamp(cg_ceil_div(-start, step), 0, count - 1);
    const cg_range inside = {begin, cg_clamp(cg_ceil_div(size - start, step), begin + 1, count)};
    return inside;
}

CG_INLINE int64_t cg_nearest(int64_t index, cg_range range) { return cg_clamp(index, range.begin, range.end - 1); }

#endif
