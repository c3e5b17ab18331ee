"""slice and pad, against NumPy's own indexing and padding."""

import itertools
import re

import numpy as np
import pytest

import convgen
from convgen.expression import evaluate
from convgen.graph import resolve
from convgen.ops import load
from support import TARGETS, Checked
from support.convolutions import conv, shape_of, spec_of
from support.marks import quick_first, thorough


def test_named_extents_are_sliced_as_python_does():
    bounds = [None, 0, 1, 3, 7, -1, -2, -7, 2**63 - 1, -(2**63)]
    for start, stop, step in itertools.product(bounds, bounds, [1, 2, -1, -3]):
        spec = spec_of([{"op": "slice", "width": [start, stop, step]}], 1, layout="HW")
        try:
            (node,) = resolve(load(spec)).nodes
        except convgen.SpecError:
            node = None
        for size in range(1, 10):
            taken = range(size)[start:stop:step]
            count = evaluate(node.output.extents[1], {"width": size}) if node else 0
            assert max(count, 0) == len(taken)
            assert not taken or evaluate(node.axes[1].start, {"size": size}) == taken[0]


@pytest.mark.parametrize(
    ("layout", "dtype", "channels", "fields"),
    [
        ("NHWC", "uint8", 4, {"channels": [2, None, -1]}),
        ("NHWC", "float32", 40, {"channels": [3, 36], "width": [-9, -1]}),
        ("NHWC", "int16", 3, {"height": [1, None, 2], "width": [0, None, 2]}),
        ("NHWC", "float32", 3, {"channels": [1, 2]}),
        ("NCHW", "float16", 5, {"channels": [0, 5, 2], "width": [1, None, 3]}),
        ("NHWC", "uint8", 3, {"width": [None, None, -1]}),
        thorough("NCHW", "int16", 2, {"width": [None, None, -2]}),
        ("NCHW", "complex64", 2, {"height": [4, 0, -1], "width": [None, None, -1]}),
    ],
)
def test_slices(layout, dtype, channels, fields):
    kernel = Checked(spec_of([{"op": "slice", **fields}], channels, layout=layout, dtype=dtype))
    names = {"C": "channels", "H": "height", "W": "width"}
    index = tuple(slice(*fields.get(names.get(axis), [None])) for axis in layout)
    for height, width in [(2, 2), (2, 19), (9, 150)]:
        shape = shape_of(layout, channels, height, width, 2)
        x = (np.arange(np.prod(shape)) % 251).reshape(shape).astype(dtype)
        np.testing.assert_array_equal(kernel(x), x[index])


def shuffled(channels, groups=2):
    return np.arange(channels).reshape(groups, -1).T.ravel().tolist()


@pytest.mark.parametrize(
    ("layout", "dtype", "channels", "pick"),
    [
        ("NHWC", "float32", 116, shuffled(116)),
        pytest.param(
            "NHWC", "uint8", 50, [7 + n * n % 41 for n in range(70)], marks=pytest.mark.thorough
        ),
        ("NHWC", "float32", 1, [0] * 5),
        pytest.param("NCHW", "int16", 4, [-1, 0, 0, 2, 1], marks=pytest.mark.thorough),
    ],
    ids=["shuffle", "scattered", "repeated", "planes"],
)
def test_picked_channels(layout, dtype, channels, pick):
    op = {"op": "slice", "channels": {"pick": pick}}
    kernel = Checked(spec_of([op], channels, layout=layout, dtype=dtype))
    for height, width in [(1, 1), (3, 37)]:
        shape = shape_of(layout, channels, height, width, 2)
        x = (np.arange(np.prod(shape)) % 251).reshape(shape).astype(dtype)
        np.testing.assert_array_equal(kernel(x), x.take(pick, layout.index("C")))


@pytest.mark.parametrize("target", ["avx512", "avx2", "neon"])
def test_a_wide_channel_shuffle_into_a_view_takes_few_shuffles(target):
    ops = [
        {"op": "slice", "name": "mixed", "channels": {"pick": shuffled(464)}},
        {"op": "concat", "from": ["mixed", "input"]},
    ]
    stage = convgen.explain(spec_of(ops, 464), target=target)["stages"][0]
    assert stage["stores"] == 464 * 4 // stage["vector_bytes"]
    assert stage["shuffles"] <= 3 * stage["stores"]


@pytest.mark.parametrize(
    ("pick", "message"), [([0, 3], "3 is not among the 3 channels"), ([], "as in {pick")]
)
def test_wrong_picks(pick, message):
    with pytest.raises(convgen.SpecError, match=message):
        convgen.explain(spec_of([{"op": "slice", "channels": {"pick": pick}}], 3))


@pytest.mark.parametrize(
    ("border", "layout", "dtype"),
    quick_first(
        3,
        [
            ("constant", "HWC", "uint8"),
            ("constant", "CHW", "float64"),
            ("replicate", "CHW", "int16"),
            ("reflect", "HWC", "float32"),
            ("symmetric", "CHW", "uint8"),
            ("wrap", "HWC", "int32"),
        ],
    ),
)
def test_pads(border, layout, dtype):
    value = 255 * (border == "constant")
    ops = [{"op": "pad", "padding": [[1, 7], [5, 0]]}, {"op": "pad", "to_multiple": [4, 16]}]
    ops = [op | {"border": border, "border_value": value} for op in ops]
    kernel = Checked(spec_of(ops, 3, layout=layout, dtype=dtype), TARGETS[0], thin_bands=True)
    options = {"constant_values": value} if value else {}
    for height, width in [(1, 1), (3, 2), (24, 75), (140, 6)]:
        x = y = (np.arange(3 * height * width) % 251).reshape(3, height, width).astype(dtype)
        for amounts in [(1, 7), (5, 0)], [(0, -(height + 8) % 4), (0, -(width + 5) % 16)]:
            y = np.pad(y, [(0, 0), *amounts], border.replace("replicate", "edge"), **options)
        order = ["CHW".index(axis) for axis in layout]
        np.testing.assert_array_equal(kernel(x.transpose(order)), y.transpose(order))


@pytest.mark.parametrize(
    ("border", "layout"),
    quick_first(
        1,
        [("reflect", "NCDHW"), ("constant", "NDHWC"), ("wrap", "NCDHW"), ("symmetric", "NDHWC")],
    ),
)
def test_a_volume_is_padded_or_sliced_in_one_stage(border, layout):
    ops = [
        {"op": "affine", "weight": 2},
        {"op": "pad", "padding": [[3, 4], [0, 1], [2, 0]], "border": border},
        {"op": "slice", "depth": [1, -1, 2], "height": [1, None]},
        {"op": "pad", "to_multiple": [4, 1, 1], "border": border},
    ]
    kernel = Checked(spec_of(ops, 3, layout=layout), TARGETS[0], thin_bands=True, threads=[3])
    assert len(kernel.plan.stages) == len(ops)
    for depth, height, width in [(1, 1, 1), (2, 5, 9), (41, 30, 21)]:
        kernel.random({"N": 2, "D": depth, "H": height, "W": width})


def test_a_network_that_pads_to_a_multiple_and_crops_back_takes_any_size():
    ops = [
        {"op": "pad", "to_multiple": 4, "border": "reflect", "name": "padded"},
        conv(8, stride=4),
        {"op": "upsample", "scale": 4, "name": "up"},
        {"op": "concat", "from": ["up", "padded"]},
        {"op": "slice", "like": "input"},
    ]
    kernel = Checked(spec_of(ops, 2), thin_bands=True)
    for height, width in [(1, 1), (33, 47), (60, 60)]:
        assert kernel.random((1, height, width, 2)).shape == (1, height, width, 10)


@pytest.mark.parametrize(
    ("op", "message"),
    [
        ({"op": "slice"}, "needs `channels`"),
        ({"op": "slice", "channels": [2, 2]}, "takes none of the 4 channels"),
        *(
            ({"op": "slice", "channels": listed}, re.escape(f"write {{pick: {listed}}}"))
            for listed in ([0, 1, 2], [0, 2, 3], [2, 1, 0], [3], [3, 2, 1, 0])
        ),
        ({"op": "slice", "height": [9, 12]}, "takes nothing of a height of 6"),
        ({"op": "slice", "width": [0, 4, 0]}, "step can't be 0"),
        ({"op": "slice", "like": "inptu"}, "did you mean 'input'"),
        ({"op": "pad"}, "either `padding` or `to_multiple`"),
        ({"op": "pad", "padding": "same"}, "expected a whole number, not 'same'"),
        ({"op": "pad", "padding": 1, "border_value": 256}, "must be a uint8 pixel"),
    ],
)
def test_errors(op, message):
    with pytest.raises(convgen.SpecError, match=message):
        convgen.explain(spec_of([op], 4, 6, 6, dtype="uint8"))


@pytest.mark.parametrize(
    ("op", "message"),
    [
        ({"op": "add", "from": ["input", "wider"]}, "needs sources of one height and width"),
        ({"op": "concat", "from": ["input", "wider"]}, "needs sources of one height and width"),
        ({"op": "slice", "from": "input", "like": "wider"}, "can't crop input"),
    ],
)
def test_named_sizes_that_can_never_agree(op, message):
    with pytest.raises(convgen.SpecError, match=message):
        convgen.explain(spec_of([{"op": "pad", "name": "wider", "padding": 1}, op], 4))


@pytest.mark.parametrize(
    ("op", "remedy"),
    [
        ({"op": "max"}, "`op: maximum`"),
        ({"op": "min"}, "`op: minimum`"),
        ({"op": "Crop"}, "`op: slice`"),
        ({"op": "divide", "from": ["input", 255]}, "`affine`"),
    ],
)
def test_remedies_for_other_libraries_habits(op, remedy):
    with pytest.raises(convgen.SpecError, match=remedy):
        convgen.explain(spec_of([op], 4))
