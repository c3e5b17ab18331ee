/* Places between pixels, exact at any size. */
#ifndef CONVGEN_RESAMPLE_POSITION_H
#define CONVGEN_RESAMPLE_POSITION_H

/* pixel + rest / divisor, where the rest is from 0 up to the divisor. */
typedef struct {
    int64_t pixel, rest, divisor;
} cg_position;

/* (step * i + start) / divisor. The product may not fit 64 bits, but its remainder does. */
CG_INLINE cg_position cg_position_of(int64_t i, int64_t step, int64_t start, int64_t divisor)
{
    const int64_t estimate = (int64_t)(((double)step * (double)i + (double)start) / (double)divisor);
    const uint64_t rest = (uint64_t)step * (uint64_t)i + (uint64_t)start - (uint64_t)estimate * (uint64_t)divisor;
    cg_position at = {estimate, (int64_t)rest, divisor};
    while (at.rest < 0)
        at.pixel--, at.rest += divisor;
    while (at.rest >= divisor)
        at.pixel++, at.rest -= divisor;
    return at;
}

#endif
