# tf.nn.depth_to_space(x, 2): as shuffle_pytorch.yaml, in TensorFlow's layout and channel order.
input: {shape: [N, H, W, 12], layout: NHWC, dtype: float32}
ops:
  - {op: pixel_shuffle, scale: 2, mode: tensorflow}
