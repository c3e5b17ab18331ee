/* The steps of the PVA's Conv2d, on a model of its VMEM. Once: cg_pva_reformat_kernel. Then for each
 * tile: cg_pva_dma_in, cg_pva_copy_padding, cg_pva_start_address, cg_pva_conv2d, cg_pva_dma_out and
 * cg_pva_next_tile. This header needs only the one that it includes. */
#ifndef CONVGEN_PVA_CONV2D_H
#define CONVGEN_PVA_CONV2D_H

#include "convgen-pva-vpu.h"

enum { CG_PVA_LOAD_BYTES = 64, CG_PVA_EVEN = 0, CG_PVA_ODD = 1 };

/* Make it a constant, and the steps are specialised for it. */
typedef struct {
    int size, element_bytes, signed_pixels, signed_weights, qbits;
    int replicate, border_value;
    int block_rows, block_columns;
    int source_pitch, output_pitch; /* in elements */
    int source_tile_bytes, circular_bytes;
} cg_pva_config;

/* Each circular buffer is followed by CG_PVA_LOAD_BYTES more, which repeat its start. */
typedef struct {
    char *rows[2]; /* the circular buffers of even and of odd rows */
    char *outputs[2];
    char *kernel;
    int start, output; /* where this tile is in the circular buffers, and which output it fills */
} cg_pva_vmem;

/* One channel of an image in DRAM, of even height. Its pixels are `step` elements apart. The DMA
 * skips an output row for which `row` gives NULL. */
typedef struct {
    void *(*row)(const void *context, int64_t y);
    const void *context;
    int64_t height, width, step;
} cg_pva_plane;

/* y and height are even. */
typedef struct {
    int64_t y, x;
    int height, width;
} cg_pva_tile;

/* Where the VPU finds a tile's padded rows: 0, 2, 4... in buffer 0 here, the others in buffer 1. */
typedef struct {
    const char *buffer[2];
    int start[2];
} cg_pva_source;

CG_PVA_INLINE int cg_pva_padded_width(const cg_pva_config *config) { return (config->size + 3) / 4 * 4; }
CG_PVA_INLINE int cg_pva_row_pairs(const cg_pva_config *config) { return (config->size + 1) / 2; }
CG_PVA_INLINE int cg_pva_halo_lines(const cg_pva_config *config) { return (config->size / 2 + 1) / 2; }
CG_PVA_INLINE int cg_pva_line_bytes(const cg_pva_config *config) { return config->source_pitch * config->element_bytes; }
CG_PVA_INLINE int64_t cg_pva_clamp(int64_t x, int64_t low, int64_t high) { return x < low ? low : x > high ? high : x; }

CG_PVA_INLINE int cg_pva_wrap(const cg_pva_config *config, int offset)
{
    while (__builtin_expect(offset >= config->circular_bytes, 0))
        offset -= config->circular_bytes;
    return offset;
}

CG_PVA_INLINE void cg_pva_repeat_starts(const cg_pva_config *config, const cg_pva_vmem *vmem)
{
    for (int parity = 0; parity < 2; parity++)
        memcpy(vmem->rows[parity] + config->circular_bytes, vmem->rows[parity], CG_PVA_LOAD_BYTES);
}

/* Gives each pair of source rows a line of four padded kernel rows: two for the upper output row,
 * then the two above those for the lower one. */
CG_PVA_INLINE void cg_pva_reformat_kernel(const cg_pva_config *config, const void *kernel, void *reformatted)
{
    const size_t row_bytes = (size_t)(config->size * config->element_bytes);
    const size_t padded_bytes = (size_t)(cg_pva_padded_width(config) * config->element_bytes);
    char *to = (char *)reformatted;
    for (int slot = 0; slot < 4 * cg_pva_row_pairs(config); slot++, to += padded_bytes) {
        const int row = slot / 4 * 2 + slot % 2 - slot / 2 % 2;
        memset(to, 0, padded_bytes);
        if (row >= 0 && row < config->size)
            memcpy(to, (const char *)kernel + (size_t)row * row_bytes, row_bytes);
    }
}

CG_PVA_INLINE void cg_pva_copy_pixels(const cg_pva_config *config, char *to, int64_t to_step,
    const char *from, int64_t from_step, int64_t count)
{
    const int64_t bytes = config->element_bytes;
    if (to_step == 1 && from_step == 1 && count * bytes >= CG_PVA_PIECE_BYTES) {
        const int64_t last = count * bytes - CG_PVA_PIECE_BYTES;
        for (int64_t done = 0; done < last; done += CG_PVA_PIECE_BYTES) {
            memcpy(to + done, from + done, CG_PVA_PIECE_BYTES);
            __asm__(""); /* or the loop becomes a call, which is slower for a tile's short rows */
        }
        memcpy(to + last, from + last, CG_PVA_PIECE_BYTES);
        return;
    }
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * to_step * bytes, from + i * from_step * bytes, (size_t)bytes);
}

/* Columns x to x + count of a padded row. A NULL row is all constant border. */
CG_PVA_INLINE void cg_pva_dma_line(const cg_pva_config *config, const cg_pva_plane *plane, char *to,
    const char *row, int64_t x, int64_t count)
{
    const int64_t bytes = config->element_bytes, pixel_bytes = plane->step * bytes;
    if (row && x >= 0 && x + count <= plane->width) {
        cg_pva_copy_pixels(config, to, 1, row + x * pixel_bytes, plane->step, count);
        return;
    }
    const int64_t begin = row ? cg_pva_clamp(-x, 0, count) : count, end = cg_pva_clamp(plane->width - x, begin, count);
    const char *const constant = (const char *)&config->border_value;
    const int extend = config->replicate && row;
    cg_pva_copy_pixels(config, to, 1, extend ? row : constant, 0, begin);
    if (row && begin < end)
        cg_pva_copy_pixels(config, to + begin * bytes, 1, row + (x + begin) * pixel_bytes, plane->step, end - begin);
    cg_pva_copy_pixels(config, to + end * bytes, 1, extend ? row + (plane->width - 1) * pixel_bytes : constant, 0, count - end);
}

/* The even rows and the odd rows travel as two images, and the DMA pads each on its own. */
CG_PVA_INLINE void cg_pva_dma_in(const cg_pva_config *config, const cg_pva_vmem *vmem, const cg_pva_plane *plane,
    const cg_pva_tile *tile)
{
    const int halo = cg_pva_halo_lines(config), count = tile->width + config->size - 1;
    const int64_t x = tile->x - config->size / 2;
    for (int line = 0; line < tile->height / 2 + 2 * halo; line++) {
        const int64_t wanted = tile->y / 2 + line - halo, nearest = cg_pva_clamp(wanted, 0, plane->height / 2 - 1);
        const int at = cg_pva_wrap(config, vmem->start + line * cg_pva_line_bytes(config));
        const int64_t fitting = cg_pva_clamp((config->circular_bytes - at) / config->element_bytes, 0, count);
        for (int parity = 0; parity < 2; parity++) {
            const int constant = wanted != nearest && !config->replicate;
            const char *const row = constant ? NULL : (const char *)plane->row(plane->context, 2 * nearest + parity);
            cg_pva_dma_line(config, plane, vmem->rows[parity] + at, row, x, fitting);
            if (fitting < count)
                cg_pva_dma_line(config, plane, vmem->rows[parity], row, x + fitting, count - fitting);
        }
    }
    cg_pva_repeat_starts(config, vmem);
}

/* With a replicated border the DMA has put row 1 above the odd rows, and the last row but one below
 * the even rows. The other buffer has the right ones. */
CG_PVA_INLINE void cg_pva_copy_padding(const cg_pva_config *config, const cg_pva_vmem *vmem, int64_t image_height,
    const cg_pva_tile *tile)
{
    if (!config->replicate)
        return;
    const int halo = cg_pva_halo_lines(config), line_bytes = cg_pva_line_bytes(config);
    for (int line = 0; line < tile->height / 2 + 2 * halo; line++) {
        const int64_t y = tile->y + 2 * (line - halo);
        if (y >= 0 && y < image_height)
            continue;
        const int wrong = y < 0 ? CG_PVA_ODD : CG_PVA_EVEN;
        const int at = cg_pva_wrap(config, vmem->start + line * line_bytes);
        const size_t fitting = (size_t)cg_pva_clamp(config->circular_bytes - at, 0, line_bytes);
        memcpy(vmem->rows[wrong] + at, vmem->rows[!wrong] + at, fitting);
        memcpy(vmem->rows[wrong], vmem->rows[!wrong], (size_t)line_bytes - fitting);
    }
    cg_pva_repeat_starts(config, vmem);
}

/* With an odd radius the first padded row is an odd one, and no output needs the first even line. */
CG_PVA_INLINE cg_pva_source cg_pva_start_address(const cg_pva_config *config, const cg_pva_vmem *vmem)
{
    const int first = config->size / 2 % 2;
    const int skip = first == CG_PVA_ODD ? cg_pva_line_bytes(config) : 0;
    const cg_pva_source source = {
        {vmem->rows[first], vmem->rows[!first]},
        {vmem->start, cg_pva_wrap(config, vmem->start + skip)},
    };
    return source;
}

/* Row 2 * line + side of the padded tile, from column x. */
CG_PVA_INLINE const char *cg_pva_address(const cg_pva_config *config, const cg_pva_source *source, int side, int line, int x)
{
    return source->buffer[side] + cg_pva_wrap(config, source->start[side] + (line * config->source_pitch + x) * config->element_bytes);
}

CG_PVA_INLINE int32_t cg_pva_weight(const cg_pva_config *config, const char *kernel, int index)
{
    uint16_t bits = 0;
    memcpy(&bits, kernel + index * config->element_bytes, (size_t)config->element_bytes);
    const int32_t sign = config->signed_weights << (8 * config->element_bytes - 1);
    return (bits ^ sign) - sign;
}

/* By pair of rows, then for 16 bits by row of the pair, then by group of four taps. */
typedef union {
    dvcharx bytes[4][2];
    dvshortx halfwords[4][2][2];
} cg_pva_coefficients;

/* The permuting loads of the reformatted kernel: each half is for one output row, and repeats its
 * taps for every group of lanes. */
CG_PVA_INLINE void cg_pva_load_coefficients(const cg_pva_config *config, const char *kernel, cg_pva_coefficients *to)
{
    const int width = cg_pva_padded_width(config);
    for (int pair = 0; pair < cg_pva_row_pairs(config); pair++)
        for (int group = 0; group < width / 4; group++)
            for (int s = 0; s < 2; s++)
                for (int v = 0; v < 2; v++)
                    for (int lane = 0; lane < 16; lane++) {
                        const int32_t weight = cg_pva_weight(config, kernel, (4 * pair + 2 * s + v) * width + 4 * group + lane % 4);
                        if (config->element_bytes == 1)
                            to->bytes[pair][group].half[s].lane[lane / 4 * 8 + 4 * v + lane % 4] = (int16_t)weight;
                        else
                            to->halfwords[pair][v][group].half[s].lane[lane] = weight;
                    }
}

/* Of the instruction that takes a group of taps from `rows` padded rows, the first of which is `row`.
 * The reformatted kernel has zeros around the real one, and no sum of Conv2d fills its lane. */
CG_PVA_INLINE cg_pva_promise cg_pva_promise_for(const cg_pva_config *config, int row, int rows, int group)
{
    cg_pva_promise promise = { { {0} }, 1};
    CG_PVA_UNROLL for (int s = 0; s < 2; s++)
        CG_PVA_UNROLL for (int v = 0; v < rows; v++)
            promise.taps[s][v] = row + v >= s && row + v - s < config->size ? config->size - 4 * group : 0;
    return promise;
}

/* Output rows 2 * line and the next, 32 pixels from column x. */
CG_PVA_INLINE void cg_pva_filter_bytes(const cg_pva_config *config, const cg_pva_source *source,
    const cg_pva_coefficients *c, int line, int x, char *to)
{
    dvshortx sums[2];
    memset(sums, 0, sizeof sums);
    CG_PVA_UNROLL_IF_SHORT for (int pair = 0; pair < cg_pva_row_pairs(config); pair++) {
        CG_PVA_UNROLL for (int group = 0; group < cg_pva_padded_width(config) / 4; group++) {
            dvcharx a, b;
            cg_pva_load_bytes(&a, cg_pva_address(config, source, 0, line + pair, x) + 4 * group, config->signed_pixels);
            cg_pva_load_bytes(&b, cg_pva_address(config, source, 1, line + pair, x) + 4 * group, config->signed_pixels);
            vfilt4x2x2_bbh_given(cg_pva_promise_for(config, 2 * pair, 2, group), &a, &b, &c->bytes[pair][group],
                &sums[0], &sums[1], pair || group ? -1 : 0, &sums[0], &sums[1]);
        }
    }
    CG_PVA_UNROLL for (int s = 0; s < 2; s++)
        cg_pva_store_bytes(to + s * config->output_pitch, &sums[s], config->qbits, config->signed_pixels);
}

/* The same, 16 pixels. A load gives 32, but the host has too few registers for the sums of both halves. */
CG_PVA_INLINE void cg_pva_filter_halfwords(const cg_pva_config *config, const cg_pva_source *source,
    const cg_pva_coefficients *c, int line, int x, char *to)
{
    dvintx sums[2];
    memset(sums, 0, sizeof sums);
    CG_PVA_UNROLL_IF_SHORT for (int row = 0; row < 2 * cg_pva_row_pairs(config); row++) {
        const char *const pixels = cg_pva_address(config, source, row % 2, line + row / 2, x);
        vshortx a, b;
        cg_pva_load_half(&b, pixels, config->signed_pixels);
        CG_PVA_UNROLL for (int group = 0; group < cg_pva_padded_width(config) / 4; group++) {
            a = b;
            if (4 * group + 1 < config->size) /* a lone tap needs no second operand */
                cg_pva_load_half(&b, pixels + 2 * (4 * group + 4), config->signed_pixels);
            vfilt4x2_hhw_given(cg_pva_promise_for(config, row, 1, group), &a, &b, &c->halfwords[row / 2][row % 2][group],
                &sums[0], &sums[1], row || group ? -1 : 0, &sums[0], &sums[1]);
        }
    }
    CG_PVA_UNROLL for (int s = 0; s < 2; s++)
        cg_pva_store_halfwords(to + 2 * s * config->output_pitch, &sums[s], config->qbits, config->signed_pixels);
}

/* The primitive. It computes whole blocks, so it reads and writes past a tile's edges. */
CG_PVA_INLINE void cg_pva_conv2d(const cg_pva_config *config, const cg_pva_vmem *vmem, const cg_pva_source *source,
    const cg_pva_tile *tile)
{
    const int rows = (tile->height + config->block_rows - 1) / config->block_rows * config->block_rows;
    const int columns = (tile->width + config->block_columns - 1) / config->block_columns * config->block_columns;
    char *const output = vmem->outputs[vmem->output];
    cg_pva_coefficients coefficients;
    cg_pva_load_coefficients(config, vmem->kernel, &coefficients);
    for (int y = 0; y < rows; y += 2) {
        for (int x = 0; x < columns; x += 32 / config->element_bytes) {
            char *const to = output + (y * config->output_pitch + x) * config->element_bytes;
            if (config->element_bytes == 1)
                cg_pva_filter_bytes(config, source, &coefficients, y / 2, x, to);
            else
                cg_pva_filter_halfwords(config, source, &coefficients, y / 2, x, to);
        }
    }
}

CG_PVA_INLINE void cg_pva_dma_out(const cg_pva_config *config, const cg_pva_vmem *vmem, const cg_pva_plane *plane,
    const cg_pva_tile *tile)
{
    for (int y = 0; y < tile->height; y++) {
        char *const row = (char *)plane->row(plane->context, tile->y + y);
        const char *const from = vmem->outputs[vmem->output] + y * config->output_pitch * config->element_bytes;
        if (row)
            cg_pva_copy_pixels(config, row + tile->x * plane->step * config->element_bytes, plane->step, from, 1, tile->width);
    }
}

CG_PVA_INLINE void cg_pva_next_tile(const cg_pva_config *config, cg_pva_vmem *vmem)
{
    vmem->start = cg_pva_wrap(config, vmem->start + config->source_tile_bytes);
    vmem->output = !vmem->output;
}

#endif
