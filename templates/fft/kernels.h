/* What packing finds out about the weights of an FFT core. Taps are doubles, which hold any weight. */
#ifndef CONVGEN_FFT_KERNELS_H
#define CONVGEN_FFT_KERNELS_H

enum { CG_WITNESSES = 64, CG_WITNESSED_ROWS = 8, CG_WITNESSED_COLUMNS = 256 };

/* The taps of one filter on one channel. */
typedef struct {
    double largest, total, root_of_squares; /* of their magnitudes */
    double spectral_peak;
    int64_t peak; /* where the largest is */
} cg_fft_kernel;

typedef struct {
    double step;        /* a power of two that divides all weights, if they count exactly; else 0 */
    int32_t digit_bits; /* pixels of this many bits are sure to have exact sums in doubles */
} cg_fft_filter;

/* Taps that lie side by side. */
typedef struct {
    int32_t row, column, length;
} cg_tap_run;

/* The places that all kernels have taps in. */
typedef struct {
    int32_t solid;     /* all of them */
    int32_t run_count; /* if not solid; shortest first, within a factor of two */
    /* Some taps, spread over the window; -1 if there are none. The pixels under them are also in
     * the windows below, to this many in all. */
    int32_t witnesses[CG_WITNESSES], witnessed_rows;
    int32_t counts; /* some filter has a step */
    int32_t qbits;
} cg_fft_window;

CG_INLINE double cg_root(double x) { return f64_sqrt(f64_splat(x))[0]; }
CG_INLINE int cg_is_finite(double x) { return x - x == 0; }

/* The greatest power of two that is not above a normal number. */
CG_INLINE double cg_binade(double x) { return ((f64v)((f64_bits)f64_splat(x) & (f64_bits)f64_splat(__builtin_inf())))[0]; }

CG_INLINE int cg_is_whole(double x) { return !(__builtin_fabs(x) < 0x1p52) || x == (double)(int64_t)x; }

static inline cg_fft_kernel cg_measure_kernel(const double *taps, int64_t count)
{
    cg_fft_kernel kernel = {0, 0, 0, 0, 0};
    for (int64_t i = 0; i < count; i++) {
        kernel.total += __builtin_fabs(taps[i]);
        if (__builtin_fabs(taps[i]) > kernel.largest)
            kernel.largest = __builtin_fabs(taps[i]), kernel.peak = i;
    }
    double squares = 0;
    for (int64_t i = 0; i < count && kernel.largest > 0; i++)
        squares += taps[i] / kernel.largest * (taps[i] / kernel.largest);
    kernel.root_of_squares = kernel.largest * cg_root(squares);
    return kernel;
}

/* Sets each cell of a table, which has one more row and column, to the sum of the taps before it in both. */
static inline void cg_cumulate(double *table, const double *taps, int64_t height, int64_t width)
{
    memset(table, 0, (size_t)(width + 1) * sizeof *table);
    for (int64_t y = 0; y < height; y++, table += width + 1) {
        double sum = table[width + 1] = 0;
        for (int64_t x = 1; x <= width; x++)
            table[width + 1 + x] = table[x] + (sum += *taps++);
    }
}

static inline cg_fft_filter cg_measure_filter(const double *taps, int64_t count)
{
    cg_fft_filter filter = {0x1p64, 0};
    double total = 0;
    for (int64_t i = 0; i < count; i++) {
        total += __builtin_fabs(taps[i]);
        while (filter.step > 0 && !cg_is_whole(taps[i] / filter.step))
            filter.step = filter.step > 0x1p-8 && __builtin_fabs(taps[i]) >= 0x1p-8 ? filter.step / 2 : 0;
    }
    if (total == 0)
        filter.step = 1;
    /* Sums under 2^46 steps leave a double seven bits for its errors. */
    for (double room = 0x1p45 * filter.step; filter.step > 0 && room >= total && filter.digit_bits < 48; room /= 2)
        filter.digit_bits++;
    return filter;
}

CG_INLINE void cg_find_runs(cg_fft_window *window, cg_tap_run *runs, const double *taps, int height, int width)
{
    for (int most = 1; most < 2 * width; most *= 2) {
        for (int y = 0; y < height; y++) {
            for (int x = 0, begin = 0; x <= width; x++) {
                if (x < width && taps[(int64_t)y * width + x] != 0)
                    continue;
                const cg_tap_run run = {y, begin, x - begin};
                if (run.length > most / 2 && run.length <= most)
                    runs[window->run_count++] = run;
                begin = x + 1;
            }
        }
    }
}

/* Whether a place, and those above it to `rows` in all, are taps. `taps` is NULL where zeros are taps too. */
CG_INLINE int cg_has_taps(const double *taps, int width, int place, int rows)
{
    while (rows && place >= 0 && (!taps || taps[place] != 0))
        place -= width, rows--;
    return !rows;
}

CG_NOINLINE int64_t cg_count_taps(const double *taps, int height, int width, int rows)
{
    int64_t count = 0;
    for (int place = 0; place < height * width; place++)
        count += cg_has_taps(taps, width, place, rows);
    return count;
}

static inline void cg_measure_window(cg_fft_window *window, cg_tap_run *runs, const double *taps, int height, int width, int dilation_down)
{
    const int64_t all = cg_count_taps(taps, height, width, 1);
    window->solid = all == height * width;
    window->run_count = 0;
    if (taps && !window->solid)
        cg_find_runs(window, runs, taps, height, width);
    /* A witness spares work where it serves several rows, but those in a corner must still find some. */
    int rows = dilation_down > 1 ? 1 : CG_WITNESSED_ROWS;
    while (rows > 1 && (rows > height / 2 + 1 || cg_count_taps(taps, height, width, rows) <= all / 4))
        rows /= 2;
    window->witnessed_rows = rows;
    /* One from each equal share of those. Odd factors scatter them within their shares, and in the list. */
    const int64_t count = cg_count_taps(taps, height, width, rows);
    for (int share = 0, place = -1, passed = 0; share < CG_WITNESSES; share++) {
        const int64_t rank = (share * CG_WITNESSES + share * 39 % CG_WITNESSES) * count / (CG_WITNESSES * CG_WITNESSES);
        while (count && passed <= rank)
            passed += cg_has_taps(taps, width, ++place, rows);
        window->witnesses[share * 19 % CG_WITNESSES] = place;
    }
    const int centre = height / 2 * width + width / 2; /* which is inside even the smallest image */
    if (cg_has_taps(taps, width, centre, rows))
        window->witnesses[0] = centre;
}

#endif
