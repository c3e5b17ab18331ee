/* Attributes, whole-number arithmetic and ranges, for all of the generated code. */
#ifndef CONVGEN_BASE_H
#define CONVGEN_BASE_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define CG_INLINE static inline __attribute__((always_inline, unused))
#define CG_NOINLINE static __attribute__((noinline, unused))
#define CG_UNROLL _Pragma("GCC unroll 16")
#define CG_ROLLED _Pragma("GCC unroll 1")
#define CG_KEEP_LOOP __asm__("") /* or GCC calls memcpy or memset, which are slower for short runs */
#define CG_LINE 64 /* bytes in a cache line */

#ifdef __cplusplus
#define restrict __restrict__
#endif

CG_INLINE int64_t cg_min(int64_t a, int64_t b) { return a < b ? a : b; }
CG_INLINE int64_t cg_max(int64_t a, int64_t b) { return a > b ? a : b; }
CG_INLINE int64_t cg_clamp(int64_t x, int64_t low, int64_t high) { return cg_min(cg_max(x, low), high); }

/* Below zero, these two give some value that is not above zero. */
CG_INLINE int64_t cg_ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
CG_INLINE int64_t cg_round_up(int64_t a, int64_t b) { return cg_ceil_div(a, b) * b; }

/* From `begin` up to, but not including, `end`. */
typedef struct {
    int64_t begin, end;
} cg_range;

CG_INLINE cg_range cg_between(int64_t begin, int64_t end)
{
    const cg_range range = {begin, end};
    return range;
}

CG_INLINE cg_range cg_first(int64_t count) { return cg_between(0, count); }
CG_INLINE int64_t cg_length(cg_range range) { return range.end - range.begin; }
CG_INLINE int cg_holds(cg_range range, int64_t index) { return index >= range.begin && index < range.end; }

/* Its length is 0 or less if they have nothing in common. */
CG_INLINE cg_range cg_common(cg_range a, cg_range b) { return cg_between(cg_max(a.begin, b.begin), cg_min(a.end, b.end)); }

/* Part `part` of `count` things cut evenly into `parts`. */
CG_INLINE cg_range cg_share(int64_t count, int64_t part, int64_t parts)
{
    if (parts == 1)
        return cg_first(count);
    const int64_t each = count / parts, spare = count % parts;
    return cg_between(part * each + part * spare / parts, (part + 1) * each + (part + 1) * spare / parts);
}

/* The same of a range, in whole tiles. */
CG_INLINE cg_range cg_share_tiles(cg_range all, int64_t tile, int64_t part, int64_t parts)
{
    const cg_range tiles = cg_share(cg_ceil_div(cg_length(all), tile), part, parts);
    return cg_between(all.begin + tiles.begin * tile, cg_min(all.begin + tiles.end * tile, all.end));
}

/* The start of the tile that holds `index`, where one starts at `origin`, which is not above it. */
CG_INLINE int64_t cg_tile_start(int64_t index, int64_t tile, int64_t origin) { return index - (index - origin) % tile; }

#endif
