/* Any CPU, through the vector extensions of GCC and Clang.
 * Every ISA header defines these same types and operations; simd/math.h builds on them.
 * min and max give their second argument if it is NaN. */
#ifndef CONVGEN_SIMD_H
#define CONVGEN_SIMD_H

typedef int32_t cg_mask __attribute__((vector_size(CG_VECTOR_BYTES)));
#define CG_SELECT(type, condition, a, b) \
    ((type)(((cg_mask)(condition) & (cg_mask)(a)) | (~(cg_mask)(condition) & (cg_mask)(b))))

CG_INLINE f32v f32_fma(f32v a, f32v b, f32v c) { return a * b + c; }
CG_INLINE f32v f32_min(f32v a, f32v b) { return CG_SELECT(f32v, a < b, a, b); }
CG_INLINE f32v f32_max(f32v a, f32v b) { return CG_SELECT(f32v, a > b, a, b); }

CG_INLINE f64v f64_fma(f64v a, f64v b, f64v c) { return a * b + c; }
CG_INLINE f64v f64_min(f64v a, f64v b) { return CG_SELECT(f64v, a < b, a, b); }
CG_INLINE f64v f64_max(f64v a, f64v b) { return CG_SELECT(f64v, a > b, a, b); }

/* The larger of two magnitudes, compared as integers: NaN is the largest of all. */
CG_INLINE f32v f32_larger(f32v a, f32v b) { return CG_SELECT(f32v, (cg_mask)a > (cg_mask)b, a, b); }

#endif
