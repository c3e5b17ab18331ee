# Turns an RGB photo grey, with the bits of cv2.cvtColor's COLOR_RGB2GRAY. For BGR, reverse the weights.
#   convgen run specs/grey.yaml specs/photo.jpg -o build/grey.png
input: {shape: [H, W, 3], layout: HWC, dtype: uint8}
ops:
  - {op: conv2d, filters: 1, qbits: 15, weight_layout: HWOI, weight: [[[[9798, 19235, 3735]]]]}
