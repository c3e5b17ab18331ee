/* The tables that describe a kernel, which NAME.c fills in; and what one call works out from them. */
#ifndef CONVGEN_PLAN_H
#define CONVGEN_PLAN_H

enum { CG_WHOLE = -1 };

/* Bands go along a tensor's first axis, and the tables' rows are those of that axis: an image's
 * rows, a signal's columns, or a volume's slices. A stage's core sees one of these as its images. */
typedef enum {
    CG_IMAGES,
    CG_SIGNALS,  /* each is one row */
    CG_SLICES,   /* of one volume */
    CG_SIDEWAYS, /* of one volume: image y has row y of each slice */
    CG_STACKED,  /* one volume, with its slices one below the other */
} cg_face;

typedef struct {
    int depth, height, width, length; /* indices into the sizes; the last is that of the first axis */
    int64_t planes, pixel_bytes, element_bytes;
    int batched; /* or one image serves the whole batch */
    int segment; /* the only one that uses it, or CG_WHOLE */
    int slot;    /* buffers of one slot share their memory, and follow each other in the table */
    int64_t unit_rows, lag, kept_rows; /* gained for each unit of a band; behind the first; read by later bands */
} cg_buffer_plan;

/* Some channels of a buffer. Tensors are numbered: first the buffers, then the views. */
typedef struct {
    int buffer;
    int64_t first_plane, first_byte;
} cg_view_plan;

/* Step q reads rows q * stride + first to q * stride + last. With a stride of 0, it reads any. */
typedef struct {
    int tensor;
    int64_t stride, first, last;
} cg_source_plan;

/* Step q writes `count` rows, or columns, from q * scale + first on. */
typedef struct {
    int64_t scale, first, count;
} cg_stepping;

typedef struct {
    void (*run)(const cg_job *job);
    int first_source, source_count, output;
    int64_t packed_offset;
    double step_cycles;
    cg_face face;
    cg_stepping rows, columns, banded; /* the last is along the first axis */
    cg_grain grain;
    int64_t unit_steps, lag, tile; /* along that: done for each unit of a band; behind the first; never apart */
    int saved, restored;           /* the signals whose columns are carried before it, or 0 */
} cg_stage_plan;

/* Stages that bands of rows pass through together. Its rows and pixels are its first stage's. */
typedef struct {
    int first_stage, stage_count;
    int64_t unit_rows, least_units, most_units; /* a band is a whole number of units; none: no bands */
    int64_t band_pixels, thread_pixels; /* what suits the caches; what keeps a thread busy */
    int64_t kept_rows; /* of a band, that take as much memory as all rows kept between bands */
} cg_segment_plan;

typedef struct {
    const cg_buffer_plan *buffers; /* the inputs, the outputs, then those inside the kernel */
    const cg_view_plan *views;
    const cg_source_plan *sources;
    const cg_stage_plan *stages;
    const cg_segment_plan *segments;
    int input_count, port_count, buffer_count, view_count, source_count, stage_count, segment_count;
    int rank, most_sources;   /* the spatial axes; of one stage */
    int64_t scratch_bytes;    /* for each thread */
    int64_t whole_bytes;      /* the most that the whole buffers of several images should take */
    int any_height;           /* one workspace can do for all heights */
    double cycles_per_thread; /* less work than this does not pay for a thread */
    double cycles_per_box;    /* nor does less than this pay for sharing a stage */
} cg_plan;

typedef struct {
    int64_t band_units; /* 0 where the image is a single band, and goes through each stage whole */
    int64_t images;     /* taken at once */
} cg_segment_work;

typedef struct {
    cg_range steps; /* that the call needs, along the first axis */
    int64_t origin; /* a tile starts at this one */
    cg_range needed; /* of the output, along that axis */
    cg_range rows, columns, stored_rows; /* of an image; the first is not set if that is the first axis */
} cg_stage_work;

/* A count that threads change, on cache lines of its own: x86 fetches them in pairs. */
typedef struct {
    int64_t value;
    char gap[2 * CG_LINE - sizeof(int64_t)];
} cg_counter;

/* All pointers but the first three lead into the workspace. */
typedef struct {
    const cg_plan *plan;
    const int64_t *sizes;
    const char *packed;
    int64_t batch, images; /* in all, and taken through the whole kernel at once */
    int threads;
    cg_tensor *tensors;
    const cg_tensor **sources;
    cg_range *needed_rows; /* of each buffer */
    cg_stage_work *stages;
    cg_segment_work *segments;
    cg_counter *counters; /* one for each thread, and one more */
    char *scratch;
    int64_t scratch_pitch, faces_bytes; /* a thread's faces lie before its scratch memory */
} cg_call;

CG_INLINE int cg_buffer_of(const cg_plan *plan, int tensor)
{
    return tensor < plan->buffer_count ? tensor : plan->views[tensor - plan->buffer_count].buffer;
}

CG_INLINE int64_t cg_pixels(const cg_buffer_plan *buffer, const int64_t *sizes)
{
    return sizes[buffer->depth] * sizes[buffer->height] * sizes[buffer->width];
}

CG_INLINE int cg_bands_rows(cg_face face) { return face == CG_IMAGES || face == CG_SIDEWAYS; }

CG_INLINE const cg_buffer_plan *cg_written_by(const cg_plan *plan, int stage)
{
    return &plan->buffers[cg_buffer_of(plan, plan->stages[stage].output)];
}

#endif
