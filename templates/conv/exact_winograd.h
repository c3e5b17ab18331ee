/* The transforms of F(4, 3) along one axis, in whole numbers that wrap. Together they give 24 times
 * the result. The weights' last row is scaled by 6 and not 24, which the sums' last column makes up. */
#ifndef CONVGEN_CONV_EXACT_WINOGRAD_H
#define CONVGEN_CONV_EXACT_WINOGRAD_H

CG_INLINE void cg_transform_taps(cg_u16v to[6], const cg_u16v taps[3])
{
    const cg_u16v outer = 0 - (taps[0] + taps[2]), even = taps[0] + 4 * taps[2];
    to[0] = 6 * taps[0];
    to[1] = 4 * (outer - taps[1]);
    to[2] = 4 * (outer + taps[1]);
    to[3] = even + 2 * taps[1];
    to[4] = even - 2 * taps[1];
    to[5] = 6 * taps[2];
}

CG_INLINE void cg_transform_inputs(cg_u16v to[6], const cg_u16v x[6])
{
    const cg_u16v even = x[4] - x[2], odd = x[3] - x[1], far_even = x[4] - 4 * x[2], far_odd = x[3] - 4 * x[1];
    to[0] = 4 * (x[0] - x[2]) + even;
    to[1] = far_even + far_odd;
    to[2] = far_even - far_odd;
    to[3] = even + 2 * odd;
    to[4] = even - 2 * odd;
    to[5] = x[5] - x[3] - 4 * odd;
}

CG_INLINE void cg_transform_sums(cg_u32v to[4], const cg_u32v sums[6])
{
    const cg_u32v near_even = sums[1] + sums[2], near_odd = sums[1] - sums[2];
    const cg_u32v far_even = sums[3] + sums[4], far_odd = 2 * (sums[3] - sums[4]);
    to[0] = sums[0] + near_even + far_even;
    to[1] = near_odd + far_odd;
    to[2] = near_even + 4 * far_even;
    to[3] = near_odd + 4 * (far_odd + sums[5]);
}

/* Divides by 576. The factor is the inverse of 9, modulo 2^32. */
CG_INLINE cg_u32v cg_unscaled(cg_u32v v) { return (cg_u32v)((cg_s32v)(v * 0x38e38e39u) >> 6); }

#endif
