/* Roots of unity, for tables that are too long to list. */
#ifndef CONVGEN_FFT_ROOTS_H
#define CONVGEN_FFT_ROOTS_H

typedef struct {
    double re, im;
} cg_complex;

/* exp(2 pi i part / whole), from the series around the nearest quarter of a turn. `part` is not negative. */
static inline cg_complex cg_root_of_unity(int64_t part, int64_t whole)
{
    const int64_t quarters = (8 * part + whole) / (2 * whole);
    const double angle = 0x1.921fb54442d18p0 * (double)(4 * part - quarters * whole) / (double)whole, square = angle * angle;
    double cosine = 1, sine = 1;
    CG_UNROLL for (int n = 18; n > 2; n -= 2)
        cosine = 1 - cosine * square * (1.0 / (n * (n - 1))), sine = 1 - sine * square * (1.0 / (n * (n + 1)));
    cosine = 1 - cosine * square / 2, sine = angle - sine * square / 6 * angle;
    const cg_complex roots[4] = {
        {cosine, sine}, {-sine, cosine}, {-cosine, -sine}, {sine, -cosine},
    };
    return roots[quarters % 4];
}

#endif
