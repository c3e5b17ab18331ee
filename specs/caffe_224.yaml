# The first layer of VGG, lowered as Caffe does it: im2col, then a matrix product.
# `convgen explain specs/caffe_224.yaml` shows Caffe's shapes and offsets. Weights come from bind.
input: {shape: [1, 3, 224, 224], layout: NCHW, dtype: float32}
ops:
  - {op: conv2d, name: conv1, filters: 64, kernel: 3, padding: 1, bias: true, algorithm: im2col}
