# A 5x5 Gaussian of a 16-bit grey image on the model of NVIDIA's PVA, in Q16 weights.
# The height must be even.
#   convgen run specs/pva_5x5_uint16.yaml specs/photo.jpg -o build/pva_5x5.png
input: {shape: [H, W], layout: HW, dtype: uint16}
backend: pva
pva: {device: thor, tile: [128, 128]}
ops:
  - op: filter2d
    qbits: 16
    border: replicate
    weight:
      - [256, 1024, 1536, 1024, 256]
      - [1024, 4096, 6144, 4096, 1024]
      - [1536, 6144, 9216, 6144, 1536]
      - [1024, 4096, 6144, 4096, 1024]
      - [256, 1024, 1536, 1024, 256]
