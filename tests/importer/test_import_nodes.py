"""Small ONNX graphs: each pattern, and what is refused."""

import numpy as np
import pytest

from convgen.errors import SpecError
from convgen.ops import load
from convgen.reference import reference

onnx = pytest.importorskip("onnx")
pytest.importorskip("onnxscript")
evaluator = pytest.importorskip("onnx.reference")
node = onnx.helper.make_node
RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


@pytest.fixture
def saved(tmp_path):
    def save(nodes, shape=("n", 4, "h", "w"), opset=19, inputs=(), **constants):
        def described(name, dims):
            return onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, dims)

        graph = onnx.helper.make_graph(
            nodes,
            "g",
            [described(*given) for given in (*inputs, ("x", shape))],
            [described("y", None)],
            [onnx.numpy_helper.from_array(np.asarray(v), name) for name, v in constants.items()],
        )
        opsets = [onnx.helper.make_opsetid("", opset), onnx.helper.make_opsetid("custom", 1)]
        onnx.save(onnx.helper.make_model(graph, opset_imports=opsets), tmp_path / "m.onnx")
        return tmp_path / "m.onnx"

    return save


def shuffle_by_reshape(split, order, joined):
    nodes = [
        node("Reshape", ["x", "split"], ["a"]),
        node("Transpose", ["a"], ["b"], perm=order),
        node("Reshape", ["b", "joined"], ["y"]),
    ]
    return nodes, {"shape": (2, 4, 6, 8), "split": split, "joined": joined}


def padded_conv(mode, **attributes):
    nodes = [
        node("Pad", ["x", "p"], ["a"], mode=mode),
        node("Conv", ["a", "w"], ["y"], **attributes),
    ]
    return nodes, {"p": [0, 0, 1, 2, 0, 0, 3, 0], "w": normal(3, 4, 3, 3)}


def normalised(kind, weight, **attributes):
    nodes = [
        node(kind, ["x", "w"], ["a"], **attributes),
        node("BatchNormalization", ["a", "s", "b", "m", "v"], ["n"], epsilon=0.01),
        node("LeakyRelu", ["n"], ["y"], alpha=0.2),
    ]
    return nodes, {"w": weight, "s": normal(6), "b": normal(6), "m": normal(6), "v": normal(6) ** 2}


def transposed(**attributes):
    nodes = [node("ConvTranspose", ["x", "w"], ["y"], strides=[2, 3], **attributes)]
    return nodes, {"w": normal(4, 2, 3, 4)}


def resized(**attributes):
    return [node("Resize", ["x", "", "s"], ["y"], **attributes)], {"s": np.float32([1, 1, 2, 3])}


PATTERNS = {
    "crd": (
        shuffle_by_reshape([2, 2, 1, 2, 6, 8], [0, 1, 4, 2, 5, 3], [2, 2, 6, 16]),
        "pixel_shuffle",
    ),
    "dcr": (shuffle_by_reshape([2, 2, 2, 6, 8], [0, 2, 3, 1, 4], [2, 2, -1, 8]), "pixel_shuffle"),
    "uncrd": (
        shuffle_by_reshape([-1, 4, 3, 2, 4, 2], [0, 1, 3, 5, 2, 4], [2, 16, 3, 4]),
        "pixel_unshuffle",
    ),
    "undcr": (
        shuffle_by_reshape([2, 4, 3, 2, 4, 2], [0, 3, 5, 1, 2, 4], [2, 16, 3, 4]),
        "pixel_unshuffle",
    ),
    "two shuffles with one reshape between": (
        (
            [
                node("Reshape", ["x", "split"], ["a"]),
                node("Transpose", ["a"], ["b"], perm=[0, 1, 3, 5, 2, 4]),
                node("Reshape", ["b", "again"], ["c"]),
                node("Transpose", ["c"], ["d"], perm=[0, 3, 4, 1, 5, 2]),
                node("Reshape", ["d", "joined"], ["y"]),
            ],
            {
                "shape": (2, 4, 6, 8),
                "split": [2, 4, 3, 2, 4, 2],
                "again": [2, 2, 2, 4, 3, 4],
                "joined": [2, 4, 6, 8],
            },
        ),
        "pixel_unshuffle pixel_shuffle",
    ),
    "zeros": (padded_conv("constant", pads=[1, 0, 0, 2]), "conv2d"),
    "edge": (padded_conv("edge", strides=[2, 1]), "conv2d"),
    "wrap": (padded_conv("wrap"), "conv2d"),
    "two borders": (padded_conv("reflect", pads=[1] * 4), "pad conv2d"),
    "same after pad": (
        padded_conv("constant", auto_pad="SAME_LOWER", strides=[2, 2]),
        "pad conv2d",
    ),
    "pad value": (
        ([node("Pad", ["x", "p", "v", "a"], ["y"])], {"p": [1, 2], "v": np.float32(3), "a": [-1]}),
        "pad",
    ),
    "batch norm": (normalised("Conv", normal(6, 2, 1, 3), group=2), "conv2d"),
    "transposed batch norm": (normalised("ConvTranspose", normal(4, 6, 2, 2)), "conv_transpose2d"),
    "same_upper": (transposed(auto_pad="SAME_UPPER"), "conv_transpose2d"),
    "same_lower": (transposed(auto_pad="SAME_LOWER"), "conv_transpose2d"),
    "resize": (resized(), "upsample"),
    "resize by floor": (
        resized(coordinate_transformation_mode="asymmetric", nearest_mode="floor"),
        "upsample",
    ),
    "constants": (
        (
            [
                node("Sub", ["m", "x"], ["a"]),
                node("Div", ["a", "s"], ["b"]),
                node("Neg", ["b"], ["y"]),
            ],
            {"m": normal(4, 1, 1), "s": normal(1, 4, 1, 1)},
        ),
        "affine affine affine",
    ),
    "shared convolution": (
        (
            [
                node("Conv", ["x", "w"], ["a"]),
                node("Relu", ["a"], ["b"]),
                node("Sub", ["b", "a"], ["y"]),
            ],
            {"w": normal(2, 4, 1, 1)},
        ),
        "conv2d activation subtract",
    ),
    "scale then shift": (
        (
            [node("Mul", ["x", "s"], ["a"]), node("Add", ["m", "a"], ["y"])],
            {"m": normal(4, 1, 1), "s": np.float32(3)},
        ),
        "affine",
    ),
    "crop": (
        (
            [node("Slice", ["x", "s", "e", "a"], ["y"])],
            {"s": [1, 2], "e": [-2, 2**63 - 1], "a": [2, -1]},
        ),
        "slice",
    ),
    "silu": (([node("Sigmoid", ["x"], ["a"]), node("Mul", ["a", "x"], ["y"])], {}), "activation"),
    "old clip": (([node("Clip", ["x"], ["y"], max=0.5)], {"opset": 9}), "activation"),
    "max": (([node("Max", ["c", "x"], ["y"])], {"c": np.float32(0.5)}), "activation"),
    "identity": (([node("Identity", ["x"], ["y"])], {}), "slice"),
}


@pytest.mark.parametrize("name", PATTERNS)
def test_patterns(name, saved, imported):
    (nodes, options), ops = PATTERNS[name]
    model, x = saved(nodes, **options), normal(2, 4, 6, 8)
    spec = load(imported(model))
    (expected,) = evaluator.ReferenceEvaluator(str(model)).run(None, {"x": x})
    np.testing.assert_allclose(
        reference(spec, x), expected, atol=1e-5 * abs(expected).max(), strict=True
    )
    assert " ".join(op.op for op in spec.ops) == ops


def test_negative_pads_crop(saved, imported):
    spec = load(imported(saved([node("Pad", ["x", "p"], ["y"])], p=[0, 0, -1, 0, 0, 0, 0, -2])))
    x = normal(1, 4, 5, 6)
    np.testing.assert_array_equal(reference(spec, x), x[:, :, 1:, :-2])


def test_a_skip_connection_around_eight_halvings(saved, imported):
    nodes = [
        node("Conv", ["x", "w"], ["small"], strides=[2**8, 2**8]),
        node("Resize", ["small", "", "s"], ["large"]),
        node("Add", ["x", "large"], ["y"]),
    ]
    model = saved(nodes, w=normal(4, 4, 1, 1), s=np.float32([1, 1, 2**8, 2**8]))
    assert [op.op for op in load(imported(model)).ops] == ["conv2d", "upsample", "add"]


def test_weights_that_are_inputs_are_left_to_bind(saved, imported):
    nodes = [node("Conv", ["x", "k", "b"], ["y"])]
    path = imported(saved(nodes, inputs=[("k", (1, 4, 1, 1))], b=np.float32([2])))
    assert "input 'k' to bind as conv1.weight" in path.read_text()
    ones = np.ones((1, 4, 1, 1), np.float32)
    assert reference(load(path), ones, {"conv1.weight": ones}).item() == 6


def test_layout_range_and_uint8(saved, imported):
    model = saved([node("Mul", ["x", "c"], ["y"])], c=np.float32(-1))
    spec = load(imported(model, layout="hwc", value_range=(-1, 1), uint8=True))
    x = np.arange(256, dtype=np.uint8).reshape(8, 8, 4)
    np.testing.assert_array_equal(reference(spec, x), 255 - x, strict=True)
    assert load(imported(model, value_range=(0, 1))).inputs["input"].range == (0, 1)
    assert load(imported(model)).inputs["input"].range is None
    with pytest.raises(SpecError, match="HW has no C axis"):
        imported(model, layout="HW")


def test_external_data(saved, imported, tmp_path):
    model = saved([node("Conv", ["x", "w"], ["y"])], w=np.ones((1, 4, 1, 1), np.float32))
    onnx.save(
        onnx.load(model), model, save_as_external_data=True, location="data", size_threshold=0
    )
    assert reference(load(imported(model)), np.ones((1, 4, 1, 1), np.float32)).item() == 4
    (tmp_path / "data").unlink()
    with pytest.raises(SpecError, match="data"):
        imported(model)


def test_names_from_the_model_stay_text(saved, imported):
    names = ("1e3.weight", "input.weight", "a\n*/ b.weight", "op3.weight")
    tensors = ("x", "a", "b", "c", "y")
    nodes = [node("Conv", [tensors[i], name], [tensors[i + 1]]) for i, name in enumerate(names)]
    spec = load(imported(saved(nodes, **{name: normal(4, 4, 1, 1) for name in names})))
    assert [op.name for op in spec.ops] == ["1e3", "input1", "conv1", "conv2"]


def test_every_unsupported_node_is_listed_by_op(saved, imported):
    nodes = [
        node("Relu", ["x"], ["start"]),
        node("Cos", ["start"], ["a"], "wave"),
        node("Resize", ["a", "", "s"], ["c"], "smooth", mode="linear", antialias=1),
        node("Add", ["c", "row"], ["d"], "by_column"),
        node("Relu", ["d"], ["f"], "fine"),
        node("Concat", ["f", "f"], ["g"], "stack", axis=2),
        node("Relu", ["g"], ["h0"], "foreign", domain="custom"),
        *(node("Cos", [f"h{index}"], [f"h{index + 1}"]) for index in range(4)),
        node("Tanh", ["h4"], ["y"], "fine_too"),
        node("Sin", ["x"], ["unused"], "unused"),
    ]
    with pytest.raises(SpecError) as caught:
        imported(saved(nodes, (1, 4, 6, 6), s=np.float32([1, 1, 0.5, 0.5]), row=normal(3)))
    *lines, cut = str(caught.value).split("\n")[1:]
    assert [line.split(":")[0].strip() for line in lines] == [
        "Cos 'wave', 'h1', 'h2' and 2 more",
        "Resize 'smooth'",
        "Add 'by_column'",
        "Concat 'stack'",
        "Relu 'foreign'",
    ]
    assert cut.endswith("--outputs start")


def test_a_reshape_that_is_no_shuffle_is_refused(saved, imported):
    nodes, options = shuffle_by_reshape([2, 1, 2, 2, 6, 8], [4, 1, 0, 3, 5, 2], [2, 1, 12, 16])
    with pytest.raises(SpecError, match="Reshape 'y': its"):
        imported(saved(nodes, **options))


def test_nodes_after_a_refused_one_may_see_any_rank(saved, imported):
    nodes = [
        node("ReduceMean", ["x"], ["a"], "mean", keepdims=0),
        node("Reshape", ["a", "s"], ["y"], "fine"),
    ]
    with pytest.raises(SpecError, match=r"imported:\n  ReduceMean 'mean': .* of a batch$"):
        imported(saved(nodes, s=[1, 1, 1, 1]))


def test_files_that_are_not_models(imported, tmp_path):
    path = tmp_path / "m.onnx"
    with pytest.raises(SpecError, match="can't read"):
        imported(path)
    for content in (b"", b"input: {shape: [1, 2]}"):
        path.write_bytes(content)
        with pytest.raises(SpecError, match="not a valid ONNX model"):
            imported(path)
