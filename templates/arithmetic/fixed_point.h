/* Brings weights and biases into fixed point, as they are packed. */
#ifndef CONVGEN_ARITHMETIC_FIXED_POINT_H
#define CONVGEN_ARITHMETIC_FIXED_POINT_H

/* Weights that are read as whole multiples of 2^-qbits. */
typedef struct {
    const double *weights;
    int qbits;
} cg_fractions;

static inline double cg_read_fraction(const void *data, int index)
{
    const cg_fractions *const fractions = (const cg_fractions *)data;
    const double scaled = fractions->weights[index] * (double)((int64_t)1 << fractions->qbits);
    const double rounder = 0x1.8p52; /* leaves no bit for a fraction */
    return (scaled + rounder) - rounder;
}

/* The finest fixed point at which the magnitudes add up to under 2^most_bits, less the bits that no
 * weight uses. One bit stays, since a centred sum needs a shift. */
static inline cg_fractions cg_fixed_point(const double *weights, int count, int most_bits)
{
    cg_fractions fractions = {weights, most_bits};
    double gain = 0;
    for (int i = 0; i < count; i++)
        gain += __builtin_fabs(weights[i]);
    for (; gain >= 1 && fractions.qbits > 0; gain /= 2)
        fractions.qbits--;
    uint64_t used = (uint64_t)1 << fractions.qbits >> 1 | !fractions.qbits;
    for (int i = 0; i < count; i++)
        used |= (uint64_t)(int64_t)cg_read_fraction(&fractions, i);
    fractions.qbits -= __builtin_ctzll(used);
    return fractions;
}

static inline double cg_floor(double x)
{
    const double whole = __builtin_fabs(x) < 0x1p52 ? (double)(int64_t)x : x;
    return whole > x ? whole - 1 : whole;
}

/* A result is ((sum + start) >> shift) + lift. */
typedef struct {
    int64_t start, shift, lift;
} cg_sum_terms;

/* For a bias in units of 2^-bias_qbits, and sums that lack `lacking`. NaN counts as the lowest bias. */
static inline cg_sum_terms cg_terms_of(double bias, int bias_qbits, int qbits, int64_t lacking, int64_t most_lift)
{
    const int64_t unit = (int64_t)1 << qbits;
    const double most = (double)most_lift, given = bias / (double)((int64_t)1 << bias_qbits);
    const double steps = given > most ? most : given > -most ? given : -most, lift = cg_floor(steps);
    const double halves = cg_floor(steps * 2 * (double)unit) - lift * 2 * (double)unit;
    const cg_sum_terms terms = {((int64_t)halves + unit) / 2 + lacking, qbits, (int64_t)lift};
    return terms;
}

/* A result is (sum + start) * factor + rest. All but `start` are the bits of floats. */
typedef struct {
    int64_t start;
    uint32_t float_start, factor, rest; /* the first serves where nothing is lacking */
} cg_scaling_terms;

/* A bias that is a whole number of the sum's units, but for its roundings to float, leaves no rest. */
static inline cg_scaling_terms cg_scaling_of(double bias, float source_scale, float weight_scale, float output_scale, int64_t lacking)
{
    const double unit = (double)source_scale * weight_scale, exact = bias / unit, most = 0x1p30, rounder = 0x1.8p52;
    const float whole = (float)(((exact > most ? most : exact > -most ? exact : -most) + rounder) - rounder);
    const int is_whole = __builtin_fabs(exact - whole) <= __builtin_fabs(exact) * 0x1p-22;
    const float factor = (float)unit / output_scale, rest = is_whole ? 0 : (float)((exact - whole) * unit / output_scale);
    cg_scaling_terms terms = {(int64_t)whole + lacking, 0, 0, 0};
    memcpy(&terms.float_start, &whole, sizeof whole);
    memcpy(&terms.factor, &factor, sizeof factor);
    memcpy(&terms.rest, &rest, sizeof rest);
    return terms;
}

#endif
