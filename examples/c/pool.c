/* Doubles the size of a photo on threads of its own, with no OpenMP. Each thread takes the next
 * stripe of the output that nobody has begun, until none is left.
 *
 *     pool espcn.weights photo.ppm large.ppm [threads] */
#include <pthread.h>
#include <stdatomic.h>

#include "upscaler.h"

enum { STRIPE_ROWS = 64, MOST_THREADS = 256 };

typedef struct {
    const void *packed;
    const uint8_t *input;
    uint8_t *output;
    int64_t height, width, output_height;
    atomic_llong next_row;
} picture;

static void *work(void *argument)
{
    picture *const shared = argument;
    void *workspace = allocate(espcn_workspace_bytes(1, shared->height, shared->width, 1));
    for (int64_t row; (row = atomic_fetch_add(&shared->next_row, STRIPE_ROWS)) < shared->output_height;) {
        const int64_t left = shared->output_height - row;
        check(espcn_run_rows(shared->packed, shared->input, shared->output, workspace, 1, shared->height, shared->width, 1, 0, 0,
            row, left < STRIPE_ROWS ? left : STRIPE_ROWS));
    }
    free(workspace);
    return NULL;
}

int main(int count, char **arguments)
{
    require(count == 4 || count == 5, "usage:", "pool espcn.weights photo.ppm large.ppm [threads]");
    const int threads = count == 5 ? atoi(arguments[4]) : 4;
    require(threads >= 1 && threads <= MOST_THREADS, "threads", "must be from 1 to 256");

    void *packed = load_and_pack_weights(arguments[1]);
    int height, width;
    uint8_t *input = read_ppm(arguments[2], &height, &width);
    int64_t output_height, output_width;
    check(espcn_output_size(1, height, width, &output_height, &output_width));
    picture shared = {packed, input, allocate((size_t)(output_height * output_width * 3)), height, width, output_height, 0};

    pthread_t pool[MOST_THREADS];
    for (int i = 0; i < threads; i++)
        require(pthread_create(&pool[i], NULL, work, &shared) == 0, "a thread", "can't be started");
    for (int i = 0; i < threads; i++)
        pthread_join(pool[i], NULL);
    write_ppm(arguments[3], shared.output, output_height, output_width);

    free(shared.output);
    free(input);
    free(packed);
    return EXIT_SUCCESS;
}
