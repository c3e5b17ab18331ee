# Smears an RGB photo along a diagonal of nine pixels. The zeros cost nothing.
#   convgen run specs/motion_blur.yaml specs/photo.jpg -o build/motion_blur.png
input: {shape: [H, W, 3], layout: HWC, dtype: uint8}
ops:
  - op: filter2d
    qbits: 4
    border: replicate
    weight:
      - [1, 0, 0, 0, 0, 0, 0, 0, 0]
      - [0, 2, 0, 0, 0, 0, 0, 0, 0]
      - [0, 0, 2, 0, 0, 0, 0, 0, 0]
      - [0, 0, 0, 2, 0, 0, 0, 0, 0]
      - [0, 0, 0, 0, 2, 0, 0, 0, 0]
      - [0, 0, 0, 0, 0, 2, 0, 0, 0]
      - [0, 0, 0, 0, 0, 0, 2, 0, 0]
      - [0, 0, 0, 0, 0, 0, 0, 2, 0]
      - [0, 0, 0, 0, 0, 0, 0, 0, 1]
