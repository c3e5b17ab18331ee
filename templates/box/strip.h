/* Where a strip's columns lie in a box filter's lines. */
#ifndef CONVGEN_BOX_STRIP_H
#define CONVGEN_BOX_STRIP_H

typedef struct {
    int64_t width, stride, step; /* of the window; interleaved channels */
    cg_border border;
    int64_t own_elements, side_elements;
} cg_box_layout;

/* Elements of a source row that are summed down, and their place in a line. */
typedef struct {
    int64_t from, to, count;
} cg_box_run;

typedef struct {
    cg_range columns; /* of the output */
    int64_t pixels;   /* that its windows cover */
    cg_range inside;  /* those that the image has */
    cg_box_run runs[3];
    int run_count;
    int64_t *repeats; /* for each pixel outside, where the line has the one that it repeats */
} cg_box_strip;

/* The columns that one side repeats get a run of their own, unless the first run has them all. */
CG_INLINE void cg_place_box_side(const cg_box_layout *layout, cg_box_strip *strip, int64_t first, cg_range pixels, int64_t width,
    int64_t *repeats)
{
    if (layout->border == CG_CONSTANT || cg_length(pixels) == 0)
        return;
    cg_range repeated = {width, 0};
    for (int64_t i = 0; i < cg_length(pixels); i++) {
        repeats[i] = cg_border_index(first + pixels.begin + i, width, layout->border);
        repeated = cg_between(cg_min(repeated.begin, repeats[i]), cg_max(repeated.end, repeats[i] + 1));
    }
    const cg_box_run *run = strip->runs;
    if (repeated.begin < first + strip->inside.begin || repeated.end > first + strip->inside.end) {
        const int64_t place = layout->own_elements + (strip->run_count - 1) * layout->side_elements;
        const cg_box_run own = {repeated.begin * layout->step, place, cg_length(repeated) * layout->step};
        strip->runs[strip->run_count] = own;
        run += strip->run_count++;
    }
    for (int64_t i = 0; i < cg_length(pixels); i++)
        repeats[i] = repeats[i] * layout->step - run->from + run->to;
}

CG_INLINE void cg_place_box_strip(const cg_box_layout *layout, cg_range columns, int64_t width, cg_box_strip *strip)
{
    const int64_t first = columns.begin * layout->stride - layout->width / 2;
    strip->columns = columns;
    strip->pixels = (cg_length(columns) - 1) * layout->stride + layout->width;
    const cg_range inside = strip->inside = cg_common(cg_first(strip->pixels), cg_between(-first, width - first));
    const cg_box_run own = {(first + inside.begin) * layout->step, inside.begin * layout->step, cg_length(inside) * layout->step};
    strip->runs[0] = own;
    strip->run_count = 1;
    cg_place_box_side(layout, strip, first, cg_first(inside.begin), width, strip->repeats);
    cg_place_box_side(layout, strip, first, cg_between(inside.end, strip->pixels), width, strip->repeats + inside.begin);
}

/* A strip of one plane. Rows are counted from the top of the image's first window. */
typedef struct {
    const cg_tensor *source;
    int64_t image, plane;
    const cg_box_strip *strip;
    char *scratch;
} cg_box_task;

#endif
