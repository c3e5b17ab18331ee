# Finds lines in an RGB photo, at half its size: vertical ones in channel 0, horizontal ones in 1.
#   convgen run specs/lines.yaml specs/photo.jpg -o build/lines.npy
input: {shape: [H, W, 3], layout: HWC, dtype: float32}
ops:
  - op: conv2d
    name: lines
    filters: 2
    kernel: 7
    stride: 2
    padding: same
    weight_layout: OIHW
    weight:
      - - &vertical
          - [0, 0, 0, 1, 0, 0, 0]
          - [0, 0, 0, 1, 0, 0, 0]
          - [0, 0, 0, 1, 0, 0, 0]
          - [0, 0, 0, 1, 0, 0, 0]
          - [0, 0, 0, 1, 0, 0, 0]
          - [0, 0, 0, 1, 0, 0, 0]
          - [0, 0, 0, 1, 0, 0, 0]
        - *vertical
        - *vertical
      - - &horizontal
          - [0, 0, 0, 0, 0, 0, 0]
          - [0, 0, 0, 0, 0, 0, 0]
          - [0, 0, 0, 0, 0, 0, 0]
          - [1, 1, 1, 1, 1, 1, 1]
          - [0, 0, 0, 0, 0, 0, 0]
          - [0, 0, 0, 0, 0, 0, 0]
          - [0, 0, 0, 0, 0, 0, 0]
        - *horizontal
        - *horizontal
