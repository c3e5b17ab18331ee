# Sharpens an RGB photo by subtracting its Laplacian. Runs on the PVA too.
#   convgen run specs/sharpen.yaml specs/photo.jpg -o build/sharpen.png
input: {shape: [H, W, 3], layout: HWC, dtype: uint8}
ops:
  - op: filter2d
    border: replicate
    weight:
      - [0, -1, 0]
      - [-1, 5, -1]
      - [0, -1, 0]
