# torch.nn.PixelShuffle(2): the last layer of an upscaler, from 12 channels to RGB at twice the size.
input: {shape: [N, 12, H, W], layout: NCHW, dtype: float32}
ops:
  - {op: pixel_shuffle, scale: 2, mode: pytorch}
