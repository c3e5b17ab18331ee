/* What a stage's core is given to do. */
#ifndef CONVGEN_JOB_H
#define CONVGEN_JOB_H

/* A piece of a stage's work. Rows and columns count steps, each of which writes one pixel or, in a
 * shuffle or a transposed convolution, a block of them. Units are pieces of the output's channels. */
typedef struct {
    cg_range images, rows, columns, units;
    int64_t part, parts; /* of all that, for a core that takes its tiles in reading order */
    int64_t tile_origin; /* a row of tiles starts at this step, for a core whose tiles are anchored */
    int64_t volume, band; /* for the driver alone, as is the next */
    int carries;
} cg_box;

typedef struct {
    const cg_tensor *const *sources;
    const cg_tensor *output;
    cg_box box;
    int64_t boxes;        /* how many such boxes the threads do between them */
    cg_range stored_rows; /* of the output: the box's steps leave any others alone */
    cg_range stored_slices; /* the same, where its images are those of a volume */
    const void *packed;   /* what the stage's pack function wrote */
    void *scratch;        /* this thread's own, on a cache line; not kept between jobs */
} cg_job;

#endif
