# Its weights are int8, int16 and float32, with padding between them in the struct.
input: {shape: [H, W, 2], layout: HWC, dtype: uint8}
weights: mixed.npz
ops:
  - {op: filter2d, name: bytes, kernel: 3, weight_dtype: int8, qbits: 2, output_dtype: int16}
  - {op: filter2d, name: words, kernel: [2, 3], weight_dtype: int16, qbits: 8, border: replicate}
  - {op: cast, dtype: float32, scale: 1/256}
  - {op: conv2d, name: conv, filters: 3, kernel: [1, 3], bias: true, weight_layout: HWIO}
  - {op: conv_transpose2d, name: up, filters: 2, kernel: 2, stride: 2, weight_layout: IOHW}
