# Doubles the size of an RGB photo, more sharply than bicubic interpolation does.
# An ESPCN (Shi et al., 2016), trained by examples/espcn/train.py.
#   convgen run specs/espcn.yaml specs/photo.jpg -o build/photo-2x.png
input: {shape: [H, W, 3], layout: HWC, dtype: uint8}
weights: espcn.npz
ops:
  - {op: cast, dtype: float32, scale: 1/255}
  - {op: conv2d, name: features, filters: 64, kernel: 5, padding: same, border: replicate, bias: true, activation: relu}
  - {op: conv2d, name: mapping, filters: 32, kernel: 3, padding: same, border: replicate, bias: true, activation: relu}
  - {op: conv2d, name: subpixels, filters: 12, kernel: 3, padding: same, border: replicate, bias: true}
  - {op: pixel_shuffle, scale: 2, mode: pytorch}
  - {op: cast, dtype: uint8, scale: 255}
