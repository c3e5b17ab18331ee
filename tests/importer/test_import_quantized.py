"""Quantised models, against ONNX Runtime's exact mode."""

import numpy as np
import pytest
import yaml

import convgen

onnxruntime = pytest.importorskip("onnxruntime")
RNG = np.random.default_rng(0)
F32 = np.float32


def exactly(model, x):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, options).run(None, {"x": x})[0]


def ops_of(spec):
    return yaml.safe_load(spec.read_text())["ops"]


def whole(*shape, dtype="int8"):
    return RNG.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def floats(*shape):
    return RNG.normal(0, 0.2, shape).astype(F32)


def quantize(model, x, per_channel=True, kind="QUInt8"):
    from onnxruntime import quantization

    batches, path = iter([{"x": x}, None]), model.with_name("q.onnx")
    reader = type("Reader", (), {"get_next": lambda _: next(batches)})()
    dtype = quantization.QuantType[kind]
    quantization.quantize_static(
        model, path, reader, per_channel=per_channel, activation_type=dtype
    )
    return path


@pytest.mark.parametrize(("per_channel", "kind"), [(True, "QUInt8"), (False, "QInt8")])
def test_the_runtimes_quantiser_gives_ops_on_integers(imported, written, per_channel, kind):
    model = written(
        """a = Conv<pads=[1,1,1,1]>(x, w1, b1)  r = Relu(a)
        p = MaxPool<kernel_shape=[2,2], strides=[2,2]>(r)
        t = ConvTranspose<strides=[2,2]>(p, w2)  s = Add(t, r)  g = Sigmoid(s)  m = Mul(s, g)
        c = Concat<axis=1>(m, r)  v = GlobalAveragePool(c)  f = Flatten(v)
        e = Gemm<transB=1>(f, w3, b3)  y = Unsqueeze(e, axes)""",
        x="float[1, 3, 8, 8]",
        opset=17,
        **{"w1": floats(8, 3, 3, 3), "b1": floats(8), "w2": floats(8, 8, 2, 2)},
        **{"w3": floats(40, 16), "b3": floats(40), "axes": np.array([2, 3])},
    )
    x = floats(1, 3, 8, 8) * 5
    quantized = quantize(model, x, per_channel, kind)
    spec, expected = imported(quantized), exactly(quantized, x)
    layers = [op for op in ops_of(spec) if "filters" in op]
    assert len(layers) == 3 and all("quantize" in op for op in layers)
    assert [op["op"] for op in ops_of(spec)].count("cast") == 2
    error, cost = (
        np.abs(y - expected).mean() for y in (convgen.reference(spec, x), exactly(model, x))
    )
    assert error < cost / 4


def test_a_compact_upscaler_is_nearer_to_the_runtime_than_to_its_floats(imported, written):
    model = written(
        """a = Conv<pads=[1,1,1,1]>(x, w1, b1)  p = PRelu(a, slopes)
        c = Conv<pads=[1,1,1,1]>(p, w2)
        d = DepthToSpace<blocksize=2, mode="CRD">(c)
        r = Resize<mode="nearest", nearest_mode="floor",
            coordinate_transformation_mode="asymmetric">(x, , scales)
        y = Add(d, r)""",
        x="float[1, 3, H, W]",
        opset=17,
        **{"w1": floats(8, 3, 3, 3), "b1": floats(8), "slopes": floats(8, 1, 1)},
        **{"w2": floats(12, 8, 3, 3), "scales": F32([1, 1, 2, 2])},
    )
    x = floats(1, 3, 9, 11)
    quantized = quantize(model, x)
    spec, expected = imported(quantized), exactly(quantized, x)
    assert sum("instruction" in stage for stage in convgen.explain(spec)["stages"]) == 2
    error, cost = (
        np.abs(y - expected).mean() for y in (convgen.reference(spec, x), exactly(model, x))
    )
    assert error < cost / 4


def test_weights_that_are_quantised_in_the_graph_and_a_layer_left_in_floats(imported, written):
    """As PyTorch writes them."""
    model = written(
        """q = QuantizeLinear(x, s, z)  d = DequantizeLinear(q, s, z)
        wq = QuantizeLinear<axis=0>(w, ws, wz)  wd = DequantizeLinear<axis=0>(wq, ws, wz)
        a = Conv(d, wd, b)  aq = QuantizeLinear(a, s, z)  c = Cast<to=2>(aq)
        ad = DequantizeLinear(c, s, z)  y = Conv(ad, v)""",
        **{"s": F32(2**-6), "z": np.uint8(100), "ws": F32([2**-8, 2**-7]), "wz": np.int8([0, 0])},
        **{"w": floats(2, 1, 3, 3), "b": floats(2), "v": floats(3, 2, 1, 1)},
    )
    spec, x = imported(model), floats(1, 1, 9, 9)
    arrays = np.load(spec.with_suffix(".npz"))
    assert [arrays[f"conv{n}.weight"].dtype for n in (1, 2)] == ["int8", "float32"]
    assert np.abs(convgen.reference(spec, x) - exactly(model, x)).max() < 1e-6


def test_qlinear_conv_gives_the_runtimes_bits(imported, written):
    model = written(
        "y = QLinearConv<pads=[1,1,1,1]>(x, s, z, w, ws, wz, ys, yz, b)",
        x="uint8[N, 4, H, W]",
        **{"s": F32(0.02), "z": np.uint8(7), "ys": F32(0.3), "yz": np.uint8(120)},
        **{"w": whole(3, 4, 3, 3, dtype="uint8"), "ws": F32([0.01, 0.02, 0.005])},
        **{"wz": np.uint8([128] * 3), "b": whole(3, dtype="int16").astype("int32")},
    )
    x = whole(2, 4, 20, 20, dtype="uint8")
    assert np.array_equal(convgen.reference(imported(model), x), exactly(model, x))


def test_conv_integer_gives_its_exact_sums(imported, written):
    onnx = pytest.importorskip("onnx")
    nodes = "y = ConvInteger<pads=[1,1,1,1]>(x, w, z, wz)"
    weights = {"w": whole(3, 4, 3, 3, dtype="uint8"), "z": np.uint8(9), "wz": np.uint8(128)}
    path = written(nodes, x="uint8[N, 4, H, W]", **weights)
    model, x = onnx.load(path), whole(1, 4, 5, 6, dtype="uint8")
    model.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.INT32
    onnx.save(model, path)
    y = convgen.reference(imported(path), x)
    assert y.dtype == np.int32 and np.array_equal(y, exactly(path, x))


@pytest.mark.parametrize(
    ("scale", "zero", "words"),
    [
        (F32([1, 2]), np.uint8([0, 0]), "one scale, not one for each channel"),
        (F32(1), np.int16(0), "quantises an image to int16"),
    ],
)
def test_other_kinds_of_quantising_are_refused(imported, written, scale, zero, words):
    nodes = "q = QuantizeLinear(x, s, z)  y = DequantizeLinear(q, s, z)"
    with pytest.raises(convgen.SpecError, match=words):
        imported(written(nodes, opset=21, x="float[N, 2, H, W]", s=scale, z=zero))
