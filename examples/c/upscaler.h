/* Checks and packing, for the examples that call the kernel of specs/espcn.yaml. */
#ifndef UPSCALER_H
#define UPSCALER_H

#include "espcn.h"
#include "files.h"

static void check(int status) { require(status == 0, "the kernel refused:", espcn_status_text(status)); }

static void *load_and_pack_weights(const char *path)
{
    espcn_weights *weights = (espcn_weights *)read_weights(path, sizeof *weights);
    void *packed = allocate(espcn_packed_bytes());
    check(espcn_pack(weights, packed));
    free(weights);
    return packed;
}

#endif
