"""Shapes, types and the errors that need them."""

import itertools

import numpy as np
import pytest

from convgen.errors import SpecError
from convgen.expression import evaluate
from convgen.graph import resolve
from convgen.ops import load
from convgen.reference import reference

CONV = {"op": "conv2d", "filters": 4, "kernel": 3}


def spec_of(*ops, shape=(1, 4, 6, 6), dtype="float32"):
    return load({"input": {"shape": shape, "layout": "NCHW", "dtype": dtype}, "ops": ops})


@pytest.mark.parametrize("op", ["conv2d", "conv_transpose2d"])
@pytest.mark.parametrize("padding", ["same", "same_lower", [[0, 0], [1, 2]]])
def test_sizes_and_padding_agree_with_the_reference(op, padding):
    """An impulse shows where the reference puts the first tap."""
    for kernel, stride, dilation, size in itertools.product((1, 2, 3), (1, 2, 4), (1, 2), (6, 7)):
        taps = list(range(1, kernel + 1))
        fields = {"stride": [1, stride], "dilation": dilation, "padding": padding, "weight": taps}
        spec = spec_of({"op": op, "filters": 1, **fields}, shape=[1, 1, 1, "W"])
        (node,) = resolve(spec, {"W": size}).nodes
        expected = np.zeros((size, node.output.width))
        for (at, out), _ in np.ndenumerate(expected):
            near, far = (at, out) if node.transposed else (out, at)
            tap, between = divmod(far - near * stride + node.windows[1].padding[0], dilation)
            expected[at, out] = taps[tap] if 0 <= tap < kernel and not between else 0
        responses = [reference(spec, row[None, None, None]) for row in np.eye(size, dtype="f")]
        np.testing.assert_array_equal(np.reshape(responses, (size, -1)), expected)
        assert (
            evaluate(resolve(spec).nodes[0].output.extents[1], {"width": size}) == node.output.width
        )


def test_same_stays_a_word_only_where_the_call_decides():
    spec = spec_of(CONV | {"padding": "same", "stride": [1, 2]}, shape=[1, 4, "H", "W"])
    assert [window.padding for window in resolve(spec).nodes[0].windows] == [(1, 1), "same"]


def test_shape_gives_values_to_extents():
    spec = spec_of(CONV, shape=[None, 4, "S", "S"])
    assert resolve(spec, {"S": 9}).inputs[0].shape == (None, 4, 9, 9)
    assert resolve(spec, {"N": 0}).inputs[0].shape == (0, 4, "S", "S")
    assert resolve(spec, (2, 4, 5, 5)).outputs[0].tensor.height == 3
    for shape in ((2, 4, 5, 6), (2, 3, 5, 5), (4, 5, 5), {"H": 5}, {"S": 0}):
        with pytest.raises(SpecError, match=r"input\.shape"):
            resolve(spec, shape)


def test_unused_ops_and_their_weights_are_left_out():
    graph = resolve(spec_of(CONV, CONV | {"from": "input", "bias": True, "activation": "prelu"}))
    assert [node.name for node in graph.nodes] == ["op1"]
    assert [weight.name for weight in graph.weights] == ["op1.weight", "op1.bias", "op1.slope"]


@pytest.mark.parametrize(
    ("ops", "message"),
    [
        ([CONV | {"kernel": 7}], "spans 7x7, more than the 6x6 input"),
        ([CONV | {"groups": 3}], "3 must divide both the 4 input channels"),
        ([CONV | {"op": "conv_transpose2d", "padding": 4}], "crops the output"),
        ([CONV | {"op": "conv_transpose2d", "padding": "same", "output_padding": 1}], "fixes the"),
        (
            [CONV, {"op": "add", "from": ["input", "op0"]}],
            "input is 4x6x6 float32 and op0 is 4x4x4",
        ),
        ([{"op": "cast", "dtype": "int32"}, CONV], "op0 is int32; put {op: cast"),
        ([{"op": "pixel_shuffle", "scale": 3}], "needs a multiple of 9 channels"),
        ([{"op": "pixel_unshuffle", "scale": 4, "mode": "crd"}], "4x4 does not divide"),
        ([{"op": "pixel_unshuffle", "scale": 2}], "mode: is required"),
        ([{"op": "filter2d", "kernel": 3, "qbits": 4}], "is for integer images"),
        ([{"op": "filter2d", "weight": [[1, 2], [3]]}], "rows of different lengths"),
        ([{"op": "filter2d", "weight": [1] * 2048}], "1 to 2,047 on each side"),
        ([{"op": "filter2d", "weight": []}], "1 to 2,047 on each side"),
        ([{"op": "filter2d", "weight": [1, 2], "kernel": 3}], r"expected \[3, 3\]"),
        ([{"op": "affine", "bias": [1, 2]}], "one value for each channel"),
        ([{"op": "affine", "bias": 1e39}], "outside float32's range"),
        ([{"op": "upsample", "scale": 2**20}], r"limit of 2\^40"),
    ],
)
def test_errors(ops, message):
    with pytest.raises(SpecError, match=message):
        resolve(spec_of(*ops))


def test_a_faulty_op_does_not_hide_the_next():
    with pytest.raises(SpecError, match=r"ops\[0\]\.groups.*\nops\[1\]\.scale"):
        resolve(spec_of(CONV | {"groups": 3}, {"op": "pixel_shuffle", "scale": 3}))


def test_hw_can_hold_only_one_channel():
    with pytest.raises(SpecError, match="HW has no axis for the output's 4 channels"):
        resolve(load({"input": {"shape": [8, 8]}, "ops": [CONV]}))


@pytest.mark.parametrize(
    ("dtype", "weight", "expected"),
    [
        ("uint8", [1, 200], "uint8"),
        ("uint8", [-1, 2], "int8"),
        ("uint8", [-1, 200], "int16"),
        ("uint8", [70000], "int32"),
        ("int16", [40000], "uint16"),
        ("uint16", True, "int16"),
        ("float32", [1], "float32"),
    ],
)
def test_default_weight_dtype(dtype, weight, expected):
    op = {"op": "filter2d", "weight": weight, "kernel": 3 if weight is True else None}
    assert resolve(spec_of(op, dtype=dtype)).nodes[0].weight.dtype == expected


def test_listed_weights_keep_their_bits():
    listed = [1e-8, -0.0, 0.1]
    values = resolve(spec_of({"op": "filter2d", "weight": listed})).nodes[0].weight.values
    assert np.float32(values).tobytes() == np.float32(listed).tobytes()


@pytest.mark.parametrize("shape", [(2, 4, 3, 5), (3, 5, 4, 2)])
def test_listed_weights_give_the_kernel(shape):
    (node,) = resolve(spec_of({"op": "conv2d", "filters": 2, "weight": np.ones(shape)})).nodes
    assert node.weight.shape == (2, 4, 3, 5)
