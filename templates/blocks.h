/* Cuts a box into the blocks that fit the cache. */
#ifndef CONVGEN_BLOCKS_H
#define CONVGEN_BLOCKS_H

/* The padding before a source. */
typedef struct {
    int64_t top, left;
} cg_padding;

typedef struct {
    int64_t image;
    cg_range rows, columns;
    cg_range units;   /* of filters */
    cg_range filters; /* the same, as the core numbers them */
} cg_block;

typedef struct {
    int64_t tile_rows, tile_columns;
    int64_t most_rows, most_columns, most_units; /* of a block: whole tiles */
} cg_blocking;

/* How many blocks a box has along each axis, and in all. */
typedef struct {
    int64_t deep, down, across, count;
} cg_grid;

CG_INLINE int64_t cg_same_padding(int64_t size, int64_t stride, int64_t extent, int odd_before)
{
    return (cg_max((cg_ceil_div(size, stride) - 1) * stride + extent - size, 0) + odd_before) / 2;
}

/* A box's whole rows, from its first image, as one long row. Returns 0 if they do not adjoin. */
CG_INLINE int cg_join_rows(cg_tensor *joined, const cg_tensor *tensor, const cg_box *box, int64_t pixel_bytes, int with_images)
{
    *joined = *tensor;
    joined->base += box->rows.begin * tensor->row_pitch;
    joined->width *= cg_length(box->rows);
    joined->height = 1;
    if (with_images)
        joined->width *= cg_length(box->images);
    const int images_adjoin = cg_length(box->images) == 1 || (cg_length(box->rows) == tensor->height && cg_images_adjoin(tensor, 1));
    return cg_length(box->columns) == tensor->width && cg_rows_adjoin(tensor, pixel_bytes) && (!with_images || images_adjoin);
}

CG_INLINE cg_grid cg_grid_of(const cg_box *box, const cg_blocking *blocking)
{
    cg_grid grid;
    grid.deep = cg_ceil_div(cg_length(box->units), blocking->most_units);
    grid.down = cg_ceil_div(cg_length(box->rows), blocking->most_rows);
    grid.across = cg_ceil_div(cg_length(box->columns), blocking->most_columns);
    grid.count = cg_is_empty(box) ? 0 : grid.deep * cg_length(box->images) * grid.down * grid.across;
    return grid;
}

CG_INLINE cg_block cg_block_at(const cg_grid *grid, const cg_box *box, const cg_blocking *blocking, int64_t index)
{
    cg_block block;
    block.columns = cg_share_tiles(box->columns, blocking->tile_columns, index % grid->across, grid->across);
    index /= grid->across;
    block.rows = cg_share_tiles(box->rows, blocking->tile_rows, index % grid->down, grid->down);
    index /= grid->down;
    block.image = box->images.begin + index % cg_length(box->images);
    block.filters = block.units = cg_share_tiles(box->units, 1, index / cg_length(box->images), grid->deep);
    return block;
}

#endif
