/* What the examples share: checks, the weights, and binary PPM files of 8 bits without comments. */
#ifndef FILES_H
#define FILES_H

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

static inline void require(int condition, const char *subject, const char *complaint)
{
    if (!condition) {
        fprintf(stderr, "%s %s\n", subject, complaint);
        exit(EXIT_FAILURE);
    }
}

static inline void *allocate(size_t bytes)
{
    void *memory = malloc(bytes);
    require(memory != NULL, "memory", "ran out");
    return memory;
}

static inline FILE *open_file(const char *path, const char *mode)
{
    FILE *file = fopen(path, mode);
    require(file != NULL, path, "can't be opened");
    return file;
}

static inline void *read_weights(const char *path, size_t bytes)
{
    void *weights = allocate(bytes);
    FILE *file = open_file(path, "rb");
    require(fread(weights, bytes, 1, file) == 1 && fgetc(file) == EOF, path, "is not this kernel's weights");
    fclose(file);
    return weights;
}

static inline uint8_t *read_ppm(const char *path, int *height, int *width)
{
    FILE *file = open_file(path, "rb");
    int white;
    require(fscanf(file, "P6 %6d %6d %6d", width, height, &white) == 3 && fgetc(file) != EOF
            && *width > 0 && *height > 0 && white == 255,
        path, "is not a binary PPM file of 8 bits, without comments");
    const size_t bytes = (size_t)*height * (size_t)*width * 3;
    uint8_t *pixels = (uint8_t *)allocate(bytes);
    require(fread(pixels, 1, bytes, file) == bytes, path, "is cut short");
    fclose(file);
    return pixels;
}

static inline void write_ppm(const char *path, const uint8_t *pixels, int64_t height, int64_t width)
{
    FILE *file = open_file(path, "wb");
    const size_t bytes = (size_t)(height * width * 3);
    fprintf(file, "P6\n%lld %lld\n255\n", (long long)width, (long long)height);
    require(fwrite(pixels, 1, bytes, file) == bytes && fclose(file) == 0, path, "can't be written");
}

#endif
