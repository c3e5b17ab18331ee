/* Doubles the size of a photo with the kernel that specs/espcn.yaml describes.
 *
 *     upscale espcn.weights photo.ppm large.ppm [threads] */
#include "upscaler.h"

int main(int count, char **arguments)
{
    require(count == 4 || count == 5, "usage:", "upscale espcn.weights photo.ppm large.ppm [threads]");
    const int threads = count == 5 ? atoi(arguments[4]) : 1;
    require(threads >= 1, "threads", "must be 1 or more");
    const char *lacking = espcn_missing_instructions();
    require(lacking == NULL, "this CPU lacks some of", lacking);

    void *packed = load_and_pack_weights(arguments[1]);
    int height, width;
    uint8_t *input = read_ppm(arguments[2], &height, &width);

    int64_t output_height, output_width;
    check(espcn_output_size(1, height, width, &output_height, &output_width));
    uint8_t *output = (uint8_t *)allocate((size_t)(output_height * output_width * 3));
    void *workspace = allocate(espcn_workspace_bytes(1, height, width, threads));
    check(espcn_run(packed, input, output, workspace, 1, height, width, threads, 0, 0));
    write_ppm(arguments[3], output, output_height, output_width);

    free(workspace);
    free(output);
    free(input);
    free(packed);
    return EXIT_SUCCESS;
}
