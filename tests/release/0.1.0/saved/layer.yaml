input: {shape: [N, 2, H, W], layout: NCHW}
ops:
  - {op: conv2d, name: conv, filters: 3, kernel: 3, bias: true}
