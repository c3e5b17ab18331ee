/* Prints a digest of what each instruction in calls.h makes of random and extreme operands. */
#include <immintrin.h>
#include <stdint.h>
#include <stdio.h>

static _Alignas(64) uint32_t pool[4][16]; /* three operands, then the memory or the result */
static uint64_t state = 1;

static uint32_t draw(void)
{
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(state >> 32);
}

static __attribute__((noinline)) void fill(void)
{
    static const uint32_t extremes[] = {0, 0x80000000, 1, 0xffffffff, 0x7f800000, 0xff800000, 0x7ff00000,
        0x7fc00000, 0x80008000, 0x7fff7fff, 0x80808080, 0x7f7f7f7f};
    for (int i = 0; i < 64; i++) {
        const uint32_t extreme = extremes[draw() % (sizeof extremes / sizeof *extremes)];
        const uint32_t near_one = (draw() & 0x80ffffff) | 0x3f000000, small = draw() % 140000 - 70000;
        const uint32_t kinds[] = {draw(), extreme, near_one, small};
        pool[i / 16][i % 16] = kinds[draw() % 4];
    }
}

static __attribute__((noinline)) uint64_t mix(uint64_t digest)
{
    for (int i = 0; i < 16; i++)
        digest = (digest ^ digest >> 29 ^ pool[3][i]) * 1099511628211u;
    return digest;
}

/* Which NaN comes out depends on the order that the compiler gives the operands. */
#define SAME_NANS(type)                                               \
    for (type *x = (type *)pool[3]; x < (type *)(pool + 4); x++)      \
        *x = *x == *x ? *x : 12345;

#define TRY(name, ...)                                                \
    {                                                                 \
        uint64_t digest = 0;                                          \
        for (int turn = 0; turn < 5000; turn++) {                     \
            fill();                                                   \
            __VA_ARGS__                                               \
            digest = mix(digest);                                     \
        }                                                             \
        printf("%s %llx\n", name, (unsigned long long)digest);        \
    }

int main(void)
{
#include "calls.h"
    return 0;
}
