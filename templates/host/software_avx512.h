/* Stands in for <immintrin.h> where the CPU lacks AVX-512. It has the instructions that the
 * templates use, lane by lane, and gives the hardware's bits, except for which NaN a NaN is.
 * Like the hardware, it does not touch the memory of a lane that is masked off. */
#ifndef CONVGEN_SOFTWARE_AVX512_H
#define CONVGEN_SOFTWARE_AVX512_H

#include <stdint.h>

typedef float __m512 __attribute__((vector_size(64), may_alias));
typedef double __m512d __attribute__((vector_size(64), may_alias));
typedef long long __m512i __attribute__((vector_size(64), may_alias));
typedef long long __m256i __attribute__((vector_size(32), may_alias));
typedef float __m128 __attribute__((vector_size(16), may_alias));
typedef long long __m128i __attribute__((vector_size(16), may_alias));
typedef long long __m128i_u __attribute__((vector_size(16), may_alias, aligned(1)));
typedef uint8_t __mmask8;
typedef uint16_t __mmask16;
typedef uint32_t __mmask32;

typedef float soft_loose_f32 __attribute__((may_alias, aligned(1)));
typedef double soft_loose_f64 __attribute__((may_alias, aligned(1)));

typedef union {
    __m512 ps;
    __m512d pd;
    __m512i si;
    __m256i low_half;
    __m128i low_quarter;
    float f32[16];
    double f64[8];
    int8_t s8[64];
    uint8_t u8[64];
    int16_t s16[32];
    uint16_t u16[32];
    int32_t s32[16];
    uint32_t u32[16];
    int64_t s64[8];
} soft_zmm;

/* The kernel is compiled with less, but it spends its time here, in loops that -O2 vectorises. */
#ifndef __clang__
#pragma GCC push_options
#pragma GCC optimize("O2")
#endif

/* Out of line, or a kernel takes many times as long to compile. */
#define SOFT_FUNCTION static __attribute__((noinline, unused))

/* A function's body, which returns the vector whose lane `i` is `value`. */
#define SOFT_EACH_LANE(type, lanes, value)                                 \
    soft_zmm result;                                                       \
    for (int i = 0; i < (int)(64 / sizeof *result.lanes); i++)           \
        result.lanes[i] = (value);                                       \
    return result.type

#define SOFT_MASKED_LANES(type, lanes, value) SOFT_EACH_LANE(type, lanes, mask >> i & 1 ? (value) : 0)

static inline int32_t soft_saturate(int32_t x, int32_t low, int32_t high) { return x < low ? low : x > high ? high : x; }

/* ---- Memory ---- */

SOFT_FUNCTION __m128 _mm_loadu_ps(const float *from) { return (__m128)*(const __m128i_u *)from; }
SOFT_FUNCTION __m128i _mm_loadu_si128(const __m128i_u *from) { return *from; }
SOFT_FUNCTION __m512 _mm512_maskz_loadu_ps(__mmask16 mask, const void *from) { SOFT_MASKED_LANES(ps, f32, *(const soft_loose_f32 *)((uintptr_t)from + 4 * i)); }
SOFT_FUNCTION __m512d _mm512_maskz_loadu_pd(__mmask8 mask, const void *from) { SOFT_MASKED_LANES(pd, f64, *(const soft_loose_f64 *)((uintptr_t)from + 8 * i)); }

SOFT_FUNCTION void _mm512_mask_storeu_ps(void *to, __mmask16 mask, __m512 a)
{
    for (int i = 0; i < 16; i++) {
        if (mask >> i & 1)
            ((soft_loose_f32 *)to)[i] = a[i];
    }
}

SOFT_FUNCTION void _mm512_mask_storeu_pd(void *to, __mmask8 mask, __m512d a)
{
    for (int i = 0; i < 8; i++) {
        if (mask >> i & 1)
            ((soft_loose_f64 *)to)[i] = a[i];
    }
}

SOFT_FUNCTION __m128i _mm_maskz_loadu_epi8(__mmask16 mask, const void *from)
{
    __m128i result = {0};
    for (int i = 0; i < 16; i++) {
        if (mask >> i & 1)
            ((uint8_t *)&result)[i] = ((const uint8_t *)from)[i];
    }
    return result;
}

SOFT_FUNCTION void _mm_mask_storeu_epi8(void *to, __mmask16 mask, __m128i a)
{
    for (int i = 0; i < 16; i++) {
        if (mask >> i & 1)
            ((uint8_t *)to)[i] = ((const uint8_t *)&a)[i];
    }
}

SOFT_FUNCTION void _mm_stream_si128(__m128i *to, __m128i a)
{
    if ((uintptr_t)to % 16)
        __builtin_trap(); /* as the hardware faults */
    *to = a;
}

SOFT_FUNCTION void _mm_sfence(void) { __atomic_thread_fence(__ATOMIC_SEQ_CST); }

/* The rest touch no memory, and would only be slowed by the sanitizers. */
#undef SOFT_FUNCTION
#define SOFT_FUNCTION static __attribute__((noinline, unused, no_sanitize("address", "undefined")))

/* ---- Floats ---- */

SOFT_FUNCTION __m512 _mm512_set1_ps(float x) { SOFT_EACH_LANE(ps, f32, x); }
SOFT_FUNCTION __m512 _mm512_fmadd_ps(__m512 a, __m512 b, __m512 c) { SOFT_EACH_LANE(ps, f32, __builtin_fmaf(a[i], b[i], c[i])); }
SOFT_FUNCTION __m512 _mm512_maskz_min_ps(__mmask16 mask, __m512 a, __m512 b) { SOFT_MASKED_LANES(ps, f32, a[i] < b[i] ? a[i] : b[i]); }
SOFT_FUNCTION __m512 _mm512_maskz_max_ps(__mmask16 mask, __m512 a, __m512 b) { SOFT_MASKED_LANES(ps, f32, a[i] > b[i] ? a[i] : b[i]); }
SOFT_FUNCTION __m512 _mm512_maskz_sqrt_ps(__mmask16 mask, __m512 a) { SOFT_MASKED_LANES(ps, f32, __builtin_sqrtf(a[i])); }

SOFT_FUNCTION __m512d _mm512_set1_pd(double x) { SOFT_EACH_LANE(pd, f64, x); }
SOFT_FUNCTION __m512d _mm512_fmadd_pd(__m512d a, __m512d b, __m512d c) { SOFT_EACH_LANE(pd, f64, __builtin_fma(a[i], b[i], c[i])); }
SOFT_FUNCTION __m512d _mm512_maskz_min_pd(__mmask8 mask, __m512d a, __m512d b) { SOFT_MASKED_LANES(pd, f64, a[i] < b[i] ? a[i] : b[i]); }
SOFT_FUNCTION __m512d _mm512_maskz_max_pd(__mmask8 mask, __m512d a, __m512d b) { SOFT_MASKED_LANES(pd, f64, a[i] > b[i] ? a[i] : b[i]); }
SOFT_FUNCTION __m512d _mm512_maskz_sqrt_pd(__mmask8 mask, __m512d a) { SOFT_MASKED_LANES(pd, f64, __builtin_sqrt(a[i])); }

/* ---- Shuffles. `picks` holds four indices of two bits. ---- */

#define SOFT_PICKED(index) (picks >> 2 * (index) & 3)

SOFT_FUNCTION __m512 _mm512_maskz_broadcast_f32x4(__mmask16 mask, __m128 four) { SOFT_MASKED_LANES(ps, f32, four[i % 4]); }
SOFT_FUNCTION __m512 _mm512_mask_broadcast_f32x4(__m512 a, __mmask16 mask, __m128 four) { SOFT_EACH_LANE(ps, f32, mask >> i & 1 ? four[i % 4] : a[i]); }
SOFT_FUNCTION __m512 _mm512_maskz_unpacklo_ps(__mmask16 mask, __m512 a, __m512 b) { SOFT_MASKED_LANES(ps, f32, (i % 2 ? b : a)[i / 4 * 4 + i % 4 / 2]); }
SOFT_FUNCTION __m512 _mm512_maskz_unpackhi_ps(__mmask16 mask, __m512 a, __m512 b) { SOFT_MASKED_LANES(ps, f32, (i % 2 ? b : a)[i / 4 * 4 + i % 4 / 2 + 2]); }
SOFT_FUNCTION __m512 _mm512_maskz_shuffle_ps(__mmask16 mask, __m512 a, __m512 b, int picks) { SOFT_MASKED_LANES(ps, f32, (i % 4 < 2 ? a : b)[i / 4 * 4 + SOFT_PICKED(i % 4)]); }
SOFT_FUNCTION __m512 _mm512_maskz_shuffle_f32x4(__mmask16 mask, __m512 a, __m512 b, int picks) { SOFT_MASKED_LANES(ps, f32, (i < 8 ? a : b)[SOFT_PICKED(i / 4) * 4 + i % 4]); }

/* ---- Integers ---- */

/* The function's operands, as x and y. */
#define SOFT_OPERANDS const soft_zmm x = {.si = a}, y = {.si = b}

/* Each 16 bytes of the result are `half` lanes of x, then as many of y. */
#define SOFT_PACK(to, from, half, low, high) \
    SOFT_OPERANDS;                           \
    SOFT_EACH_LANE(si, to, soft_saturate((i / half % 2 ? y.from : x.from)[i / (2 * half) * half + i % half], low, high))

SOFT_FUNCTION __m512i _mm512_packs_epi32(__m512i a, __m512i b) { SOFT_PACK(s16, s32, 4, INT16_MIN, INT16_MAX); }
SOFT_FUNCTION __m512i _mm512_packus_epi32(__m512i a, __m512i b) { SOFT_PACK(u16, s32, 4, 0, UINT16_MAX); }
SOFT_FUNCTION __m512i _mm512_packs_epi16(__m512i a, __m512i b) { SOFT_PACK(s8, s16, 8, INT8_MIN, INT8_MAX); }
SOFT_FUNCTION __m512i _mm512_packus_epi16(__m512i a, __m512i b) { SOFT_PACK(u8, s16, 8, 0, UINT8_MAX); }

SOFT_FUNCTION __m512i _mm512_shuffle_epi8(__m512i a, __m512i b)
{
    SOFT_OPERANDS;
    SOFT_EACH_LANE(si, u8, y.s8[i] < 0 ? 0 : x.u8[i / 16 * 16 + y.u8[i] % 16]);
}

SOFT_FUNCTION __m512i _mm512_maskz_permutexvar_epi32(__mmask16 mask, __m512i a, __m512i b)
{
    SOFT_OPERANDS;
    SOFT_MASKED_LANES(si, u32, y.u32[x.u32[i] % 16]);
}

SOFT_FUNCTION __m512i _mm512_permutex2var_epi8(__m512i a, __m512i picks, __m512i b)
{
    SOFT_OPERANDS, index = {.si = picks};
    SOFT_EACH_LANE(si, u8, (index.u8[i] & 64 ? y.u8 : x.u8)[index.u8[i] % 64]);
}

#define SOFT_NARROW(type, lanes)                                  \
    const soft_zmm x = {.si = a};                                 \
    soft_zmm result;                                              \
    for (int i = 0; i < 16; i++)                                  \
        result.lanes[i] = mask >> i & 1 ? x.u32[i] & 0xffff : 0;  \
    return result.type

SOFT_FUNCTION __m128i _mm512_maskz_cvtepi32_epi8(__mmask16 mask, __m512i a) { SOFT_NARROW(low_quarter, u8); }
SOFT_FUNCTION __m256i _mm512_maskz_cvtepi32_epi16(__mmask16 mask, __m512i a) { SOFT_NARROW(low_half, u16); }

#define SOFT_WIDEN(to, from)              \
    const soft_zmm x = {.low_half = a};   \
    SOFT_MASKED_LANES(si, to, x.from[i])

SOFT_FUNCTION __m512i _mm512_maskz_cvtepu8_epi16(__mmask32 mask, __m256i a) { SOFT_WIDEN(s16, u8); }
SOFT_FUNCTION __m512i _mm512_maskz_cvtepi8_epi16(__mmask32 mask, __m256i a) { SOFT_WIDEN(s16, s8); }
SOFT_FUNCTION __m512i _mm512_maskz_cvtepu16_epi32(__mmask16 mask, __m256i a) { SOFT_WIDEN(s32, u16); }
SOFT_FUNCTION __m512i _mm512_maskz_cvtepi16_epi32(__mmask16 mask, __m256i a) { SOFT_WIDEN(s32, s16); }

SOFT_FUNCTION __m512i _mm512_maskz_max_epi32(__mmask16 mask, __m512i a, __m512i b)
{
    SOFT_OPERANDS;
    SOFT_MASKED_LANES(si, s32, x.s32[i] > y.s32[i] ? x.s32[i] : y.s32[i]);
}

SOFT_FUNCTION __m512i _mm512_maskz_mul_epi32(__mmask8 mask, __m512i a, __m512i b)
{
    SOFT_OPERANDS;
    SOFT_MASKED_LANES(si, s64, (int64_t)x.s32[2 * i] * y.s32[2 * i]);
}

SOFT_FUNCTION __m512i _mm512_mulhi_epu16(__m512i a, __m512i b)
{
    SOFT_OPERANDS;
    SOFT_EACH_LANE(si, u16, (uint16_t)((uint32_t)x.u16[i] * y.u16[i] >> 16));
}

#define SOFT_BYTES_PRODUCT(index) (x.u8[index] * y.s8[index])
#define SOFT_BYTE_PAIR(index) (SOFT_BYTES_PRODUCT(2 * (index)) + SOFT_BYTES_PRODUCT(2 * (index) + 1))
#define SOFT_SHORTS_PRODUCT(index) (uint32_t)(x.s16[index] * y.s16[index])
#define SOFT_SHORT_PAIR(index) (SOFT_SHORTS_PRODUCT(2 * (index)) + SOFT_SHORTS_PRODUCT(2 * (index) + 1))

SOFT_FUNCTION __m512i _mm512_maddubs_epi16(__m512i a, __m512i b)
{
    SOFT_OPERANDS;
    SOFT_EACH_LANE(si, s16, soft_saturate(SOFT_BYTE_PAIR(i), INT16_MIN, INT16_MAX));
}

SOFT_FUNCTION __m512i _mm512_madd_epi16(__m512i a, __m512i b)
{
    SOFT_OPERANDS;
    SOFT_EACH_LANE(si, u32, SOFT_SHORT_PAIR(i));
}

SOFT_FUNCTION __m512i _mm512_dpwssd_epi32(__m512i sums, __m512i a, __m512i b)
{
    SOFT_OPERANDS, start = {.si = sums};
    SOFT_EACH_LANE(si, u32, start.u32[i] + SOFT_SHORT_PAIR(i));
}

SOFT_FUNCTION __m512i _mm512_dpbusd_epi32(__m512i sums, __m512i a, __m512i b)
{
    SOFT_OPERANDS, start = {.si = sums};
    SOFT_EACH_LANE(si, u32, start.u32[i] + (uint32_t)(SOFT_BYTE_PAIR(2 * i) + SOFT_BYTE_PAIR(2 * i + 1)));
}

#ifndef __clang__
#pragma GCC pop_options
#endif

#endif
