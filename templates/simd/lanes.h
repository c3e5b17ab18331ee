/* 16-byte vectors without masked loads and stores: what the NEON and portable headers share. */
#ifndef CONVGEN_SIMD_LANES_H
#define CONVGEN_SIMD_LANES_H

#define CG_VECTOR_BYTES 16
typedef float f32v __attribute__((vector_size(CG_VECTOR_BYTES)));
typedef double f64v __attribute__((vector_size(CG_VECTOR_BYTES)));

CG_INLINE f32v f32_splat(float x)
{
    const f32v v = {x, x, x, x};
    return v;
}

CG_INLINE f32v f32_load_part(const float *from, int count)
{
    const f32v v = {count > 0 ? from[0] : 0, count > 1 ? from[1] : 0, count > 2 ? from[2] : 0, count > 3 ? from[3] : 0};
    return v;
}

CG_INLINE void f32_store_part(float *to, f32v v, int count)
{
    CG_UNROLL for (int lane = 0; lane < 4; lane++) {
        if (lane < count)
            to[lane] = v[lane];
    }
}

CG_INLINE f64v f64_splat(double x)
{
    const f64v v = {x, x};
    return v;
}

CG_INLINE f64v f64_load_part(const double *from, int count)
{
    const f64v v = {count > 0 ? from[0] : 0, count > 1 ? from[1] : 0};
    return v;
}

CG_INLINE void f64_store_part(double *to, f64v v, int count)
{
    if (count > 0)
        to[0] = v[0];
    if (count > 1)
        to[1] = v[1];
}

CG_INLINE f32v f32_repeat4(const float *from) { return f32_load_part(from, 4); }

/* Loads lanes `begin` to `end`, which may lie outside the vector, and zeros the others. */
typedef unsigned f32_mask, f64_mask;
CG_INLINE f32_mask f32_lanes_from(int64_t begin, int64_t end)
{
    return ((1u << cg_clamp(end, 0, 4)) - 1) & ~((1u << cg_clamp(begin, 0, 4)) - 1);
}
CG_INLINE f64_mask f64_lanes_from(int64_t begin, int64_t end) { return f32_lanes_from(2 * begin, 2 * end); }

static inline f32v cg_load_some_words(uintptr_t from, f32_mask mask)
{
    float words[4] = {0};
    for (int word = 0; word < 4; word++) {
        if (mask >> word & 1)
            memcpy(&words[word], (const void *)(from + sizeof(float) * (unsigned)word), sizeof(float));
    }
    return f32_load_part(words, 4);
}

CG_INLINE f32v f32_load_masked(uintptr_t from, f32_mask mask)
{
    f32v v;
    if (__builtin_expect(mask != 15, 0))
        return cg_load_some_words(from, mask);
    memcpy(&v, (const void *)from, sizeof v);
    return v;
}
CG_INLINE f64v f64_load_masked(uintptr_t from, f64_mask mask) { return (f64v)f32_load_masked(from, mask); }

CG_INLINE void f32_transpose_vectors(f32v v[4])
{
    const f32v low01 = {v[0][0], v[1][0], v[0][1], v[1][1]}, high01 = {v[0][2], v[1][2], v[0][3], v[1][3]};
    const f32v low23 = {v[2][0], v[3][0], v[2][1], v[3][1]}, high23 = {v[2][2], v[3][2], v[2][3], v[3][3]};
    const f32v first = {low01[0], low01[1], low23[0], low23[1]}, second = {low01[2], low01[3], low23[2], low23[3]};
    const f32v third = {high01[0], high01[1], high23[0], high23[1]}, fourth = {high01[2], high01[3], high23[2], high23[3]};
    v[0] = first, v[1] = second, v[2] = third, v[3] = fourth;
}

#endif
