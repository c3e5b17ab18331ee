# A grey image's Gaussian pyramid, with the bits of cv2.pyrDown, and its Laplacian pyramid: each
# level less cv2.pyrUp of the next. Halves of odd sizes round up.
#   convgen explain specs/pyramid.yaml --shape H=427,W=641
down: &down
  op: filter2d
  stride: 2
  border: reflect
  qbits: 8
  weight: {separable: [[1, 4, 6, 4, 1], [1, 4, 6, 4, 1]]}
up: &up
  op: conv_transpose2d
  filters: 1
  stride: 2
  padding: 2
  output_padding: 1
  border: pyramid
  qbits: 6
  weight: [[1, 4, 6, 4, 1], [4, 16, 24, 16, 4], [6, 24, 36, 24, 6], [4, 16, 24, 16, 4], [1, 4, 6, 4, 1]]
input: {shape: [H, W], dtype: uint8}
ops:
  - {<<: *down, name: half}
  - {<<: *down, name: quarter}

  - {<<: *up, from: half}
  - {op: slice, like: input}
  - {op: cast, name: blurred, dtype: int16}
  - {op: cast, name: image, from: input, dtype: int16}
  - {op: subtract, name: detail, from: [image, blurred]}

  - {<<: *up, from: quarter}
  - {op: slice, like: half}
  - {op: cast, name: half_blurred, dtype: int16}
  - {op: cast, name: half_image, from: half, dtype: int16}
  - {op: subtract, name: half_detail, from: [half_image, half_blurred]}
outputs: [half, quarter, detail, half_detail]
