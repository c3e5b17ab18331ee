/* Measures what this machine can do, for `convgen bench`.
 * Arguments: threads, and bytes to copy. Prints float32 FLOPs a second, and a copy's seconds.
 * Built with the target's instructions, contraction, and VECTOR_BYTES and REGISTERS defined. */
#define _POSIX_C_SOURCE 200809L
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

typedef float vector __attribute__((vector_size(VECTOR_BYTES)));

/* Enough independent sums to hide the latency of a multiply-add. */
enum { SUMS = REGISTERS * 3 / 4, STEPS = 1 << 20, ROUNDS = 10 };

static volatile float seed = 0.5f;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static void multiply_and_add(void)
{
    const vector zero = {0}, factor = zero + seed;
    vector sums[SUMS], total = zero;
#pragma GCC unroll 24
    for (int i = 0; i < SUMS; i++)
        sums[i] = zero + seed;
    for (int step = 0; step < STEPS; step++) {
#pragma GCC unroll 24
        for (int i = 0; i < SUMS; i++)
            sums[i] = sums[i] * factor + factor;
    }
#pragma GCC unroll 24
    for (int i = 0; i < SUMS; i++)
        total += sums[i];
    volatile vector kept = total;
    (void)kept;
}

/* The C library's copy wins at some sizes, and a plain loop at others. */
static void copy(vector *to, const vector *from, size_t count, size_t times, int by_library)
{
    for (size_t time = 0; time < times; time++) {
        if (by_library)
            memcpy(to, from, count * sizeof(vector));
        else
            for (size_t i = 0; i < count; i++) {
                to[i] = from[i];
                __asm__(""); /* or the compiler makes a memcpy of this too */
            }
        __asm__ volatile("" : : "r"(to) : "memory");
    }
}

int main(int count, char **arguments)
{
    if (count != 3)
        return 1;
    const int threads = atoi(arguments[1]);
    const size_t part = strtoull(arguments[2], NULL, 10) / (size_t)threads / sizeof(vector) + 1;
    const size_t times = (16u << 20) / (part * sizeof(vector) + 256) + 2;
    const size_t bytes = part * threads * sizeof(vector);
    vector *from = aligned_alloc(sizeof(vector), bytes), *to = aligned_alloc(sizeof(vector), bytes);
    if (!from || !to)
        return 1;
    memset(from, 1, bytes);

    double arithmetic = 1e9, copying = 1e9;
    for (int round = 0; round < ROUNDS; round++) {
        const double start = now();
#pragma omp parallel for num_threads(threads)
        for (int thread = 0; thread < threads; thread++)
            multiply_and_add();
        const double middle = now();
#pragma omp parallel for num_threads(threads)
        for (int thread = 0; thread < threads; thread++)
            copy(to + thread * part, from + thread * part, part, times, round % 2);
        const double end = now();
        arithmetic = middle - start < arithmetic ? middle - start : arithmetic;
        copying = end - middle < copying ? end - middle : copying;
    }
    printf("%g %g\n", 2.0 * threads * STEPS * SUMS * (VECTOR_BYTES / 4) / arithmetic, copying / (double)times);
    return 0;
}
