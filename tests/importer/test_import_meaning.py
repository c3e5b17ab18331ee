"""Each attribute and each opset's meaning is honoured or refused, and no rounding is added."""

import numpy as np
import pytest

import convgen
from convgen.errors import SpecError

onnx = pytest.importorskip("onnx")

X = np.float32([[[[-1, 2]], [[-3, 4]]]])  # as many channels as columns, so either axis would fit
TWO = "float[N, 2, H, W]"
CONSTANTS = {
    "c": np.float32([2, 10]),
    "ones": np.float32([1, 1]),
    "w": np.float32([1, 2]).reshape(1, 2, 1, 1),
    "s": np.float32([1, 1, 1, 2]),
    "yes": True,
    "half": np.float32(0.5),
    "sizes": [2, 6],
}
NORM = "(x, c, ones, ones, ones)"
LEAKY = """<domain: "local", opset_import: ["": 19]>
    Leaky <slope: float = 0.5> (a) => (b) { b = LeakyRelu <alpha: float = @slope> (a) }"""
REPEATED = X.repeat(2, 3)
ASPECT = 'y = Resize <axes = [2, 3], keep_aspect_ratio_policy = "{}"> (x, , , sizes)'


@pytest.mark.parametrize(
    ("opset", "nodes", "expected"),
    [
        (19, "y = local.Leaky(x)", [-0.5, 2, -1.5, 4]),
        (19, "y = local.Leaky <slope = 0.25> (x)", [-0.25, 2, -0.75, 4]),
        (19, "y = Neg(a) a = Relu(x)", [0, -2, 0, -4]),
        (6, "y = PRelu(x, c)", [-2, 2, -30, 4]),
        (6, "y = Mul <broadcast = 1, axis = 1> (x, c)", [-2, 4, -30, 40]),
        (6, f"y = BatchNormalization <is_test = 1, epsilon = 0.0> {NORM}", [-3, 3, -39, 31]),
        (6, "y = Dropout <is_test = 1> (x)", X),
        (7, "y = Upsample <scales = [1.0, 1.0, 1.0, 2.0]> (x)", REPEATED),
        (9, "y = Slice <starts = [1], ends = [9], axes = [3]> (x)", [2, 4]),
        (10, "y = Resize(x, s)", REPEATED),
        (19, ASPECT.format("not_larger"), REPEATED.repeat(2, 2)),
        (19, ASPECT.format("not_smaller"), X.repeat(3, 2).repeat(3, 3)),
    ],
)
def test_honoured(opset, nodes, expected, written, imported):
    functions = LEAKY if "local" in nodes else ""
    path = imported(written(nodes, opset, "float[1, 2, 1, 2]", functions, **CONSTANTS))
    assert convgen.reference(path, X).ravel().tolist() == np.ravel(expected).tolist()


def test_a_split_gives_the_last_part_what_is_left(written, imported):
    nodes = "y, b, c, d = Split <axis = 1, num_outputs = 4> (x)"
    path = imported(written(nodes, x="float[1, 10, 1, 1]"), outputs=list("ybcd"))
    parts = convgen.reference(path, np.arange(10, dtype=np.float32).reshape(1, 10, 1, 1))
    assert [part.ravel().tolist() for part in parts] == [[0, 1, 2], [3, 4, 5], [6, 7, 8], [9]]


@pytest.mark.parametrize("axis", [1, 3])
def test_a_backward_slice_stops_before_its_end(axis, written, imported):
    shape = [5 if each == axis else 1 for each in range(4)]
    part = {"start": [4], "end": [0], "axis": [axis], "step": [-1]}
    path = imported(written("y = Slice(x, start, end, axis, step)", x=f"float{shape}", **part))
    x = np.arange(5, dtype=np.float32).reshape(shape)
    assert convgen.reference(path, x).ravel().tolist() == [4, 3, 2, 1]


@pytest.mark.parametrize(("opset", "expected"), [(11, 0.125), (13, 0.5)])
def test_an_old_softmax_takes_all_later_axes(opset, expected, written, imported):
    path = imported(written("y = Softmax <axis = 1> (x)", opset, TWO))
    assert (convgen.reference(path, np.zeros((1, 2, 2, 2), np.float32)) == expected).all()


@pytest.mark.parametrize(("opset", "scale"), [(18, [2, 3]), (21, [2, 2, 3, 3])])
def test_a_group_norm_scales_groups_and_later_channels(opset, scale, written, imported):
    nodes = "y = GroupNormalization <num_groups = 2, epsilon = 1e-12> (x, scale, scale)"
    model = written(nodes, opset, "float[1, 4, 1, 1]", scale=np.float32(scale))
    x = np.float32([1, 3, 9, 5]).reshape(1, 4, 1, 1)
    np.testing.assert_allclose(convgen.reference(imported(model), x).ravel(), [0, 4, 6, 0], 0, 1e-6)


def test_a_list_of_constants_runs_along_the_width(written, imported):
    model = written("y = Mul(x, c)", x="float[1, 3, 1, 3]", c=np.float32([1, 2, 3]))
    y = convgen.reference(imported(model), np.ones((1, 3, 1, 3), np.float32))
    assert y.ravel().tolist() == [1, 2, 3] * 3


@pytest.mark.parametrize(
    ("opset", "nodes", "reason"),
    [
        (9, f"y, mean, variance, m, v = BatchNormalization {NORM}", "training"),
        (15, f"y, mean, variance = BatchNormalization <training_mode = 1> {NORM}", "training"),
        (6, f"y = BatchNormalization {NORM}", "training"),
        (7, f"y = BatchNormalization <spatial = 0> {NORM}", "for each channel"),
        (6, "y = Dropout(x)", "training"),
        (19, "y = Dropout(x, half, yes)", "training"),
        (19, "noise = Dropout(half, half, yes) y = Add(x, noise)", "beforehand"),
        (19, "noise = RandomNormal <shape = [1]> () y = Add(x, noise)", "beforehand"),
        (11, "k = Softmax <axis = 1> (w) y = Conv(x, k)", "beforehand"),
        (7, "y = PRelu(x, c)", "for each channel"),
        (19, 'y = Conv <auto_pad = "SAME"> (x, w)', "auto_pad"),
        (19, 'y = Conv <auto_pad = "VALID", pads = [1, 1, 1, 1]> (x, w)', "auto_pad"),
        (19, "y = Conv <kernel_shape = [3, 3]> (x, w)", "kernel_shape"),
        (19, ASPECT.format("fill"), "keep_aspect_ratio_policy"),
        (19, "end = Shape <start = 2> (x) y = Slice(x, end, end, sizes)", "axes"),
        (5, "y = Relu(x)", "too old"),
        (99, "y = Relu(x)", "too new"),
    ],
)
def test_refused(opset, nodes, reason, written, imported):
    with pytest.raises(SpecError, match=reason):
        imported(written(nodes, opset, TWO, **CONSTANTS))


def test_the_standard_domain_by_its_full_name(written, imported):
    model = onnx.load(path := written("y = Relu(x)", x=TWO))
    model.opset_import[0].domain = "ai.onnx"
    onnx.save(model, path)
    assert convgen.reference(imported(path), X).ravel().tolist() == [0, 2, 0, 4]


def test_an_attribute_that_a_translator_does_not_read_is_refused(written, imported, monkeypatch):
    from convgen.importer.translation import TRANSLATORS

    monkeypatch.setitem(TRANSLATORS, "Celu", TRANSLATORS["Relu"])
    with pytest.raises(SpecError, match="its attribute alpha is not supported"):
        imported(written("y = Celu <alpha = 2.0> (x)"))


def test_a_pad_s_value_does_not_round_the_image(written, imported):
    constants = {"pads": [0, 0, 1, 0, 0, 0, 0, 2], "large": np.float32(255)}
    x = np.float32([[[[1e-4, -3e-4, np.inf, 7e-5]]]])
    kernel = convgen.compile(imported(written("y = Pad(x, pads, large)", **constants)))
    expected = np.pad(x, [(0, 0), (0, 0), (1, 0), (0, 2)], constant_values=255)
    np.testing.assert_array_equal(kernel(x), expected, strict=True)


@pytest.mark.parametrize(
    "nodes",
    [
        "centred = Sub(x, mean) y = Div(centred, deviation)",
        "y = BatchNormalization <epsilon = 0.0> (x, one, zero, mean, variance)",
    ],
)
def test_data_far_from_zero_is_centred_before_it_is_scaled(nodes, written, imported):
    terms = {"mean": 101_325, "deviation": 0.3, "variance": 0.09, "one": 1, "zero": 0}
    path = imported(written(nodes, **{name: np.float32([v]) for name, v in terms.items()}))
    x = np.float32([[[[101_325, 101_325.5]]]])
    np.testing.assert_allclose(convgen.reference(path, x).ravel(), [0, 0.5 / 0.3], 0, 1e-6)


def test_float64_keeps_its_digits(written, imported):
    nodes = "wide = Cast <to = 11> (x) scaled = Mul(wide, third) y = LeakyRelu(scaled)"
    y = convgen.reference(imported(written(nodes, third=1 / 3)), np.float32([[[[-3]]]]))
    assert y.item() == pytest.approx(-float(np.float32(0.01)), rel=1e-15, abs=0)


def test_float16_is_computed_in_float32(written, imported):
    # In this order, with the input's Cast last, as ONNX Runtime's converter leaves it.
    nodes = "a = Conv(half, w) y = Cast <to = 1> (a) half = Cast <to = 10> (x)"
    path = imported(written(nodes, x=TWO, w=CONSTANTS["w"].astype(np.float16)))
    np.testing.assert_array_equal(convgen.reference(path, X), np.float32([[[[-7, 10]]]]))
    for nodes, dtype in (("y = Relu(x)", np.float32), ("y = Concat <axis = 1> (x, x)", np.float16)):
        path = imported(written(nodes, x="float16[N, 2, H, W]"))
        assert convgen.reference(path, X.astype(np.float16)).dtype == dtype


def with_external(path, name, elements, length):
    """Adds a float32 initializer of zeros, in a sparse file."""
    model = onnx.load(path)
    tensor = model.graph.initializer.add(name=name, data_type=1, dims=[elements], data_location=1)
    for key, value in (("location", "data"), ("length", str(length))):
        tensor.external_data.add(key=key, value=value)
    path.write_bytes(model.SerializeToString())
    with path.with_name("data").open("wb") as file:
        file.truncate(length)
    return path


def test_a_model_over_2_gb(written, imported):
    model = written("bias = Slice(large, start, end) y = Add(x, bias)", start=[5], end=[6])
    path = imported(with_external(model, "large", 2**29 + 1, 2**31 + 4))
    assert convgen.reference(path, np.float32([[[[3]]]])).item() == 3


def test_an_initializer_of_the_wrong_length(written, imported):
    with pytest.raises(SpecError, match=r"can't read 'bias' as float\[1\]: it has 8 bytes"):
        imported(with_external(written("y = Add(x, bias)"), "bias", 1, 8))
    path = written("y = Add(x, bias)", bias=np.float32([1]))
    model = onnx.load(path)
    model.graph.initializer[0].raw_data += bytes(4)
    onnx.save(model, path)
    with pytest.raises(SpecError, match=r"can't read 'bias' as float\[1\]"):
        imported(path)


@pytest.mark.parametrize(
    "nodes", ["y = Add(x, missing)", "y = Add(x, a) a = Relu(y)", "a = Relu(x)"]
)
def test_graphs_that_do_not_hold_together(nodes, written, imported):
    with pytest.raises(SpecError, match="not a valid ONNX model"):
        imported(written(nodes))
