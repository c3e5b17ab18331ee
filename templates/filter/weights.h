/* Packs a filter's weights into the words that its instructions take, and checks on the way that a
 * method is exact for them. Doubles hold every weight exactly, and every bound that is close. */
#ifndef CONVGEN_FILTER_WEIGHTS_H
#define CONVGEN_FILTER_WEIGHTS_H

enum { CG_LONGEST_FILTER_SIDE = 2047 };

typedef struct {
    double low, high;
} cg_span;

typedef struct {
    const void *data;
    double (*read)(const void *data, int index);
    int height, width;
    int factored; /* the data are a column and then a row */
} cg_taps;

/* Words one below the other, from this row and column of the kernel, `count` times side by side. */
typedef struct {
    uint16_t row, column, words, count;
} cg_stack;

typedef enum { CG_INTEGER_WORDS, CG_LONG_WORDS, CG_FLOAT_WORDS, CG_DOUBLE_WORDS } cg_word_kind;

typedef struct {
    const cg_stack *stacks;
    int stack_count;
    int across, down; /* a word's taps */
    int shifts;       /* with 2, each word is followed by itself moved on by a tap */
    int phases;       /* the kernel's columns from one of a word's taps to the next */
    cg_word_kind kind;
    int weight_bits, sum_bits;
    cg_span weights;
    double word_limit; /* on a word's weights of one sign, added up; 0 for none */
    int takes_zeros;   /* a zero is no tap, but 0 times a NaN or an infinity is NaN */
} cg_pass;

typedef struct {
    const cg_pass *passes[2]; /* the second is NULL unless the method is separable */
    double offset;            /* taken from each pixel to make it a sample */
    cg_span sums;             /* what the accumulator holds */
    int centred, most_qbits;
    int row_sum_bits; /* that the sums across must span at most; 0 where they may wrap */
} cg_method;

typedef struct {
    cg_span pixels;
    int qbits, row_qbits;
    double tolerance; /* of a product of factors; 0 for integers */
} cg_precision;

/* After this come, for each pass, the word that its sums start from and the words of its stacks. */
typedef struct {
    int32_t second_pass; /* in bytes from the first */
    int32_t method, qbits;
    uint32_t centre; /* a word to add to centred sums once they are shifted */
} cg_packed_filter;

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

/* Finds a row and a column, and tells whether their product is the kernel. */
static inline int cg_factor(const cg_taps *taps, double tolerance, double *row, double *column)
{
    /* Floats that are multiples of 1/256 count exactly, so their factors must be exact too. */
    const double unit = tolerance > 0 ? 256 : 1;
    int largest = 0, whole = 1;
    for (int i = 0; i < taps->height * taps->width; i++) {
        const double size = __builtin_fabs(cg_nth_tap(taps, i));
        whole &= size * unit < 0x1p53 && size * unit == (double)(int64_t)(size * unit);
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
    while (tolerance > 0 && scale < total) /* so that the first pass can't overflow */
        scale *= 2;
    for (int n = 0; n < taps->width; n++)
        row[n] = cg_tap(taps, y, n) / (cg_tap(taps, y, x) > 0 ? scale : -scale);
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

/* Fills a word with `count` values of `bits` bits, over and over. Returns the place of the next. */
static inline char *cg_put_word(char *to, cg_word_kind kind, const double *values, int count, int bits)
{
    if (kind == CG_DOUBLE_WORDS) {
        memcpy(to, values, sizeof(double));
        return to + sizeof(double);
    }
    if (kind == CG_LONG_WORDS) {
        const int64_t value = (int64_t)values[0];
        memcpy(to, &value, sizeof value);
        return to + sizeof value;
    }
    if (kind == CG_FLOAT_WORDS) {
        const float value = (float)values[0];
        memcpy(to, &value, sizeof value);
        return to + sizeof value;
    }
    uint32_t word = 0;
    for (int i = 0; i < 32 / bits; i++)
        word |= ((uint32_t)(int64_t)values[i % count] & UINT32_MAX >> (32 - bits)) << i * bits;
    memcpy(to, &word, sizeof word);
    return to + sizeof word;
}

/* The pass sees its samples less `offset`, and adds `extra` to its sums. Moves *to past the words. */
static inline int cg_pack_pass(const cg_pass *pass, const cg_taps *taps, double offset, double extra, char **to)
{
    const cg_span offsets = {offset, offset};
    const double start = extra + cg_sum_span(taps, offsets).low;
    int exact = 1;
    *to = cg_put_word(*to, pass->kind, &start, 1, pass->sum_bits);
    for (const cg_stack *stack = pass->stacks; stack < pass->stacks + pass->stack_count; stack++) {
        for (int word = 0; word < stack->count * stack->words * pass->shifts; word++) {
            const int beside = word / pass->shifts / stack->words, below = word / pass->shifts % stack->words;
            double weights[4] = {0}, gain = 0, loss = 0;
            for (int tap = 0; tap < pass->across * pass->down; tap++) {
                const int moved = tap - word % pass->shifts;
                const int row = stack->row + below * pass->down + (pass->down > 1 ? moved : 0);
                const int column = stack->column + (beside * pass->across + (pass->down > 1 ? 0 : moved)) * pass->phases;
                const double weight = weights[tap] = cg_tap(taps, row, column);
                exact &= weight >= pass->weights.low && weight <= pass->weights.high;
                exact &= pass->takes_zeros || (pass->kind == CG_FLOAT_WORDS ? (float)weight : weight) != 0;
                *(weight > 0 ? &gain : &loss) += __builtin_fabs(weight);
            }
            exact &= pass->word_limit == 0 || (gain <= pass->word_limit && loss <= pass->word_limit);
            *to = cg_put_word(*to, pass->kind, weights, pass->across * pass->down, pass->weight_bits);
        }
    }
    return exact;
}

/* The last pass, whose samples span `values` and are seen less `offset`. */
static inline int cg_pack_last_pass(const cg_method *method, const cg_pass *pass, const cg_precision *precision,
    const cg_taps *taps, cg_span values, double offset, cg_packed_filter *packed, char *to)
{
    if (precision->tolerance > 0)
        return cg_pack_pass(pass, taps, 0, 0, &to);
    const cg_span sums = cg_sum_span(taps, values);
    const int64_t unit = (int64_t)1 << precision->qbits, rounding = unit / 2;
    const double centre = method->centred ? (double)(((int64_t)(sums.low - method->sums.low) + rounding) >> precision->qbits) : 0;
    const double extra = (double)rounding - centre * (double)unit;
    if (sums.low + extra < method->sums.low || sums.high + extra > method->sums.high || precision->qbits > method->most_qbits)
        return 0;
    cg_put_word((char *)&packed->centre, CG_INTEGER_WORDS, &centre, 1, pass->sum_bits == 16 ? 16 : 32);
    return cg_pack_pass(pass, taps, offset, extra, &to);
}

static inline int cg_pack_method(const cg_method *method, const cg_precision *precision, const cg_taps *taps,
    cg_packed_filter *packed)
{
    char *to = (char *)(packed + 1);
    if (!method->passes[1])
        return cg_pack_last_pass(method, method->passes[0], precision, taps, precision->pixels, method->offset, packed, to);

    double column[2 * CG_LONGEST_FILTER_SIDE] = {0}, *const row = column + taps->height;
    const cg_taps across = {row, cg_read_double, 1, taps->width, 0}, down = {column, cg_read_double, taps->height, 1, 0};
    if (precision->row_qbits) { /* the rounding depends on each factor's scale */
        for (int i = 0; i < taps->height + taps->width; i++)
            column[i] = taps->read(taps->data, i);
    } else if (!cg_factor(taps, precision->tolerance, row, column))
        return 0;

    const cg_span offsets = {method->offset, method->offset};
    const int64_t unit = (int64_t)1 << precision->row_qbits, rounding = unit / 2;
    cg_span row_sums = cg_sum_span(&across, precision->pixels);
    double middle = cg_sum_span(&across, offsets).low; /* what row sums lack; with this they start from 0 */
    if (method->row_sum_bits) { /* they are kept around their middle */
        const int64_t low = ((int64_t)row_sums.low + rounding) >> precision->row_qbits;
        const int64_t high = ((int64_t)row_sums.high + rounding) >> precision->row_qbits;
        if ((high - low) >> method->row_sum_bits)
            return 0;
        row_sums.low = (double)low;
        row_sums.high = (double)high;
        middle = (double)(low + (high - low + 1) / 2);
    }
    const int exact = cg_pack_pass(method->passes[0], &across, method->offset, (double)rounding - middle * (double)unit, &to);
    packed->second_pass = (int32_t)(to - (char *)(packed + 1));
    return exact & cg_pack_last_pass(method, method->passes[1], precision, &down, row_sums, middle, packed, to);
}

/* Takes the first method that is exact. The planner has proved that of the last. */
static inline void cg_pack_filter(const cg_method *methods, int count, const cg_precision *precision,
    const cg_taps *taps, void *packed)
{
    cg_packed_filter *const head = (cg_packed_filter *)packed;
    head->method = 0;
    head->qbits = precision->qbits;
    while (!cg_pack_method(&methods[head->method], precision, taps, head) && head->method < count - 1)
        head->method++;
}

#endif
