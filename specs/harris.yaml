# Harris' corner response of a grey image, as from cv2.cornerHarris(image, 3, 3, 0.04).
#   convgen run specs/harris.yaml specs/photo.jpg -o build/corners.npy
sobel: &sobel {op: filter2d, from: input, border: reflect, output_dtype: int16}
scaled: &scaled {op: cast, dtype: float32, scale: 1/3060}   # OpenCV's 4 * 3 * 255
window: &window {op: filter2d, border: reflect, weight: {separable: [[1, 1, 1], [1, 1, 1]]}}
input: {shape: [H, W], dtype: uint8}
ops:
  - {<<: *sobel, weight: {separable: [[1, 2, 1], [-1, 0, 1]]}}
  - {<<: *scaled, name: dx}
  - {<<: *sobel, weight: {separable: [[-1, 0, 1], [1, 2, 1]]}}
  - {<<: *scaled, name: dy}
  - {op: multiply, from: [dx, dx]}
  - {<<: *window, name: xx}
  - {op: multiply, from: [dx, dy]}
  - {<<: *window, name: xy}
  - {op: multiply, from: [dy, dy]}
  - {<<: *window, name: yy}
  - {op: multiply, name: diagonal, from: [xx, yy]}
  - {op: multiply, name: cross, from: [xy, xy]}
  - {op: add, name: trace, from: [xx, yy]}
  - {op: multiply, from: [trace, trace]}
  - {op: affine, name: edge, weight: 0.04}
  - {op: subtract, from: [diagonal, cross, edge]}
