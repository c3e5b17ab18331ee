/* Packs a filter's weights into the words that its instructions take, and checks on the way that a
 * method is exact for them. */
#ifndef CONVGEN_FILTER_PACKING_H
#define CONVGEN_FILTER_PACKING_H

/* Words one below the other, from this row and column of the kernel, `count` times side by side. */
typedef struct {
    uint16_t row, column, words, count;
} cg_stack;

enum { CG_MOST_STACK_LENGTHS = 8 };

/* The stacks of a sparse pass follow this, by length. */
typedef struct {
    int32_t ends[CG_MOST_STACK_LENGTHS];
} cg_stack_table;

typedef enum { CG_INTEGER_WORDS, CG_LONG_WORDS, CG_FLOAT_WORDS, CG_DOUBLE_WORDS } cg_word_kind;

typedef struct {
    const cg_stack *stacks; /* NULL if it is sparse */
    int stack_count;
    int lengths[CG_MOST_STACK_LENGTHS]; /* of its stacks, from the longest; then zeros */
    int64_t table_bytes, packed_bytes;
    int across, down; /* a word's taps */
    int shifts;       /* with 2, each word is followed by itself moved on by a tap */
    int phases;       /* the kernel's columns from one of a word's taps to the next */
    int split;        /* the weights' lowest bits, which follow each word as one of their own; or 0 */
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
    int centred, most_qbits, most_terms;
    int row_sum_bits; /* that the sums across must span at most; 0 where they may wrap */
} cg_method;

typedef struct {
    cg_span pixels;
    int qbits, row_qbits;
    double tolerance; /* of a product of factors; 0 for integers */
    double *factors;  /* room for each term's column and row */
} cg_precision;

/* After this comes the first pass, for each of the most terms, and then the second. Each is its table
 * if it is sparse, the word that its sums start from, and the words of its stacks. */
typedef struct {
    int16_t method, exact;
    int32_t terms, qbits;
    uint32_t centre; /* a word to add to centred sums once they are shifted */
} cg_packed_filter;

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

/* Whether the word that starts at this tap holds a weight, in any of its shifts. */
static inline int cg_is_used(const cg_pass *pass, const cg_taps *taps, int row, int column)
{
    int used = 0;
    for (int tap = 1 - pass->shifts; tap < pass->across; tap++) {
        const double weight = cg_tap(taps, row, column + tap * pass->phases);
        used |= (pass->kind == CG_FLOAT_WORDS ? (float)weight : weight) != 0;
    }
    return used;
}

/* Cuts a column's runs of words into stacks, each as long as can be, and lists those of one length. */
static inline cg_stack *cg_list_column(const cg_pass *pass, const cg_taps *taps, int column, int length, cg_stack *next)
{
    for (int row = 0, end = 0; row < taps->height; row = ++end) {
        while (cg_is_used(pass, taps, end, column))
            end++;
        for (const int *words = pass->lengths; row < end; words++) {
            for (; row + *words <= end; row += *words) {
                const cg_stack stack = {(uint16_t)row, (uint16_t)column, (uint16_t)*words, 1};
                if (*words == length)
                    *next++ = stack;
            }
        }
    }
    return next;
}

/* Gives their number. Columns that are alike share their stacks. */
static inline int cg_list_stacks(const cg_pass *pass, const cg_taps *taps, cg_stack_table *table)
{
    cg_stack *const stacks = (cg_stack *)(void *)(table + 1), *next = stacks, *shared = stacks;
    const int apart = pass->across * pass->phases, end = taps->width + (pass->shifts - 1) * pass->phases;
    for (int group = 0; pass->lengths[group]; group++) {
        for (int phase = 0; phase < pass->phases; phase++) {
            for (int column = phase; column < end; column += apart) {
                int alike = column > phase;
                for (int row = 0; alike && row < taps->height; row++)
                    alike = cg_is_used(pass, taps, row, column) == cg_is_used(pass, taps, row, column - apart);
                for (cg_stack *stack = shared; alike && stack < next; stack++)
                    stack->count++;
                if (!alike)
                    next = cg_list_column(pass, taps, column, pass->lengths[group], shared = next);
            }
        }
        table->ends[group] = (int32_t)(next - stacks);
    }
    return (int)(next - stacks);
}

/* A whole number is part 0 times 2^split, and part 1, which is as small as can be. */
static inline double cg_part(double whole, int split, int part)
{
    if (!split)
        return whole;
    const int64_t unit = (int64_t)1 << split, high = ((int64_t)whole + unit / 2) >> split;
    return part ? whole - (double)(high * unit) : (double)high;
}

/* What the sums of the low parts start from, to lie around zero. Tells whether they fit then. */
static inline int cg_centre_low_parts(const cg_pass *pass, const cg_taps *taps, double start, double *low_start)
{
    /* Samples are as wide as the weights, and half as wide as the sums. */
    const double unit = (double)(1 << pass->split), values = (double)(1 << pass->weight_bits);
    const double least = pass->weight_bits == 8 ? 0 : -values / 2;
    cg_span sums = {0, 0};
    for (int i = 0; i < taps->height * taps->width; i++) {
        const double weight = cg_part(cg_nth_tap(taps, i), pass->split, 1);
        sums.low += weight * (weight > 0 ? least : least + values - 1);
        sums.high += weight * (weight > 0 ? least + values - 1 : least);
    }
    const double lowest = -values * values / 2 - sums.low;
    *low_start = lowest + (double)((int64_t)(start - lowest) & ((1 << pass->split) - 1));
    return sums.high - sums.low + unit <= values * values;
}

/* The pass sees its samples less `offset`, and adds `extra` to its sums. */
static inline int cg_pack_pass(const cg_pass *pass, const cg_taps *taps, double offset, double extra, char *to)
{
    const cg_span offsets = {offset, offset};
    const int parts = pass->split ? 2 : 1;
    double starts[2] = {extra + cg_sum_span(taps, offsets).low, 0};
    cg_stack_table *const table = (cg_stack_table *)(void *)to;
    const cg_stack *const stacks = pass->stacks ? pass->stacks : (const cg_stack *)(void *)(table + 1);
    const int count = pass->stacks ? pass->stack_count : cg_list_stacks(pass, taps, table);
    int exact = !pass->split || cg_centre_low_parts(pass, taps, starts[0], &starts[1]);
    starts[0] = (starts[0] - starts[1]) / (1 << pass->split);
    to += pass->table_bytes;
    for (int part = 0; part < parts; part++)
        to = cg_put_word(to, pass->kind, &starts[part], 1, pass->sum_bits);
    for (const cg_stack *stack = stacks; stack < stacks + count; stack++) {
        for (int n = 0; n < stack->count * stack->words * pass->shifts * parts; n++) {
            const int word = n / parts;
            const int beside = word / pass->shifts / stack->words, below = word / pass->shifts % stack->words;
            double weights[4] = {0}, gain = 0, loss = 0;
            for (int tap = 0; tap < pass->across * pass->down; tap++) {
                const int moved = tap - word % pass->shifts;
                const int row = stack->row + below * pass->down + (pass->down > 1 ? moved : 0);
                const int column = stack->column + (beside * pass->across + (pass->down > 1 ? 0 : moved)) * pass->phases;
                const double weight = weights[tap] = cg_part(cg_tap(taps, row, column), pass->split, n % parts);
                exact &= weight >= pass->weights.low && weight <= pass->weights.high;
                exact &= pass->takes_zeros || (pass->kind == CG_FLOAT_WORDS ? (float)weight : weight) != 0;
                *(weight > 0 ? &gain : &loss) += __builtin_fabs(weight);
            }
            exact &= pass->word_limit == 0 || (gain <= pass->word_limit && loss <= pass->word_limit);
            to = cg_put_word(to, pass->kind, weights, pass->across * pass->down, pass->weight_bits);
        }
    }
    return exact;
}

/* The last pass, whose samples span `values` and are seen less `offset`. */
static inline int cg_pack_last_pass(const cg_method *method, const cg_pass *pass, const cg_precision *precision,
    const cg_taps *taps, cg_span values, double offset, cg_packed_filter *packed, char *to)
{
    if (precision->tolerance > 0)
        return cg_pack_pass(pass, taps, 0, 0, to);
    const cg_span sums = cg_sum_span(taps, values);
    const int64_t unit = (int64_t)1 << precision->qbits, rounding = unit / 2;
    const double centre = method->centred ? (double)(((int64_t)(sums.low - method->sums.low) + rounding) >> precision->qbits) : 0;
    const double extra = (double)rounding - centre * (double)unit;
    if (sums.low + extra < method->sums.low || sums.high + extra > method->sums.high || precision->qbits > method->most_qbits)
        return 0;
    if (pass->split && precision->qbits <= pass->split)
        return 0;
    cg_put_word((char *)&packed->centre, CG_INTEGER_WORDS, &centre, 1, pass->sum_bits == 16 ? 16 : 32);
    return cg_pack_pass(pass, taps, offset, extra, to);
}

static inline int cg_pack_method(const cg_method *method, const cg_precision *precision, const cg_taps *taps,
    cg_packed_filter *packed)
{
    char *to = (char *)(packed + 1);
    packed->terms = 1;
    if (!method->passes[1])
        return cg_pack_last_pass(method, method->passes[0], precision, taps, precision->pixels, method->offset, packed, to);

    const int64_t across_bytes = method->passes[0]->packed_bytes;
    char *const second = to + method->most_terms * across_bytes;
    double *const column = precision->factors, *const row = column + taps->height * method->most_terms;
    const cg_taps across = {row, cg_read_double, 1, taps->width, 0}, down = {column, cg_read_double, taps->height, 1, 0};
    if (precision->row_qbits) { /* the rounding depends on each factor's scale */
        for (int i = 0; i < taps->height + taps->width; i++)
            column[i] = taps->read(taps->data, i);
    } else if (!cg_factor(taps, precision->tolerance, row, column)) {
        if (precision->tolerance == 0 || method->passes[0]->stacks)
            return 0;
        packed->terms = cg_factor_in_terms(taps, precision->tolerance, method->most_terms, row, column);
        for (int term = 0; term < packed->terms; term++) {
            const cg_taps own = {row + term * taps->width, cg_read_double, 1, taps->width, 0};
            cg_pack_pass(method->passes[0], &own, 0, 0, to + term * across_bytes);
        }
        const cg_taps columns = {column, cg_read_double, taps->height, method->most_terms, 0};
        return cg_pack_pass(method->passes[1], &columns, 0, 0, second) && packed->terms;
    }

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
    const int exact = cg_pack_pass(method->passes[0], &across, method->offset, (double)rounding - middle * (double)unit, to);
    return exact & cg_pack_last_pass(method, method->passes[1], precision, &down, row_sums, middle, packed, second);
}

/* Takes the first method that is exact. The planner has proved that of the last, unless an FFT stands by. */
static inline void cg_pack_filter(const cg_method *methods, int count, const cg_precision *precision,
    const cg_taps *taps, void *packed)
{
    cg_packed_filter *const head = (cg_packed_filter *)packed;
    head->method = 0;
    head->qbits = precision->qbits;
    while (!(head->exact = (int16_t)cg_pack_method(&methods[head->method], precision, taps, head)) && head->method < count - 1)
        head->method++;
}

#endif
