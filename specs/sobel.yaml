# The horizontal gradient of each channel of an RGB photo, from -1020 to 1020.
#   convgen run specs/sobel.yaml specs/photo.jpg -o build/sobel.npy
input: {shape: [H, W, 3], layout: HWC, dtype: uint8}
ops:
  - op: filter2d
    output_dtype: int16
    border: reflect
    weight:
      - [-1, 0, 1]
      - [-2, 0, 2]
      - [-1, 0, 1]
