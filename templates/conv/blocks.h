/* Cuts a convolution's job into blocks, and shares them among the threads.
 * Rows and columns count the convolution's steps, which a store may shuffle into more pixels. */
#ifndef CONVGEN_CONV_BLOCKS_H
#define CONVGEN_CONV_BLOCKS_H

/* The steps of a job, and the padding before its source. */
typedef struct {
    cg_range rows, columns;
    int64_t top, left;
} cg_area;

typedef struct {
    int64_t image;
    cg_range rows, columns;
    cg_range units;   /* of filters */
    cg_range filters; /* the same, as the core numbers them */
} cg_block;

typedef struct {
    int64_t tile_rows, tile_columns;
    int64_t most_rows, most_columns; /* of a block: whole tiles */
    int64_t units, most_units;       /* of filters: in all, and in a block */
    int64_t few_pixels;              /* with fewer, the weights outweigh the input */
} cg_blocking;

typedef struct {
    int64_t parts, images, down, across;
    cg_range mine;
} cg_grid;

CG_INLINE int64_t cg_length(cg_range range) { return range.end - range.begin; }

CG_INLINE cg_range cg_first(int64_t count)
{
    const cg_range range = {0, count};
    return range;
}

/* The steps that write some of outputs `begin` to `end`. Step q writes phases from q * scale + first. */
CG_INLINE cg_range cg_steps(int64_t begin, int64_t end, int64_t scale, int64_t crop, int64_t first, int64_t phases)
{
    const cg_range steps = {cg_ceil_div(begin + crop - (first + phases - 1), scale), cg_ceil_div(end + crop - first, scale)};
    return steps;
}

CG_INLINE int64_t cg_same_padding(int64_t size, int64_t stride, int64_t extent, int odd_before)
{
    return (cg_max((cg_ceil_div(size, stride) - 1) * stride + extent - size, 0) + odd_before) / 2;
}

/* A dense tensor as one long row in each plane. Returns 0 if it is not dense. */
CG_INLINE int cg_join_rows(cg_tensor *joined, const cg_tensor *tensor, int64_t pixel_bytes)
{
    *joined = *tensor;
    joined->width *= joined->height;
    joined->height = 1;
    return cg_rows_adjoin(tensor, pixel_bytes) && tensor->plane_pitch == tensor->height * tensor->row_pitch;
}

/* With few pixels, threads split the filters, so that each fetches only its own weights. */
CG_INLINE int64_t cg_filter_parts(int64_t units, int64_t least, int64_t pixels, int64_t few_pixels, int threads)
{
    const int64_t parts = cg_round_up(least, threads);
    const int even = units >= parts && (units % parts == 0 || units >= 4 * threads);
    return even && (pixels < few_pixels || least > 1) ? parts : least;
}

CG_INLINE cg_range cg_share_tiles(cg_range all, int64_t tile, int64_t part, int64_t parts)
{
    const cg_range tiles = cg_share(cg_ceil_div(cg_length(all), tile), part, parts);
    const cg_range range = {all.begin + tiles.begin * tile, cg_min(all.begin + tiles.end * tile, all.end)};
    return range;
}

/* In a wide band each thread takes its own columns, as it does in the stages before and after,
 * so that rows stay in one core's cache. Returns the threads that still share the area. */
CG_INLINE int cg_claim_columns(const cg_job *job, cg_area *area, int64_t tile)
{
    const int64_t columns = cg_length(area->columns), tiles = cg_ceil_div(columns, tile);
    const int even = tiles % job->threads == 0 || tiles >= 8 * job->threads;
    if (job->images > 1 || columns < 3 * cg_length(area->rows) || job->y1 - job->y0 == job->output->height || !even)
        return job->threads;
    area->columns = cg_share_tiles(area->columns, tile, job->thread, job->threads);
    return 1;
}

CG_INLINE cg_grid cg_cut(const cg_job *job, cg_area *area, const cg_blocking *blocking)
{
    const int threads = cg_claim_columns(job, area, blocking->tile_columns);
    const int64_t rows = cg_length(area->rows), columns = cg_length(area->columns);
    cg_grid grid;
    grid.parts = cg_filter_parts(blocking->units, cg_ceil_div(blocking->units, blocking->most_units),
        job->images * rows * columns, blocking->few_pixels, threads);
    grid.images = job->images;
    grid.down = cg_ceil_div(rows, blocking->most_rows);
    grid.across = cg_ceil_div(columns, blocking->most_columns);
    int64_t count;
    /* A few blocks are cut finer, until every thread has as many. */
    while ((count = grid.parts * grid.images * grid.down * grid.across) % threads && count < 24 * threads) {
        const int64_t tiles_down = cg_ceil_div(rows, blocking->tile_rows) / (grid.down + 1);
        const int64_t tiles_across = cg_ceil_div(columns, blocking->tile_columns) / (grid.across + 1);
        if (tiles_down == 0 && tiles_across == 0)
            break;
        *(tiles_down >= tiles_across ? &grid.down : &grid.across) += 1;
    }
    grid.mine = cg_share(count, job->thread, threads);
    return grid;
}

CG_INLINE cg_block cg_block_at(const cg_grid *grid, const cg_area *area, const cg_blocking *blocking, int64_t index)
{
    cg_block block;
    block.columns = cg_share_tiles(area->columns, blocking->tile_columns, index % grid->across, grid->across);
    index /= grid->across;
    block.rows = cg_share_tiles(area->rows, blocking->tile_rows, index % grid->down, grid->down);
    index /= grid->down;
    block.image = index % grid->images;
    block.filters = block.units = cg_share(blocking->units, index / grid->images, grid->parts);
    return block;
}

#endif
