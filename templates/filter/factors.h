/* Splits a kernel into columns and rows. plan/filter/taps.py does the same for listed weights. */
#ifndef CONVGEN_FILTER_FACTORS_H
#define CONVGEN_FILTER_FACTORS_H

static inline int cg_is_multiple(double weight, double unit)
{
    return __builtin_fabs(weight) * unit < 0x1p53 && weight * unit == (double)(int64_t)(weight * unit);
}

/* Finds a row and a column, and tells whether their product is the kernel. */
static inline int cg_factor(const cg_taps *taps, double tolerance, double *row, double *column)
{
    /* Floats that are multiples of 1/256 count exactly, so their factors must be exact too. */
    const double unit = tolerance > 0 ? 256 : 1;
    int largest = 0, whole = 1;
    for (int i = 0; i < taps->height * taps->width; i++) {
        const double size = __builtin_fabs(cg_nth_tap(taps, i));
        whole &= cg_is_multiple(size, unit);
        if (size > __builtin_fabs(cg_nth_tap(taps, largest)))
            largest = i;
    }
    const int y = largest / taps->width, x = largest % taps->width;
    if (cg_tap(taps, y, x) == 0)
        return 0;
    double scale = 0, total = 0;
    for (int n = 0; n < taps->width; n++) {
        const double size = __builtin_fabs(cg_tap(taps, y, n));
        total += size;
        for (int64_t rest = whole ? (int64_t)(size * unit) : 0; rest;) { /* the greatest common divisor */
            const int64_t divisor = rest;
            rest = (int64_t)scale % divisor;
            scale = (double)divisor;
        }
    }
    scale = whole ? scale / unit : total;
    while (tolerance > 0 && scale < 2 * total) /* so that not even rounding overflows the first pass */
        scale *= 2;
    double down = 0;
    for (int m = 0; m < taps->height; m++)
        down += cg_tap(taps, m, x);
    for (int n = 0; n < taps->width; n++)
        row[n] = cg_tap(taps, y, n) / ((cg_tap(taps, y, x) > 0) == (down >= 0) ? scale : -scale);
    int separable = 1;
    for (int m = 0; m < taps->height; m++) {
        column[m] = cg_tap(taps, m, x) / row[x];
        if (tolerance == 0)
            column[m] = (double)(int64_t)column[m];
        for (int n = 0; n < taps->width; n++) {
            const double weight = cg_tap(taps, m, n);
            separable &= __builtin_fabs(column[m] * row[n] - weight) <= (whole ? 0 : tolerance * __builtin_fabs(weight));
        }
    }
    return separable;
}

/* What is left of a weight after some terms. `columns` is [height][most], and `rows` [most][width]. */
static inline double cg_rest(const cg_taps *taps, const double *columns, const double *rows, int most, int terms, int index)
{
    double rest = cg_nth_tap(taps, index);
    for (int term = 0; term < terms; term++)
        rest -= columns[index / taps->width * most + term] * rows[term * taps->width + index % taps->width];
    return rest;
}

/* Gaussian elimination, with the largest of what is left as each pivot. Gives the number of terms
 * that add up to the kernel, or 0 if `most` don't. Their sum would carry NaN through a weight of
 * zero, and would not count exactly, so it refuses such kernels. */
static inline int cg_factor_in_terms(const cg_taps *taps, double tolerance, int most, double *rows, double *columns)
{
    double peak = 0, total = 0;
    memset(columns, 0, sizeof *columns * (size_t)(taps->height * most));
    for (int terms = 0;; terms++) {
        double largest = 0, sum = 0;
        int pivot = 0, whole = 1, gapless = 1;
        for (int i = 0; i < taps->height * taps->width; i++) {
            const double size = __builtin_fabs(cg_rest(taps, columns, rows, most, terms, i));
            pivot = size > largest ? i : pivot;
            largest = size > largest ? size : largest;
            sum += size;
            whole &= cg_is_multiple(size, 256);
            gapless &= size != 0;
        }
        if (terms == 0) {
            peak = largest, total = sum;
            if (whole || !gapless)
                return 0;
        } else if (largest <= tolerance * peak && sum <= tolerance * total)
            return terms;
        if (terms == most)
            return 0;
        /* The row's magnitudes add up to 1, so that the first pass can't overflow. */
        const int y = pivot / taps->width, x = pivot % taps->width;
        double *const row = rows + terms * taps->width, gain = 0;
        for (int n = 0; n < taps->width; n++)
            gain += __builtin_fabs(row[n] = cg_rest(taps, columns, rows, most, terms, y * taps->width + n));
        for (int n = 0; n < taps->width; n++)
            row[n] /= gain;
        for (int m = 0; m < taps->height; m++)
            columns[m * most + terms] = cg_rest(taps, columns, rows, most, terms, m * taps->width + x) / row[x];
    }
}

#endif
