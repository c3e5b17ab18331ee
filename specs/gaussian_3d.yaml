# Blurs a 16-bit stack whose slices lie twice as far apart as its pixels. Each result is within one step.
#   convgen run specs/gaussian_3d.yaml stack.tif -o build/smooth.tif
input: {shape: [D, H, W], layout: DHW, dtype: uint16}
ops:
  - {op: filter3d, weight: {gaussian: [1, 2, 2]}, border: symmetric}
