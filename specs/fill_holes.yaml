# Blurs an image that has NaN for missing pixels: each result is the weighted mean of the known
# pixels in its window. Only where the window holds none does NaN remain.
#   convgen run specs/fill_holes.yaml specs/photo.jpg -o build/filled.png
blur: &blur {op: filter2d, weight: {gaussian: 1.5}, border: symmetric}
input: {shape: [H, W], dtype: float32}
ops:
  - {op: activation, activation: {replace_nan: 0}}
  - {<<: *blur, name: sum}
  - {op: activation, from: input, activation: isnan}
  - {op: affine, weight: -1, bias: 1}
  - {<<: *blur, name: known}
  - {op: divide, from: [sum, known]}
