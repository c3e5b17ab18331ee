/* Integer instructions for any CPU. cg_pack_TYPE narrows the signed lanes of `a`, then those of
 * `b`, to TYPE with saturation. */
#ifndef CONVGEN_ARITHMETIC_PORTABLE_H
#define CONVGEN_ARITHMETIC_PORTABLE_H

#define CG_DEFINE_PACK(name, wide, narrow, low, high)                  \
    CG_INLINE cg_u32v cg_pack_##name(cg_u32v a, cg_u32v b)             \
    {                                                                  \
        enum { LANES = 2 * CG_VECTOR_BYTES / sizeof(wide) };           \
        wide from[LANES];                                              \
        narrow to[LANES];                                              \
        cg_store_vector(from, a);                                      \
        cg_store_vector(from + LANES / 2, b);                          \
        for (int i = 0; i < LANES; i++) {                              \
            const wide raised = from[i] < (low) ? (low) : from[i];     \
            to[i] = (narrow)(raised > (high) ? (high) : raised);       \
        }                                                              \
        return cg_load_vector(to);                                     \
    }

CG_DEFINE_PACK(int16, int32_t, int16_t, INT16_MIN, INT16_MAX)
CG_DEFINE_PACK(uint16, int32_t, uint16_t, 0, UINT16_MAX)
CG_DEFINE_PACK(int8, int16_t, int8_t, INT8_MIN, INT8_MAX)
CG_DEFINE_PACK(uint8, int16_t, uint8_t, 0, UINT8_MAX)

CG_INLINE cg_u32v cg_mac_pair_s16(cg_u32v sums, cg_u32v a, cg_u32v b)
{
    const cg_s32v low = ((cg_s32v)(a << 16) >> 16) * ((cg_s32v)(b << 16) >> 16), high = ((cg_s32v)a >> 16) * ((cg_s32v)b >> 16);
    return sums + (cg_u32v)low + (cg_u32v)high;
}

/* Half a vector, extended to lanes of twice the width. */
#define CG_DEFINE_LOAD_WIDENED(name, wide)                                         \
    CG_INLINE cg_u32v cg_load_widened_##name(const void *from)                     \
    {                                                                              \
        name##_t half __attribute__((vector_size(CG_VECTOR_BYTES / 2)));           \
        memcpy(&half, from, sizeof half);                                          \
        return (cg_u32v)__builtin_convertvector(half, wide);                       \
    }

CG_DEFINE_LOAD_WIDENED(uint8, cg_u16v)
CG_DEFINE_LOAD_WIDENED(int8, cg_s16v)
CG_DEFINE_LOAD_WIDENED(uint16, cg_u32v)
CG_DEFINE_LOAD_WIDENED(int16, cg_s32v)

/* The upper halves of 16-bit lanes' products. */
CG_INLINE cg_u32v cg_multiply_high_u16(cg_u32v a, uint16_t b) { return (a & 0xffff) * b >> 16 | ((a >> 16) * b & 0xffff0000); }

#endif
