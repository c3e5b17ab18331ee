# Blurs an RGB photo with the 5x5 binomial kernel, a Gaussian of sigma 1. Runs on the PVA too.
#   convgen run specs/gaussian.yaml specs/photo.jpg -o build/gaussian.png
input: {shape: [H, W, 3], layout: HWC, dtype: uint8}
ops:
  - op: filter2d
    qbits: 8
    border: replicate
    weight:
      - [1, 4, 6, 4, 1]
      - [4, 16, 24, 16, 4]
      - [6, 24, 36, 24, 6]
      - [4, 16, 24, 16, 4]
      - [1, 4, 6, 4, 1]
