# The mean of each 3x3 window of an RGB photo, rounded. A larger box takes little longer.
#   convgen run specs/box.yaml specs/photo.jpg -o build/box.png
input: {shape: [H, W, 3], layout: HWC, dtype: uint8}
ops:
  - {op: filter2d, weight: {box: 3}, border: replicate}
