# A 3x3 blur on the model of NVIDIA's PVA, in the Q8 weights that its stock operator takes.
# The height must be even. Add --backend openmp for the same bits at the host's speed.
#   convgen run specs/pva_3x3_uint8.yaml specs/photo.jpg -o build/pva_3x3.png
input: {shape: [H, W, 3], layout: HWC, dtype: uint8}
backend: pva
pva: {device: orin, tile: [128, 128]}
ops:
  - op: filter2d
    qbits: 8
    border: replicate
    weight:
      - [16, 32, 16]
      - [32, 64, 32]
      - [16, 32, 16]
