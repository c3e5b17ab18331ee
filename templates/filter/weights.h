/* A filter's weights, however they are stored. Doubles hold each exactly, and every bound that is close. */
#ifndef CONVGEN_FILTER_WEIGHTS_H
#define CONVGEN_FILTER_WEIGHTS_H

typedef struct {
    double low, high;
} cg_span;

typedef struct {
    const void *data;
    double (*read)(const void *data, int index);
    int height, width;
    int factored; /* the data are a column and then a row */
} cg_taps;

static inline double cg_read_double(const void *data, int index) { return ((const double *)data)[index]; }

static inline double cg_tap(const cg_taps *taps, int row, int column)
{
    if (row < 0 || row >= taps->height || column < 0 || column >= taps->width)
        return 0;
    if (taps->factored)
        return taps->read(taps->data, row) * taps->read(taps->data, taps->height + column);
    return taps->read(taps->data, row * taps->width + column);
}

static inline double cg_nth_tap(const cg_taps *taps, int index) { return cg_tap(taps, index / taps->width, index % taps->width); }

static inline cg_span cg_sum_span(const cg_taps *taps, cg_span pixels)
{
    cg_span sums = {0, 0};
    for (int i = 0; i < taps->height * taps->width; i++) {
        const double weight = cg_nth_tap(taps, i);
        sums.low += weight * (weight > 0 ? pixels.low : pixels.high);
        sums.high += weight * (weight > 0 ? pixels.high : pixels.low);
    }
    return sums;
}

#endif
