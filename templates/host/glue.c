/* The part of a Python module that is not cffi's own. */
#include "glue.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sys/mman.h>
#ifdef _OPENMP
#include <omp.h>
#endif

/* libgomp keeps a pool of workers for each thread that starts a team. A child of fork inherits the
 * pool but not the workers, and would wait for them for ever. So the pool is ended before a fork.
 * Where that was not done, the thread is stranded, and leaves its teams to a new thread. */
static uintptr_t stranded_thread;
static _Thread_local int pool_was_ended;

static int is_stranded(void) { return stranded_thread && stranded_thread == (uintptr_t)pthread_self(); }

typedef struct {
    const cg_arguments *arguments;
    void *const *ports;
    const size_t *pitches;
    void *workspace;
    int threads, status;
} errand;

static inline void *run_errand(void *argument)
{
    errand *const e = argument;
    e->status = cg_entry_run(e->arguments->packed, e->ports, e->pitches, e->workspace, e->arguments->extents, e->threads, NULL);
    return NULL;
}

static int run_on_new_thread(errand e)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, run_errand, &e) == 0) {
        pthread_join(thread, NULL);
    } else {
        e.threads = 1;
        run_errand(&e);
    }
    return e.status;
}

int cg_run_arrays(const cg_arguments *arguments, void *const *ports, const size_t *pitches, void *workspace)
{
    errand e = {arguments, ports, pitches, workspace, arguments->threads, 0};
    if (arguments->threads > 1 && is_stranded())
        return run_on_new_thread(e);
    run_errand(&e);
    return e.status;
}

int cg_run_pair(const cg_arguments *arguments, void *input, void *output, void *workspace, size_t workspace_bytes)
{
    void *const ports[] = {input, output};
    const size_t dense[] = {0, 0};
    const uintptr_t misaligned = ((uintptr_t)input & (arguments->input_alignment - 1)) | ((uintptr_t)output & (arguments->output_alignment - 1));
    return misaligned || workspace_bytes < arguments->workspace_bytes ? -1 : cg_run_arrays(arguments, ports, dense, workspace);
}

static _Thread_local struct {
    void *start;
    size_t bytes;
} weights_file;

/* So that only one stage's weights are in memory beside the packed ones. */
static void put_weights_away(void) { madvise(weights_file.start, weights_file.bytes, MADV_DONTNEED); }

int cg_pack(void *weights, size_t file_bytes, void *packed)
{
    weights_file.start = weights;
    weights_file.bytes = file_bytes;
    return cg_entry_pack(weights, packed, file_bytes ? put_weights_away : NULL);
}

size_t cg_bytes_to_boundary(const void *pointer, size_t alignment)
{
    return (0 - (uintptr_t)pointer) % alignment;
}

int cg_processors(void)
{
#ifdef _OPENMP
    return omp_get_num_procs();
#else
    return 1;
#endif
}

/* Another package may have brought the libgomp that this kernel uses, and it may be too old to end
 * its pool. So the function is not linked, but sought in that very library. */
static int end_pool(void)
{
#ifdef _OPENMP
    enum { PAUSE_SOFT = 1 };
    Dl_info runtime;
    void *const handle = dladdr((void *)omp_get_num_procs, &runtime) ? dlopen(runtime.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (!handle)
        return 0;
    int (*const pause_all)(int) = (int (*)(int))dlsym(handle, "omp_pause_resource_all");
    dlclose(handle);
    return pause_all && pause_all(PAUSE_SOFT) == 0;
#else
    return 1;
#endif
}

void cg_strand(uintptr_t thread) { stranded_thread = thread; }
void cg_before_fork(void) { pool_was_ended = !is_stranded() && end_pool(); }
void cg_in_child(void) { cg_strand(pool_was_ended ? 0 : (uintptr_t)pthread_self()); }
