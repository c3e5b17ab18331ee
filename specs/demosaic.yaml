# Bilinear demosaicing of an RGGB Bayer mosaic into RGB. It has the bits of cv2.cvtColor's
# COLOR_BayerRGGB2RGB, except in the outermost pixels, which OpenCV copies from their neighbours.
# Each 2x2 cell's twelve values come from the 4x4 window around it, and are shuffled into place.
#   convgen explain specs/demosaic.yaml
input: {shape: [H, W, 1], layout: HWC, dtype: uint8, multiple_of: 2}
ops:
  - op: conv2d
    filters: 12
    stride: 2
    padding: 1
    border: reflect
    qbits: 2
    weight_layout: OIHW
    weight:
      # Red, green and blue at the red pixel
      - [[[0, 0, 0, 0], [0, 4, 0, 0], [0, 0, 0, 0], [0, 0, 0, 0]]]
      - [[[0, 1, 0, 0], [1, 0, 1, 0], [0, 1, 0, 0], [0, 0, 0, 0]]]
      - [[[1, 0, 1, 0], [0, 0, 0, 0], [1, 0, 1, 0], [0, 0, 0, 0]]]
      # Red, green and blue at the green one beside it
      - [[[0, 0, 0, 0], [0, 2, 0, 2], [0, 0, 0, 0], [0, 0, 0, 0]]]
      - [[[0, 0, 0, 0], [0, 0, 4, 0], [0, 0, 0, 0], [0, 0, 0, 0]]]
      - [[[0, 0, 2, 0], [0, 0, 0, 0], [0, 0, 2, 0], [0, 0, 0, 0]]]
      # Red, green and blue at the green one below it
      - [[[0, 0, 0, 0], [0, 2, 0, 0], [0, 0, 0, 0], [0, 2, 0, 0]]]
      - [[[0, 0, 0, 0], [0, 0, 0, 0], [0, 4, 0, 0], [0, 0, 0, 0]]]
      - [[[0, 0, 0, 0], [0, 0, 0, 0], [2, 0, 2, 0], [0, 0, 0, 0]]]
      # Red, green and blue at the blue one
      - [[[0, 0, 0, 0], [0, 1, 0, 1], [0, 0, 0, 0], [0, 1, 0, 1]]]
      - [[[0, 0, 0, 0], [0, 0, 1, 0], [0, 1, 0, 1], [0, 0, 1, 0]]]
      - [[[0, 0, 0, 0], [0, 0, 0, 0], [0, 0, 4, 0], [0, 0, 0, 0]]]
  - {op: pixel_shuffle, scale: 2, mode: dcr}
