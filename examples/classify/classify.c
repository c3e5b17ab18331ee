/* Prints what a photo most likely shows.
 *
 *     classify resnet18.weights labels.txt photo.ppm */
#include "../c/files.h"
#include "resnet18.h"

enum { CLASSES = 1000, THREADS = 1 };

static void check(int status) { require(status == 0, "the kernel refused:", resnet18_status_text(status)); }

int main(int count, char **arguments)
{
    require(count == 4, "usage:", "classify resnet18.weights labels.txt photo.ppm");
    const char *lacking = resnet18_missing_instructions();
    require(lacking == NULL, "this CPU lacks some of", lacking);

    resnet18_weights *weights = (resnet18_weights *)read_weights(arguments[1], sizeof *weights);
    void *packed = allocate(resnet18_packed_bytes());
    check(resnet18_pack(weights, packed));
    free(weights);

    int height, width;
    uint8_t *pixels = read_ppm(arguments[3], &height, &width);
    void *workspace = allocate(resnet18_workspace_bytes(1, height, width, THREADS));
    float chances[CLASSES];
    check(resnet18_run(packed, pixels, chances, workspace, 1, height, width, THREADS, 0, 0));

    int best = 0;
    for (int i = 1; i < CLASSES; i++)
        best = chances[i] > chances[best] ? i : best;
    char label[256];
    FILE *labels = open_file(arguments[2], "r");
    for (int i = 0; i <= best; i++)
        require(fgets(label, sizeof label, labels) != NULL, arguments[2], "has too few lines");
    printf("%3.0f%% %s", 100 * chances[best], label);

    fclose(labels);
    free(workspace);
    free(pixels);
    free(packed);
    return EXIT_SUCCESS;
}
