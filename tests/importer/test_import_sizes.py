"""Models that compute sizes: a kernel equals its model at every size that it accepts."""

import random

import numpy as np
import pytest

import convgen
from convgen.errors import Error, SpecError
from convgen.ops import load
from support.marks import thorough

evaluator = pytest.importorskip("onnx.reference")

CONSTANTS = {
    "w": np.float32([[[[1, 2, -1], [3, -2, 1], [2, 1, 4]]]]),
    "zeros": [0, 0],
    "six_zeros": [0] * 6,
    "space": [2, 3],
    **{f"n{number}": [number] for number in (0, 1, 2, 3, 8, 64)},
}
SIZE = "size = Shape <start = 2> (x)\n"


def halved(source, result):
    return f"{result} = Conv <strides = [2, 2], pads = [1, 1, 1, 1]> ({source}, w)\n"


def resized_like(source, other, result):
    return f"""{result}_size = Shape({other})
               {result} = Resize({source}, , , {result}_size)\n"""


def padded_by(amount):
    """Pads the bottom and right by `extra`, convolves, and crops that much off again."""
    return f"""{SIZE} {amount}
        pads = Concat <axis = 0> (six_zeros, extra)
        padded = Pad <mode = "edge"> (x, pads)
        filtered = Conv <pads = [1, 1, 1, 1]> (padded, w)
        y = Slice(filtered, zeros, size, space)"""


def circular(side):
    nodes = """tail = Slice(x, from_end, end, n2)
               head = Slice(x, n0, side, n2)
               joined = Concat <axis = 2> (tail, x, head)
               y = Conv(joined, tall)"""
    tall = np.arange(2 * side + 1, dtype=np.float32).reshape(1, 1, -1, 1)
    return nodes, {"from_end": [-side], "end": [2**63 - 1], "side": [side], "tall": tall}


def accepted_sizes(model, spec, sizes):
    """Those of `sizes` that the kernel takes, at each of which it must equal the model."""
    run = evaluator.ReferenceEvaluator(str(model)).run
    accepted = []
    for size in sizes:
        x = np.random.default_rng(0).integers(-9, 9, (1, 1, *size)).astype(np.float32)
        try:
            actual = convgen.reference(spec, x)
        except (Error, ValueError):
            continue
        np.testing.assert_array_equal(actual, run(None, {"x": x})[0], f"at {size}", strict=True)
        accepted.append(size)
    return accepted


FOUR_HALVINGS = halved("x", "a") + halved("a", "b") + halved("b", "c") + halved("c", "d")
AT_EVERY_SIZE = {
    "stride 16 to stride 8": FOUR_HALVINGS + resized_like("d", "c", "y"),
    "stride 2 to the input": halved("x", "a") + resized_like("a", "x", "y"),
    "to a fixed size": 'y = Resize <axes = [2, 3], nearest_mode = "floor", '
    'coordinate_transformation_mode = "asymmetric"> (x, , , space)',
    "at most 8 rows": "y = Slice(x, n0, n8, n2)",
    "to a multiple of 8": padded_by("less = Neg(size) extra = Mod(less, n8)"),
    "to a multiple of 3, in floats": padded_by(
        """real = Cast <to = 1> (size)
           three = Cast <to = 1> (n3)
           thirds = Div(real, three)
           blocks = Ceil(thirds)
           whole = Mul(blocks, three)
           rounded = Cast <to = 7> (whole)
           extra = Sub(rounded, size)"""
    ),
    "cropped to twice the input": f"""{SIZE} {halved("x", "a")}
        b = Resize(a, , fourfold)
        twice = Mul(size, n2)
        y = Slice(b, zeros, twice, space)""",
    "cropped to half the input": f"""{SIZE} more = Add(size, n1) half = Div(more, n2)
        y = Slice(x, zeros, half, space)""",
}


@pytest.mark.parametrize("name", AT_EVERY_SIZE)
def test_right_at_every_size(name, written, imported):
    model = written(AT_EVERY_SIZE[name], fourfold=np.float32([1, 1, 4, 4]), **CONSTANTS)
    sizes = [(1, 1), (2, 7), (8, 9), (16, 15), (33, 6)]
    assert accepted_sizes(model, imported(model), sizes) == sizes


@pytest.mark.parametrize(
    ("amount", "limits", "heights"),
    [
        ("lack = Sub(n64, size) extra = Max(lack, n0)", (1, 64), [64, 65, 72]),
        ("over = Mod(size, n8) extra = Sub(n8, over)", (8, 1), [8, 32, 64, 72]),
        (
            "lack = Sub(n64, size) odd = Mod(size, n2) extra = Max(lack, odd)",
            (2, 64),
            [64, 72],
        ),
    ],
)
def test_sizes_at_which_the_model_differs_are_refused(amount, limits, heights, written, imported):
    model = written(padded_by(amount), **CONSTANTS)
    path = imported(model)
    port = load(path).inputs["input"]
    assert list(zip(port.multiple_of, port.at_least, strict=True)) == [limits, limits]
    sizes = [(height, 64) for height in (8, 12, 32, 63, 64, 65, 72)]
    assert accepted_sizes(model, path, sizes) == [(height, 64) for height in heights]


def test_one_size_computed_in_two_ways_needs_no_multiple(written, imported):
    nodes = f"""{SIZE} {halved("x", "a")} {halved("a", "b")}
        less = Sub(size, n1)
        half = Div(less, n2)
        quarter = Div(half, n2)
        rounded_up = Add(quarter, n1)
        wanted = Mul(rounded_up, n3)
        y = Resize <axes = [2, 3]> (b, , , wanted)"""
    model, sizes = written(nodes, **CONSTANTS), [(side, 10 - side) for side in range(1, 10)]
    assert accepted_sizes(model, imported(model), sizes) == sizes


@pytest.mark.parametrize(("side", "heights"), [(2, range(3, 9)), (4, range(4, 9))])
def test_a_circular_pad_made_of_slices_is_cut_short_by_a_small_image(
    side, heights, written, imported
):
    nodes, constants = circular(side)
    model = written(nodes, **CONSTANTS, **constants)
    accepted = accepted_sizes(model, imported(model), [(h, 2) for h in range(3, 9)])
    assert accepted == [(height, 2) for height in heights]


@pytest.mark.parametrize(
    "nodes",
    [
        padded_by("extra = Div(size, n2)"),
        padded_by("extra = Div(size, large)"),
        padded_by("batch = Shape <end = 1> (x) odd = Mod(batch, n2) extra = Mul(odd, space)"),
        f"{SIZE} side = ReduceMax(size) square = Expand(side, n2)"
        "y = Resize <axes = [2, 3]> (x, , , square)",
    ],
)
def test_what_no_multiple_settles_is_refused(nodes, written, imported):
    with pytest.raises(SpecError, match="changes with the input's size"):
        imported(written(nodes, large=[10**9], **CONSTANTS))


def test_stated_shapes_are_not_believed(written, imported):
    onnx = pytest.importorskip("onnx")
    path = written(
        halved("x", "a") + resized_like("a", "x", "y"), x="float[1, 1, S, S]", **CONSTANTS
    )
    model = onnx.load(path)
    model.graph.value_info.append(onnx.helper.make_tensor_value_info("a", 1, [1, 1, 4, 4]))
    onnx.save(model, path)
    assert accepted_sizes(path, imported(path), [(7, 7), (4, 10)]) == [(7, 7), (4, 10)]


@pytest.mark.parametrize("models", [6, thorough(25)])
def test_random_arithmetic_on_sizes(models, written, imported):
    draw = random.Random(0)
    operations = ["Add", "Sub", "Mul", "Div", "Mod", "Mod <fmod = 1>", "Max", "Min"]
    sizes = [(side, 24) for side in range(1, 25)] + [(24, 5), (48, 72)]
    accepted = 0
    for _ in range(models):
        nodes = SIZE + "v0 = Identity(size)\n"
        for index in range(3):
            operation, other = draw.choice(operations), draw.choice(["n2", "n3", "n8"])
            operands = [f"v{index}", other][:: -1 if operation == "Sub" else 1]
            nodes += f"v{index + 1} = {operation} ({', '.join(operands)})\n"
        nodes += """extra = Mod(v3, n3)
                    pads = Concat <axis = 0> (six_zeros, extra)
                    y = Pad(x, pads)"""
        model = written(nodes, **CONSTANTS)
        accepted += len(accepted_sizes(model, imported(model), sizes))
    assert accepted > 4 * models
