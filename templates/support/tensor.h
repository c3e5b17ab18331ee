/* Tensors as rows. */
#ifndef CONVGEN_TENSOR_H
#define CONVGEN_TENSOR_H

/* A row of an interleaved tensor holds all channels. A planar tensor has one such row for each
 * channel, plane_pitch apart. Pitches are in bytes. Find rows with cg_row alone: those of a tensor
 * inside the kernel are not evenly spaced. */
typedef struct {
    char *base;
    int64_t height, width;
    int64_t row_pitch, plane_pitch, image_pitch;
    int64_t image_mask; /* a tensor inside the kernel holds a power of two of the images at a time */
    /* A banded tensor gains band_rows rows with each band, `lag` rows behind the first. The last
     * `carried` of them are needed by later bands and live in its own ring. The others live at
     * `base`, which it shares with other tensors. */
    int64_t band_rows, lag, carried, ring_rows;
    char *ring;
    /* The bands of a signal count columns, and those of a volume slices; see faces.h. */
    int64_t depth, slice_pitch;
    int64_t slice_step; /* from one image to the next, where those are the slices of a banded volume */
} cg_tensor;

typedef enum { CG_CONSTANT, CG_REPLICATE, CG_REFLECT, CG_SYMMETRIC, CG_WRAP, CG_PYRAMID } cg_border;

CG_INLINE char *cg_in_bands(const cg_tensor *tensor, int64_t y, int64_t pitch)
{
    const int64_t band = (y + tensor->lag) / tensor->band_rows;
    const int64_t row = (y + tensor->lag) % tensor->band_rows;
    const int64_t passing = tensor->band_rows - tensor->carried;
    if (row < passing)
        return tensor->base + row * pitch;
    return tensor->ring + (band * tensor->carried + row - passing) % tensor->ring_rows * pitch;
}

CG_NOINLINE char *cg_banded_row(const cg_tensor *tensor, int64_t image, int64_t y)
{
    if (tensor->slice_step)
        return cg_in_bands(tensor, image * tensor->slice_step, tensor->slice_pitch) + y * tensor->row_pitch;
    return cg_in_bands(tensor, y, tensor->row_pitch) + (image & tensor->image_mask) * tensor->image_pitch;
}

CG_INLINE char *cg_row(const cg_tensor *tensor, int64_t image, int64_t y)
{
    if (tensor->band_rows)
        return cg_banded_row(tensor, image, y);
    return tensor->base + (image & tensor->image_mask) * tensor->image_pitch + y * tensor->row_pitch;
}

CG_INLINE void *cg_plane_row(const cg_tensor *tensor, int64_t image, int64_t y, int64_t plane)
{
    return cg_row(tensor, image, y) + plane * tensor->plane_pitch;
}

/* The same memory, with every row starting `bytes` later. */
CG_INLINE cg_tensor cg_shifted(const cg_tensor *tensor, int64_t bytes)
{
    cg_tensor shifted = *tensor;
    shifted.base += bytes;
    if (shifted.ring)
        shifted.ring += bytes;
    return shifted;
}

CG_INLINE cg_tensor cg_columns_of(const cg_tensor *tensor, cg_range columns, int64_t pixel_bytes)
{
    cg_tensor narrower = cg_shifted(tensor, columns.begin * pixel_bytes);
    narrower.width = cg_length(columns);
    return narrower;
}

/* Whether each row starts where the one before it ends. */
CG_INLINE int cg_rows_adjoin(const cg_tensor *tensor, int64_t pixel_bytes)
{
    return tensor->band_rows == 0 && tensor->row_pitch == tensor->width * pixel_bytes;
}

/* Whether, given that its rows adjoin, its planes and its images do too. */
CG_INLINE int cg_images_adjoin(const cg_tensor *tensor, int64_t planes)
{
    const int64_t plane_bytes = tensor->height * tensor->row_pitch;
    return (planes == 1 || tensor->plane_pitch == plane_bytes) && tensor->image_pitch == planes * plane_bytes;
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
    const int64_t period = border == CG_WRAP ? size : 2 * size - 2 * (border == CG_REFLECT) - (border == CG_PYRAMID);
    const int64_t moved = index < 0 ? index + period : index; /* which mostly spares the divisions */
    const int64_t place = moved >= 0 && moved < period ? moved : (index % period + period) % period;
    return place < size ? place : period - place - (border == CG_SYMMETRIC);
}

#endif
