/* What an FFT core finds out about a tile: how far its sums can be off, and what its windows hold. */
#ifndef CONVGEN_FFT_SURVEY_H
#define CONVGEN_FFT_SURVEY_H

/* Of one channel's magnitudes. The total is not finite if one of them is not, or they are huge. */
typedef struct {
    double largest, total, spectral_peak;
} cg_survey;

/* One tile of a job. */
typedef struct {
    const cg_job *job;
    int64_t image;
    cg_range rows, columns;
    int64_t height, width;                /* of its patch */
    int64_t places_down, places_across;   /* of the windows in that, with those that a stride skips */
    cg_range inside_rows, inside_columns; /* of the patch: all but a constant border */
    int is_whole;                         /* the group's pixels are, and that matters */
    double centre, fill;                  /* taken from the pixels inside, and from the others */
    double step;                          /* that the filter's sums are exact multiples of, or 0 */
    int64_t widened_kernel;               /* whose spectrum the scratch holds in doubles, or -1 */
} cg_fft_task;

CG_INLINE int64_t cg_shift_total(int64_t total, int qbits) { return (total + ((int64_t)1 << qbits >> 1)) >> qbits; }

CG_INLINE void *cg_scratch_at(const cg_job *job, int64_t bytes) { return (char *)job->scratch + bytes; }
CG_INLINE const void *cg_packed_at(const cg_job *job, int64_t bytes) { return (const char *)job->packed + bytes; }

/* Asks for the part of a row that is inside the tensor. A tile's rows are too short for the hardware to. */
CG_INLINE void cg_prefetch_row(const cg_tensor *tensor, int64_t image, int64_t y, cg_range planes, cg_range columns, int64_t pixel_bytes)
{
    const cg_range inside = cg_common(columns, cg_first(tensor->width));
    for (int64_t plane = planes.begin; plane < planes.end && cg_holds(cg_first(tensor->height), y) && pixel_bytes <= CG_LINE; plane++) {
        const char *const row = (const char *)cg_plane_row(tensor, image, y, plane);
        for (int64_t at = inside.begin * pixel_bytes; at < inside.end * pixel_bytes; at += CG_LINE)
            __builtin_prefetch(row + at);
    }
}

/* The next two estimate how far a tile's sums can be off, in a type whose roundings are this share of a
 * value. On tones, stripes, ramps, grids, points and noise, under flat, bell-shaped, signed and
 * one-tap kernels, the largest error was about three quarters of their sum.
 *
 * The largest sum leaves errors on any other. */
CG_INLINE double cg_error_of_sums(double largest, double rounding) { return 12 * rounding * largest; }

/* A channel's transform has white errors, by its root mean square; and stray tones, by its strongest
 * one, which may fall where the kernel lets most through. Subnormal numbers are off by fixed steps. */
CG_INLINE double cg_error_of_channel(cg_survey survey, const cg_fft_kernel *kernel, double area, double rounding, double tiniest)
{
    const double root_mean_square = cg_root(survey.largest) * cg_root(survey.total / area); /* at most */
    const double error = rounding * (10 * root_mean_square * kernel->root_of_squares + 12 * survey.spectral_peak * kernel->spectral_peak);
    const double steps = survey.largest > 0 && kernel->largest > 0 ? 8 * (cg_root(area) + kernel->total) + survey.largest * area : 0;
    return error + steps * tiniest;
}

CG_INLINE double cg_error_of_centring(const cg_fft_task *task, const cg_fft_kernel *kernel)
{
    return 0x1p-44 * kernel->total * (__builtin_fabs(task->centre) + __builtin_fabs(task->fill));
}

/* About the largest sum: that of the largest pixel, or of the strongest tone. */
CG_INLINE double cg_likely_sum(cg_survey survey, const cg_fft_kernel *kernel)
{
    const double of_pixel = survey.largest * kernel->largest, of_tone = survey.spectral_peak * kernel->spectral_peak;
    return of_pixel > of_tone ? of_pixel : of_tone;
}

/* The pixels whose magnitudes are not above a ceiling. With a unit, only a digit of them: how many
 * units are in what the last unit has left. Units are powers of two. */
typedef struct {
    double ceiling, unit, last_unit;
} cg_layer;

typedef struct {
    double largest_load;
    int64_t count;
} cg_unsettled;

/* floor(magnitudes * scale) */
CG_INLINE f64v cg_floor_times(f64v magnitudes, double scale)
{
    const f64v exact = magnitudes * scale, nearest = exact + 0x1p52 - 0x1p52;
    return f64_select((f64_bits)(exact < 0x1p52), nearest - (f64v)((f64_bits)(nearest > exact) & (f64_bits)f64_splat(1)), exact);
}

/* A level is the top 16 bits of a magnitude, and odd if any other is set. So levels are in the order of
 * their magnitudes, with zero, infinity and NaN kept apart. */
typedef int16_t cg_levels __attribute__((vector_size(CG_VECTOR_BYTES)));
enum { CG_LEVEL_LANES = CG_VECTOR_BYTES / sizeof(int16_t) };

CG_INLINE cg_levels cg_load_levels(const int16_t *from)
{
    cg_levels v;
    memcpy(&v, from, sizeof v);
    return v;
}

CG_INLINE void cg_store_levels(int16_t *to, cg_levels v) { memcpy(to, &v, sizeof v); }

CG_INLINE cg_levels cg_higher(cg_levels a, cg_levels b)
{
    for (int lane = 0; lane < CG_LEVEL_LANES; lane++)
        a[lane] = a[lane] > b[lane] ? a[lane] : b[lane];
    return a;
}

/* Each level is the highest of `have`, `step` apart from there on. Makes that `want`. */
static inline void cg_widen_levels(int16_t *levels, int64_t count, int64_t step, int64_t have, int64_t want)
{
    for (; have < want; have *= 2) {
        const int64_t distance = cg_min(have, want - have) * step;
        for (int64_t i = 0; i < count - distance; i += CG_LEVEL_LANES)
            cg_store_levels(levels + i, cg_higher(cg_load_levels(levels + i), cg_load_levels(levels + i + distance)));
    }
}

/* Sets `peaks` to the highest level under the runs of each window. Two stretches whose length is a power
 * of two cover a run, so the time grows with the number of runs and not with that of the taps. */
static inline void cg_peaks_under_runs(int16_t *peaks, int64_t peak_pitch, int16_t *levels, int64_t level_pitch,
    const cg_fft_task *task, const cg_tap_run *run, int64_t run_count)
{
    enum { VECTORS = 2 };
    const cg_tap_run *const last = run + run_count;
    memset(peaks, 0, (size_t)(task->places_down * peak_pitch) * sizeof *peaks);
    for (int64_t have = 1; run < last; have *= 2) {
        cg_widen_levels(levels, task->height * level_pitch, 1, cg_max(have / 2, 1), have);
        const cg_tap_run *const first = run;
        while (run < last && run->length <= 2 * have)
            run++;
        for (int64_t x = 0; x < task->places_across && first < run; x += VECTORS * CG_LEVEL_LANES) {
            for (int64_t y = 0; y < task->places_down; y++) {
                cg_levels highest[VECTORS];
                CG_UNROLL for (int i = 0; i < VECTORS; i++)
                    highest[i] = cg_load_levels(peaks + y * peak_pitch + x + i * CG_LEVEL_LANES);
                for (const cg_tap_run *each = first; each < run; each++) {
                    const int16_t *const left = levels + (y + each->row) * level_pitch + x + each->column, *const right = left + each->length - have;
                    CG_UNROLL for (int i = 0; i < VECTORS; i++)
                        highest[i] = cg_higher(highest[i], cg_higher(cg_load_levels(left + i * CG_LEVEL_LANES), cg_load_levels(right + i * CG_LEVEL_LANES)));
                }
                CG_UNROLL for (int i = 0; i < VECTORS; i++)
                    cg_store_levels(peaks + y * peak_pitch + x + i * CG_LEVEL_LANES, highest[i]);
            }
        }
    }
}

#endif
