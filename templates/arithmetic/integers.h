/* Integer vectors, and the arithmetic that needs no instruction of a particular ISA.
 * Integer sums and operands travel as cg_u32v, whatever their lanes are. Sums wrap. */
#ifndef CONVGEN_ARITHMETIC_INTEGERS_H
#define CONVGEN_ARITHMETIC_INTEGERS_H

typedef uint8_t cg_u8v __attribute__((vector_size(CG_VECTOR_BYTES)));
typedef uint16_t cg_u16v __attribute__((vector_size(CG_VECTOR_BYTES)));
typedef uint32_t cg_u32v __attribute__((vector_size(CG_VECTOR_BYTES)));
typedef uint64_t cg_u64v __attribute__((vector_size(CG_VECTOR_BYTES)));
typedef int16_t cg_s16v __attribute__((vector_size(CG_VECTOR_BYTES)));
typedef int32_t cg_s32v __attribute__((vector_size(CG_VECTOR_BYTES)));
typedef int64_t cg_s64v __attribute__((vector_size(CG_VECTOR_BYTES)));
typedef int32_t cg_s32_half __attribute__((vector_size(CG_VECTOR_BYTES / 2)));

#define CG_PICK(type, a, b, ...) ((cg_u32v)__builtin_shufflevector((type)(a), (type)(b), __VA_ARGS__))

CG_INLINE cg_u32v cg_load_vector(const void *from)
{
    cg_u32v v;
    memcpy(&v, from, sizeof v);
    return v;
}

CG_INLINE void cg_store_vector(void *to, cg_u32v v) { memcpy(to, &v, sizeof v); }

CG_INLINE cg_u32v cg_splat_word(uint32_t word)
{
    const cg_u32v zero = {0};
    return zero + word;
}

CG_INLINE cg_u64v cg_splat_long(uint64_t word)
{
    const cg_u64v zero = {0};
    return zero + word;
}

CG_INLINE cg_u32v cg_repeat_word(const void *from)
{
    uint32_t word;
    memcpy(&word, from, sizeof word);
    return cg_splat_word(word);
}

CG_INLINE cg_u64v cg_repeat_long(const void *from)
{
    uint64_t word;
    memcpy(&word, from, sizeof word);
    return cg_splat_long(word);
}

/* Two words, four, or a vector of them, over and over. */
CG_INLINE cg_u32v cg_repeat_words(const void *from, const int count)
{
    float four[4];
    if (count != 4)
        return count == 2 ? (cg_u32v)cg_repeat_long(from) : cg_load_vector(from);
    memcpy(four, from, sizeof four);
    return (cg_u32v)f32_repeat4(four);
}

CG_INLINE cg_u32v cg_mac_s16(cg_u32v sums, cg_u32v a, cg_u32v b) { return (cg_u32v)((cg_u16v)sums + (cg_u16v)a * (cg_u16v)b); }
CG_INLINE cg_u32v cg_mac_s32(cg_u32v sums, cg_u32v a, cg_u32v b) { return sums + a * b; }
CG_INLINE cg_u64v cg_mac_s64(cg_u64v sums, cg_u64v a, cg_u64v b) { return sums + a * b; }

/* Marks the end of a sum. Else GCC keeps some of a large tile's in memory all through its loop. */
CG_INLINE cg_u32v cg_settled(cg_u32v sums)
{
#if CG_VECTOR_BYTES > 16
    __asm__ volatile("" : "+v"(sums));
#endif
    return sums;
}

CG_INLINE cg_u32v cg_at_least_zero_s16(cg_u32v v) { return v & ~(cg_u32v)((cg_s16v)v >> 15); }

/* floor(x / 2^bits) of whole numbers. Moved to the middle of its step, x rounds to that with no tie. */
CG_INLINE f64v cg_shift_doubles(f64v x, int bits)
{
    const double factor = 1 / (double)((int64_t)1 << bits);
    const f64v rounder = f64_splat(0x1.8p52);
    return (f64_fma(x, f64_splat(factor), f64_splat((factor - 1) / 2)) + rounder) - rounder;
}

CG_INLINE f64v cg_load_as_doubles(const void *from)
{
    cg_s32_half half;
    memcpy(&half, from, sizeof half);
    return __builtin_convertvector(half, f64v);
}

CG_INLINE cg_u32v cg_join_halves(cg_s32_half a, cg_s32_half b)
{
#if CG_VECTOR_BYTES == 16
    return (cg_u32v)__builtin_shufflevector(a, b, 0, 1, 2, 3);
#elif CG_VECTOR_BYTES == 32
    return (cg_u32v)__builtin_shufflevector(a, b, 0, 1, 2, 3, 4, 5, 6, 7);
#else
    return (cg_u32v)__builtin_shufflevector(a, b, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
#endif
}

/* floor(x / 2^qbits) of two vectors as one of 32-bit lanes, held to a range that covers 16 bits. */
CG_INLINE cg_u32v cg_floor_doubles(f64v a, f64v b, int qbits)
{
    const f64v factor = f64_splat(1 / (double)((int64_t)1 << qbits));
    const f64v lift = f64_splat(32768), low = f64_splat(0), high = f64_splat(131072);
    const cg_s32_half first = __builtin_convertvector(f64_min(f64_max(f64_fma(a, factor, lift), low), high), cg_s32_half);
    const cg_s32_half second = __builtin_convertvector(f64_min(f64_max(f64_fma(b, factor, lift), low), high), cg_s32_half);
    return cg_join_halves(first, second) - 32768;
}

CG_INLINE cg_s32_half cg_saturate_longs(cg_s64v v)
{
    const cg_s64v beyond = (cg_s64v)(((cg_u64v)v + 0x80000000u) >> 32 != 0), end = (v >> 63) ^ INT32_MAX;
    return __builtin_convertvector((v & ~beyond) | (end & beyond), cg_s32_half);
}

/* The same of 64-bit integers. */
CG_INLINE cg_u32v cg_floor_longs(cg_u64v a, cg_u64v b, int qbits)
{
    return cg_join_halves(cg_saturate_longs((cg_s64v)a >> qbits), cg_saturate_longs((cg_s64v)b >> qbits));
}

#endif
