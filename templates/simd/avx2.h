/* AVX2 with FMA. Every ISA header defines these same types and operations; simd/math.h builds on them.
 * Partial loads and stores touch only the first `count` lanes, 0 to all of them.
 * min and max give their second argument if it is NaN. */
#ifndef CONVGEN_SIMD_H
#define CONVGEN_SIMD_H

#include <immintrin.h>

#define CG_VECTOR_BYTES 32
typedef float f32v __attribute__((vector_size(CG_VECTOR_BYTES)));
typedef double f64v __attribute__((vector_size(CG_VECTOR_BYTES)));

CG_INLINE __m256i cg_first_words(int count)
{
    return _mm256_cmpgt_epi32(_mm256_set1_epi32(count), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

CG_INLINE f32v f32_splat(float x) { return _mm256_set1_ps(x); }
CG_INLINE f32v f32_fma(f32v a, f32v b, f32v c) { return _mm256_fmadd_ps(a, b, c); }
CG_INLINE f32v f32_min(f32v a, f32v b) { return _mm256_min_ps(a, b); }
CG_INLINE f32v f32_max(f32v a, f32v b) { return _mm256_max_ps(a, b); }
CG_INLINE f32v f32_sqrt(f32v a) { return _mm256_sqrt_ps(a); }
CG_INLINE f32v f32_load_part(const float *from, int count) { return _mm256_maskload_ps(from, cg_first_words(count)); }

/* On Zen 3 a masked store takes 12 cycles, and these pieces take one each. */
CG_INLINE void f32_store_part(float *to, f32v v, int count)
{
    __m128 rest = _mm256_castps256_ps128(v);
    if (count >= 4)
        _mm_storeu_ps(to, rest), rest = _mm256_extractf128_ps(v, 1), to += 4;
    if (count == 8)
        _mm_storeu_ps(to, rest);
    if (count & 2)
        _mm_storeu_si64(to, _mm_castps_si128(rest)), rest = _mm_movehl_ps(rest, rest), to += 2;
    if (count & 1)
        _mm_store_ss(to, rest);
}

CG_INLINE f64v f64_splat(double x) { return _mm256_set1_pd(x); }
CG_INLINE f64v f64_fma(f64v a, f64v b, f64v c) { return _mm256_fmadd_pd(a, b, c); }
CG_INLINE f64v f64_min(f64v a, f64v b) { return _mm256_min_pd(a, b); }
CG_INLINE f64v f64_max(f64v a, f64v b) { return _mm256_max_pd(a, b); }
CG_INLINE f64v f64_sqrt(f64v a) { return _mm256_sqrt_pd(a); }
CG_INLINE f64v f64_load_part(const double *from, int count) { return _mm256_maskload_pd(from, cg_first_words(2 * count)); }
CG_INLINE void f64_store_part(double *to, f64v v, int count) { f32_store_part((float *)to, (f32v)v, 2 * count); }

CG_INLINE f32v f32_repeat4(const float *from)
{
    const __m128 four = _mm_loadu_ps(from);
    return _mm256_set_m128(four, four);
}

/* A vector whose halves lie apart in memory. */
CG_INLINE __m256i cg_load_halves(const char *lower, const char *upper) { return _mm256_loadu2_m128i((const __m128i_u *)upper, (const __m128i_u *)lower); }
CG_INLINE void cg_store_halves(char *lower, char *upper, __m256i v) { _mm256_storeu2_m128i((__m128i_u *)upper, (__m128i_u *)lower, v); }

/* Loads lanes `begin` to `end`, which may lie outside the vector, and zeros the others. */
typedef __m256i f32_mask, f64_mask;
CG_INLINE f32_mask f32_lanes_from(int64_t begin, int64_t end)
{
    return _mm256_andnot_si256(cg_first_words((int)cg_clamp(begin, 0, 8)), cg_first_words((int)cg_clamp(end, 0, 8)));
}
CG_INLINE f64_mask f64_lanes_from(int64_t begin, int64_t end) { return f32_lanes_from(2 * begin, 2 * end); }
CG_INLINE f32v f32_load_masked(uintptr_t from, f32_mask mask) { return _mm256_maskload_ps((const float *)from, mask); }
CG_INLINE f64v f64_load_masked(uintptr_t from, f64_mask mask) { return _mm256_maskload_pd((const double *)from, mask); }

/* The larger of two magnitudes, compared as integers: NaN is the largest of all. */
CG_INLINE f32v f32_larger(f32v a, f32v b) { return (f32v)_mm256_max_epi32((__m256i)a, (__m256i)b); }

CG_INLINE void f32_transpose_vectors(f32v v[8])
{
    f32v pairs[8], quads[8];
    CG_UNROLL for (int i = 0; i < 8; i += 2) {
        pairs[i] = _mm256_unpacklo_ps(v[i], v[i + 1]);
        pairs[i + 1] = _mm256_unpackhi_ps(v[i], v[i + 1]);
    }
    CG_UNROLL for (int i = 0; i < 8; i += 4) {
        quads[i] = _mm256_shuffle_ps(pairs[i], pairs[i + 2], 0x44);
        quads[i + 1] = _mm256_shuffle_ps(pairs[i], pairs[i + 2], 0xee);
        quads[i + 2] = _mm256_shuffle_ps(pairs[i + 1], pairs[i + 3], 0x44);
        quads[i + 3] = _mm256_shuffle_ps(pairs[i + 1], pairs[i + 3], 0xee);
    }
    CG_UNROLL for (int i = 0; i < 4; i++) {
        v[i] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x20);
        v[i + 4] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x31);
    }
}

#endif
