/* Numbers Winograd's cells across a box, row by row and image by image.
 * A cell is `rows` rows, `row_step` apart, of `columns` neighbouring columns, in `images` slices. */
#ifndef CONVGEN_CONV_CELLS_H
#define CONVGEN_CONV_CELLS_H

typedef struct {
    int64_t images, rows, row_step, columns;
} cg_cells;

/* The rows of a box's first cells, which are short where the image starts within a tile. */
CG_INLINE int64_t cg_head_rows(const cg_box *box, const cg_cells *cells)
{
    const int64_t tall = cells->rows * cells->row_step;
    return cg_min(cg_tile_start(box->rows.begin, tall, box->tile_origin) + tall, box->rows.end) - box->rows.begin;
}

CG_INLINE int64_t cg_cells_down(int64_t rows, const cg_cells *cells)
{
    const int64_t tall = cells->rows * cells->row_step;
    return rows / tall * cells->row_step + cg_min(rows % tall, cells->row_step);
}

CG_INLINE int64_t cg_cell_rows(const cg_box *box, const cg_cells *cells)
{
    const int64_t head = cg_head_rows(box, cells);
    return cg_cells_down(head, cells) + cg_cells_down(cg_length(box->rows) - head, cells);
}

/* Those of the box's part. */
CG_NOINLINE cg_range cg_cells_of(const cg_box *box, const cg_cells *cells)
{
    const int64_t across = cg_ceil_div(cg_length(box->columns), cells->columns);
    return cg_share(cg_ceil_div(cg_length(box->images), cells->images) * cg_cell_rows(box, cells) * across, box->part, box->parts);
}

/* Takes from `rest` the cells that lie in the same row as its first. */
CG_NOINLINE cg_block cg_take_strip(cg_range *rest, const cg_box *box, const cg_cells *cells)
{
    const int64_t across = cg_ceil_div(cg_length(box->columns), cells->columns), down = cg_cell_rows(box, cells);
    const int64_t column = rest->begin % across, count = cg_min(across - column, cg_length(*rest));
    const int64_t head = cg_head_rows(box, cells), head_cells = cg_cells_down(head, cells);
    int64_t row = rest->begin / across % down;
    cg_range rows = cg_between(box->rows.begin, box->rows.begin + head);
    if (row >= head_cells)
        row -= head_cells, rows = cg_between(rows.end, box->rows.end);
    cg_block strip;
    strip.image = box->images.begin + rest->begin / across / down * cells->images;
    strip.rows.begin = rows.begin + row / cells->row_step * cells->rows * cells->row_step + row % cells->row_step;
    strip.rows.end = cg_min(strip.rows.begin + (cells->rows - 1) * cells->row_step + 1, rows.end);
    strip.columns.begin = box->columns.begin + column * cells->columns;
    strip.columns.end = cg_min(strip.columns.begin + count * cells->columns, box->columns.end);
    strip.units = strip.filters = cg_first(0);
    rest->begin += count;
    return strip;
}

/* Which of a strip's rows, numbered from 0, are among `wanted`. */
CG_INLINE cg_range cg_rows_among(const cg_block *strip, const cg_cells *cells, cg_range wanted)
{
    const cg_range rows = cg_common(strip->rows, wanted);
    return cg_between(cg_ceil_div(rows.begin - strip->rows.begin, cells->row_step), cg_ceil_div(rows.end - strip->rows.begin, cells->row_step));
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
