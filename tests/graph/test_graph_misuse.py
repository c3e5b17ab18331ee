"""Whatever a field holds, the result is a graph or a SpecError."""

import math
from contextlib import suppress

import pytest

from convgen.errors import SpecError
from convgen.graph import resolve
from convgen.ops import OPS, load
from convgen.spec import models

ODD_VALUES = [
    *(None, True, False, 0, -1, 3, 0.5, 2**31 - 1, 10**400, 1e308, math.nan, math.inf, 1j, b"x"),
    *("", "x", "yes", "3x", "1/", "1e999", "prelu", "same", "u8", "input", "\0"),
    *([], [[]], [None], [1e308], [1, [2]], [[1], [2]], [[[1]]], [[[[]]]], [[[[1]]]], ["input", 1]),
    *({}, {"clip": [1]}, {"prelu": [[1, 2], [3]]}, {"prelu": []}, {"leaky_relu": 1e300}, {1: 2}),
]
REQUIRED = {
    "filters": 4,
    "kernel": 3,
    "scale": 2,
    "activation": "prelu",
    "dtype": "f64",
    "mode": "crd",
    "channels": [0, 2],
    "to_multiple": 2,
}
REQUIRED_SIZES = {"linear": (6, 8), "flatten": (1, 1), "1d": ("L",), "3d": ("D", 6, 8)}


def spec_with(op, dtype="float32", size=("H", 8)):
    layout = "C" + "DHW"[-len(size) :]
    return {"input": {"shape": [4, *size], "layout": layout, "dtype": dtype}, "ops": [op]}


def refusals(specs):
    count = len(specs)
    for spec in specs:
        with suppress(SpecError):
            resolve(load(spec))
            count -= 1
    return count


@pytest.mark.parametrize("kind", OPS)
def test_fields_of_ops(kind):
    fields = OPS[kind].field_names()
    op = {"op": kind} | {field: value for field, value in REQUIRED.items() if field in fields}
    if OPS[kind].joins:
        op["from"] = ["input", "input"]
    bases = [op, op | {"kernel": None, "weight": [1]}] if "kernel" in fields else [op]
    size = REQUIRED_SIZES.get(kind) or REQUIRED_SIZES.get(kind[-2:], ("H", 8))
    specs = [
        spec_with(base | {field: value}, dtype, size)
        for base in bases
        for field in fields
        for value in ODD_VALUES
        for dtype in ("float32", "uint8")
    ]
    assert 0 < refusals(specs) < len(specs)


def test_other_fields():
    spec = spec_with({"op": "upsample", "scale": 2})
    specs = []
    for value in ODD_VALUES:
        specs += [spec | {field: value} for field in models.Document.field_names()]
        specs += [spec | {"input": spec["input"] | {f: value}} for f in models.Input.field_names()]
        specs += [spec | {"pva": {field: value}} for field in models.Pva.field_names()]
        specs += [spec | {"input": {"shape": [value, 4]}}, spec | {"ops": [value]}]
    assert 0 < refusals(specs) < len(specs)
