# Sharpens an RGB photo by 1.5 times its difference from a blur. It stays in integers throughout.
#   convgen run specs/unsharp_mask.yaml specs/photo.jpg -o build/unsharp.png
input: {shape: [H, W, 3], layout: HWC, dtype: uint8}
ops:
  - {op: filter2d, weight: {separable: [[1, 4, 6, 4, 1], [1, 4, 6, 4, 1]]}, qbits: 8, border: reflect}
  - {op: cast, name: blurred, dtype: int16}
  - {op: cast, name: photo, from: input, dtype: int16}
  - {op: subtract, from: [photo, blurred]}
  - {op: cast, name: detail, dtype: int16, scale: 1.5}
  - {op: add, from: [photo, detail]}
  - {op: cast, dtype: uint8}
