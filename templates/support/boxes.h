/* Cuts a stage's work into boxes. This is the only place that decides which thread gets what. */
#ifndef CONVGEN_BOXES_H
#define CONVGEN_BOXES_H

/* What a core says of its work. Lengths count steps, and costs the time of one step. */
typedef struct {
    int64_t images, rows, columns; /* of a tile; only a volume's has several images */
    int64_t units;
    int anchored, in_order; /* see cg_box */
    float box_cost;         /* such as fetching all weights */
    float repeated;         /* the share of the work that each piece of the units does again */
    float extra_rows, extra_columns; /* that a box reads beyond its own */
} cg_grain;

typedef enum { CG_BY_IMAGES, CG_BY_UNITS, CG_BY_COLUMNS, CG_BY_ROWS, CG_BY_ORDER, CG_CUTS } cg_cut;

/* The rows from the start of the box's first tile, which may lie above the image. */
CG_INLINE cg_range cg_tiled_rows(const cg_box *box, const cg_grain *grain)
{
    const int64_t top = box->rows.begin;
    return cg_between(grain->anchored ? cg_tile_start(top, grain->rows, box->tile_origin) : top, box->rows.end);
}

CG_INLINE int cg_is_empty(const cg_box *box)
{
    return cg_length(box->images) <= 0 || cg_length(box->rows) <= 0 || cg_length(box->columns) <= 0 || cg_length(box->units) <= 0;
}

/* The time of the largest piece, if the box is cut into `pieces` in this way. */
CG_NOINLINE float cg_piece_cost(const cg_box *box, const cg_grain *grain, cg_cut cut, int64_t pieces)
{
    int64_t counts[CG_CUTS] = {
        cg_ceil_div(cg_length(box->images), grain->images), cg_length(box->units), cg_ceil_div(cg_length(box->columns), grain->columns),
        cg_ceil_div(cg_length(cg_tiled_rows(box, grain)), grain->rows), box->parts,
    };
    counts[cut] = cut == CG_BY_ORDER ? counts[cut] * pieces : cg_ceil_div(counts[cut], pieces);
    const int64_t tiles = cg_ceil_div(counts[CG_BY_IMAGES] * counts[CG_BY_ROWS] * counts[CG_BY_COLUMNS], counts[CG_BY_ORDER]);
    const int64_t across = cg_min(tiles, counts[CG_BY_COLUMNS]);
    const float rows = (float)(tiles * grain->rows) / (float)across;
    /* An anchored tile is computed whole; any other ends where the box does. */
    const float columns = (float)cg_min(across * grain->columns, grain->anchored ? INT64_MAX : cg_length(box->columns));
    const float images = (float)cg_ceil_div(counts[CG_BY_IMAGES], counts[CG_BY_ORDER]);
    const float steps = (rows + images * grain->extra_rows) * (columns + grain->extra_columns) * (float)grain->images;
    return (steps + grain->box_cost) * (float)counts[CG_BY_UNITS] / (float)grain->units + steps * grain->repeated;
}

CG_INLINE void cg_take_piece(cg_box *box, const cg_grain *grain, cg_cut cut, int64_t piece, int64_t pieces)
{
    switch (cut) {
    case CG_BY_IMAGES: box->images = cg_share_tiles(box->images, grain->images, piece, pieces); break;
    case CG_BY_UNITS: box->units = cg_share_tiles(box->units, 1, piece, pieces); break;
    case CG_BY_COLUMNS: box->columns = cg_share_tiles(box->columns, grain->columns, piece, pieces); break;
    case CG_BY_ROWS: box->rows = cg_common(box->rows, cg_share_tiles(cg_tiled_rows(box, grain), grain->rows, piece, pieces)); break;
    case CG_BY_ORDER: box->part = box->part * pieces + piece, box->parts *= pieces; break;
    case CG_CUTS: break;
    }
}

/* Narrows `box` to one of `count` that cover it: for each prime factor, by the cut that costs least.
 * Alike stages are cut alike, so a thread mostly reads what it wrote itself. */
CG_NOINLINE void cg_narrow_box(cg_box *box, const cg_grain *grain, int64_t index, int64_t count)
{
    for (int64_t pieces = 2; count > 1 && !cg_is_empty(box); pieces++) {
        for (; count % pieces == 0 && !cg_is_empty(box); index %= count) {
            cg_cut best = CG_BY_IMAGES;
            float least = cg_piece_cost(box, grain, best, pieces);
            for (int cut = CG_BY_UNITS; cut <= (grain->in_order ? CG_BY_ORDER : CG_BY_ROWS); cut++) {
                const float cost = cg_piece_cost(box, grain, (cg_cut)cut, pieces);
                if (cost < least)
                    least = cost, best = (cg_cut)cut;
            }
            count /= pieces;
            cg_take_piece(box, grain, best, index / count, pieces);
        }
    }
}

#endif
