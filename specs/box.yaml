# The mean of each 3x3 window of an RGB photo, rounded: 7282 / 2^16 is near enough to 1/9 to be exact.
#   convgen run specs/box.yaml specs/photo.jpg -o build/box.png
input: {shape: [H, W, 3], layout: HWC, dtype: uint8}
ops:
  - op: filter2d
    weight_dtype: uint16
    qbits: 16
    border: replicate
    weight:
      - [7282, 7282, 7282]
      - [7282, 7282, 7282]
      - [7282, 7282, 7282]
