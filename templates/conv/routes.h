/* The way that each of a block's Winograd tiles takes, and its slot in the scratch memory. */
#ifndef CONVGEN_CONV_ROUTES_H
#define CONVGEN_CONV_ROUTES_H

typedef enum { CG_TRANSFORMED, CG_SUMMED_DIRECTLY, CG_ALL_ZERO } cg_way;

typedef struct {
    cg_way way;
    int slot;
} cg_route;

/* Transformed tiles fill the slots from the front, to be multiplied together; the others from the back. */
typedef struct {
    int front, back;
} cg_slots;

CG_INLINE cg_route cg_take_slot(cg_slots *slots, cg_way way)
{
    const cg_route route = {way, way == CG_TRANSFORMED ? slots->front++ : way == CG_SUMMED_DIRECTLY ? --slots->back : 0};
    return route;
}

#endif
