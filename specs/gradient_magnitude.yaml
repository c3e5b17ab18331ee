# The length of a grey image's gradient, as from cv2.Sobel twice and cv2.magnitude.
#   convgen run specs/gradient_magnitude.yaml specs/photo.jpg -o build/gradient.png --normalize
sobel: &sobel {op: filter2d, from: input, border: reflect, output_dtype: int16}
input: {shape: [H, W], dtype: uint8}
ops:
  - {<<: *sobel, weight: {separable: [[1, 2, 1], [-1, 0, 1]]}}
  - {op: cast, name: dx, dtype: float32}
  - {<<: *sobel, weight: {separable: [[-1, 0, 1], [1, 2, 1]]}}
  - {op: cast, name: dy, dtype: float32}
  - {op: multiply, name: xx, from: [dx, dx]}
  - {op: multiply, name: yy, from: [dy, dy]}
  - {op: add, from: [xx, yy]}
  - {op: activation, activation: sqrt}
