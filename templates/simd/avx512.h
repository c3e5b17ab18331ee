/* AVX-512. Every ISA header defines these same types and operations; simd/math.h builds on them.
 * Partial loads and stores touch only the first `count` lanes, 0 to all of them.
 * min and max give their second argument if it is NaN. */
#ifndef CONVGEN_SIMD_H
#define CONVGEN_SIMD_H

#include <immintrin.h>

#define CG_VECTOR_BYTES 64
typedef float f32v __attribute__((vector_size(CG_VECTOR_BYTES)));
typedef double f64v __attribute__((vector_size(CG_VECTOR_BYTES)));

CG_INLINE __mmask16 cg_first_lanes(int count) { return (__mmask16)((1u << count) - 1); }

CG_INLINE f32v f32_splat(float x) { return _mm512_set1_ps(x); }
CG_INLINE f32v f32_fma(f32v a, f32v b, f32v c) { return _mm512_fmadd_ps(a, b, c); }
/* The masked forms, because g++ warns of an undefined operand in the plain ones. */
CG_INLINE f32v f32_min(f32v a, f32v b) { return _mm512_maskz_min_ps(0xffff, a, b); }
CG_INLINE f32v f32_max(f32v a, f32v b) { return _mm512_maskz_max_ps(0xffff, a, b); }
CG_INLINE f32v f32_sqrt(f32v a) { return _mm512_maskz_sqrt_ps(0xffff, a); }
CG_INLINE f32v f32_load_part(const float *from, int count) { return _mm512_maskz_loadu_ps(cg_first_lanes(count), from); }
CG_INLINE void f32_store_part(float *to, f32v v, int count) { _mm512_mask_storeu_ps(to, cg_first_lanes(count), v); }

CG_INLINE f64v f64_splat(double x) { return _mm512_set1_pd(x); }
CG_INLINE f64v f64_fma(f64v a, f64v b, f64v c) { return _mm512_fmadd_pd(a, b, c); }
CG_INLINE f64v f64_min(f64v a, f64v b) { return _mm512_maskz_min_pd(0xff, a, b); }
CG_INLINE f64v f64_max(f64v a, f64v b) { return _mm512_maskz_max_pd(0xff, a, b); }
CG_INLINE f64v f64_sqrt(f64v a) { return _mm512_maskz_sqrt_pd(0xff, a); }
CG_INLINE f64v f64_load_part(const double *from, int count) { return _mm512_maskz_loadu_pd((__mmask8)cg_first_lanes(count), from); }
CG_INLINE void f64_store_part(double *to, f64v v, int count) { _mm512_mask_storeu_pd(to, (__mmask8)cg_first_lanes(count), v); }

CG_INLINE f32v f32_repeat4(const float *from) { return _mm512_maskz_broadcast_f32x4(0xffff, _mm_loadu_ps(from)); }

/* Loads lanes `begin` to `end`, which may lie outside the vector, and zeros the others. */
typedef __mmask16 f32_mask;
typedef __mmask8 f64_mask;
CG_INLINE f32_mask f32_lanes_from(int64_t begin, int64_t end)
{
    return (f32_mask)(cg_first_lanes((int)cg_clamp(end, 0, 16)) & ~cg_first_lanes((int)cg_clamp(begin, 0, 16)));
}
CG_INLINE f64_mask f64_lanes_from(int64_t begin, int64_t end) { return (f64_mask)f32_lanes_from(begin, end); }
CG_INLINE f32v f32_load_masked(uintptr_t from, f32_mask mask) { return _mm512_maskz_loadu_ps(mask, (const float *)from); }
CG_INLINE f64v f64_load_masked(uintptr_t from, f64_mask mask) { return _mm512_maskz_loadu_pd(mask, (const double *)from); }

/* The larger of two magnitudes, compared as integers: NaN is the largest of all. */
CG_INLINE f32v f32_larger(f32v a, f32v b) { return (f32v)_mm512_maskz_max_epi32(0xffff, (__m512i)a, (__m512i)b); }

CG_INLINE void f32_transpose_vectors(f32v v[16])
{
    f32v t[16];
    CG_UNROLL for (int i = 0; i < 16; i += 2) {
        t[i] = _mm512_maskz_unpacklo_ps(0xffff, v[i], v[i + 1]);
        t[i + 1] = _mm512_maskz_unpackhi_ps(0xffff, v[i], v[i + 1]);
    }
    CG_UNROLL for (int i = 0; i < 16; i += 4) {
        v[i] = _mm512_maskz_shuffle_ps(0xffff, t[i], t[i + 2], 0x44);
        v[i + 1] = _mm512_maskz_shuffle_ps(0xffff, t[i], t[i + 2], 0xee);
        v[i + 2] = _mm512_maskz_shuffle_ps(0xffff, t[i + 1], t[i + 3], 0x44);
        v[i + 3] = _mm512_maskz_shuffle_ps(0xffff, t[i + 1], t[i + 3], 0xee);
    }
    CG_UNROLL for (int i = 0; i < 8; i++) {
        const int at = i + (i & 4);
        t[at] = _mm512_maskz_shuffle_f32x4(0xffff, v[at], v[at + 4], 0x88);
        t[at + 4] = _mm512_maskz_shuffle_f32x4(0xffff, v[at], v[at + 4], 0xdd);
    }
    CG_UNROLL for (int i = 0; i < 8; i++) {
        v[i] = _mm512_maskz_shuffle_f32x4(0xffff, t[i], t[i + 8], 0x88);
        v[i + 8] = _mm512_maskz_shuffle_f32x4(0xffff, t[i], t[i + 8], 0xdd);
    }
}

#endif
