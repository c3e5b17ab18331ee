/* 64-bit Arm. Every ISA header defines these same types and operations; simd/math.h builds on them.
 * Partial loads and stores touch only the first `count` lanes, 0 to all of them.
 * min and max give their second argument if it is NaN. */
#ifndef CONVGEN_SIMD_H
#define CONVGEN_SIMD_H

#include <arm_neon.h>

CG_INLINE f32v f32_fma(f32v a, f32v b, f32v c) { return (f32v)vfmaq_f32((float32x4_t)c, (float32x4_t)a, (float32x4_t)b); }
CG_INLINE f32v f32_min(f32v a, f32v b) { return (f32v)vminq_f32((float32x4_t)a, (float32x4_t)b); }
CG_INLINE f32v f32_max(f32v a, f32v b) { return (f32v)vmaxq_f32((float32x4_t)a, (float32x4_t)b); }
CG_INLINE f32v f32_sqrt(f32v a) { return (f32v)vsqrtq_f32((float32x4_t)a); }

CG_INLINE f64v f64_fma(f64v a, f64v b, f64v c) { return (f64v)vfmaq_f64((float64x2_t)c, (float64x2_t)a, (float64x2_t)b); }
CG_INLINE f64v f64_min(f64v a, f64v b) { return (f64v)vminq_f64((float64x2_t)a, (float64x2_t)b); }
CG_INLINE f64v f64_max(f64v a, f64v b) { return (f64v)vmaxq_f64((float64x2_t)a, (float64x2_t)b); }
CG_INLINE f64v f64_sqrt(f64v a) { return (f64v)vsqrtq_f64((float64x2_t)a); }

/* The larger of two magnitudes. NaN is the largest of all. */
CG_INLINE f32v f32_larger(f32v a, f32v b) { return f32_max(a, b); }

#endif
