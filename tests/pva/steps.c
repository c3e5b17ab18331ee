/* The PVA's headers as a C user calls them, for test_pva_from_c.py. */
long filter_instructions;
#define CG_PVA_ON_FILTER() (filter_instructions++)
#include "convgen-pva-conv2d.h"

void bbh(const void *operands, const void *accumulators, int pred, void *results)
{
    dvcharx in[3];
    dvshortx acc[2], dst[2];
    memcpy(in, operands, sizeof in);
    memcpy(acc, accumulators, sizeof acc);
    vfilt4x2x2_bbh(&in[0], &in[1], &in[2], &acc[0], &acc[1], pred, &dst[0], &dst[1]);
    memcpy(results, dst, sizeof dst);
}

void hhw(const void *operands, const void *accumulators, int pred, void *results)
{
    dvshortx in[2];
    dvintx acc[2], dst[2];
    memcpy(in, operands, sizeof in);
    memcpy(acc, accumulators, sizeof acc);
    vfilt4x2_hhw(&in[0].half[0], &in[0].half[1], &in[1], &acc[0], &acc[1], pred, &dst[0], &dst[1]);
    memcpy(results, dst, sizeof dst);
}

enum { SIDE = 6 };
static const cg_pva_config config = {3, 1, 0, 0, 4, 1, 0, 6, 64, SIDE + 2, 64, 5 * (SIDE + 2), 128};

static void *row_of(const void *image, int64_t y) { return (uint8_t *)(uintptr_t)image + y * SIDE; }

/* An image of one tile. */
void filter_by_hand(const uint8_t *kernel, const uint8_t *image, uint8_t *result, uint8_t *reformatted)
{
    static char even[128 + CG_PVA_LOAD_BYTES], odd[128 + CG_PVA_LOAD_BYTES], outputs[2][6 * 64];
    const cg_pva_vmem vmem = {{even, odd}, {outputs[0], outputs[1]}, (char *)reformatted, 100, 0};
    const cg_pva_plane input = {row_of, image, SIDE, SIDE, 1}, output = {row_of, result, SIDE, SIDE, 1};
    const cg_pva_tile tile = {0, 0, SIDE, SIDE};
    cg_pva_reformat_kernel(&config, kernel, vmem.kernel);
    cg_pva_dma_in(&config, &vmem, &input, &tile);
    cg_pva_copy_padding(&config, &vmem, SIDE, &tile);
    const cg_pva_source source = cg_pva_start_address(&config, &vmem);
    cg_pva_conv2d(&config, &vmem, &source, &tile);
    cg_pva_dma_out(&config, &vmem, &output, &tile);
}
