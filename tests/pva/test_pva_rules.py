"""The hardware's rules as errors, and what `explain` says of a PVA filter."""

import numpy as np
import pytest

import convgen
from support.filters import filter_spec


def explain(dtype="uint8", pva=None, height=256, width=256, **op):
    spec = filter_spec(dtype, op, height=height, width=width, backend="pva", pva=pva or {})
    return convgen.explain(spec)["stages"][0]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"kernel": 3, "height": 255}, "even height.*add or drop a row"),
        ({"kernel": 4}, "not 4x4; pad it with zeros to 5x5"),
        ({"kernel": [3, 5]}, "not 3x5"),
        ({"kernel": 9}, "not 9x9.*backend: openmp"),
        ({"kernel": 3, "border": "reflect"}, "constant or replicate, not reflect"),
        ({"kernel": 3, "weight_dtype": "int16"}, "mixes widths; use int8 or uint8"),
        ({"kernel": 3, "dtype": "uint16", "weight_dtype": "int8"}, "use int16 or uint16"),
        ({"kernel": 3, "output_dtype": "int16"}, "output has the input's type"),
        ({"kernel": 3, "dtype": "float32"}, "not float32"),
        ({"op": "upsample", "scale": 2}, "only filter2d.*backend: openmp"),
        ({"kernel": 3, "pva": {"tile": [256, 256]}}, r"overflows VMEM superbank C.*\[128, 256\]"),
        ({"kernel": 5, "dtype": "int16", "pva": {"tile": [30, 64]}}, "whole number of blocks.*32"),
        ({"kernel": 3, "pva": {"tile": [31, 64]}}, "must be even"),
        ({"kernel": 7, "border": "replicate", "height": 130}, "last row of tiles has two rows"),
        ({"kernel": 7, "border": "replicate", "height": 66, "pva": {"tile": [32, 32]}}, "mod 32"),
    ],
)
def test_a_broken_rule_is_named_with_a_way_out(options, words):
    with pytest.raises(convgen.SpecError, match=words):
        explain(**options)


@pytest.mark.parametrize(
    "options",
    [
        {"kernel": 7, "border": "replicate", "height": 2},
        {"kernel": 7, "border": "constant", "height": 130},
        {"kernel": 5, "border": "replicate", "height": 130},
        {"kernel": 3, "width": 255},
    ],
)
def test_near_misses_are_taken(options):
    assert explain(**options)["algorithm"] == "pva"


def test_named_extents_are_checked_at_the_call():
    op = {"weight": np.eye(7, dtype=int), "border": "replicate"}
    kernel = convgen.compile(filter_spec("uint8", op, backend="pva"))
    for height, words in [(5, "even height"), (258, "two rows")]:
        with pytest.raises(ValueError, match=words):
            kernel(np.ones((height, 3, 1), np.uint8))
    assert (kernel(np.ones((260, 3, 1), np.uint8)) == 7).all()


def test_the_reformatted_weights():
    assert explain(weight=np.arange(1, 10).reshape(3, 3))["reformatted_weights"] == [
        [1, 2, 3, 0, 4, 5, 6, 0, 0, 0, 0, 0, 1, 2, 3, 0],
        [7, 8, 9, 0, 0, 0, 0, 0, 4, 5, 6, 0, 7, 8, 9, 0],
    ]


@pytest.mark.parametrize(
    ("dtype", "size", "blocks", "instructions", "packets"),
    [
        ("uint8", 3, 44, 12, 352),
        ("uint8", 5, 64, 24, 768),
        ("uint8", 7, 88, 24, 1056),
        ("uint16", 3, 128, 16, 1024),
        ("uint16", 5, 128, 48, 3072),
        ("uint16", 7, 128, 64, 4096),
    ],
)
def test_costs_are_those_of_the_published_primitive(dtype, size, blocks, instructions, packets):
    found = explain(dtype, kernel=size)
    assert found["filter_instructions_per_tile"] == blocks * instructions
    assert found["packets_per_tile"] == packets
    assert (found["tiles"], found["packets_per_image"]) == ([2, 2], 4 * packets)


def test_the_buffers_lie_in_separate_superbanks():
    found = explain(kernel=3, pva={"device": "thor"})
    assert found["superbanks"] == ["A", "B", "C", "D"]
    regions = {region["holds"]: region for region in found["vmem"]}
    banks = [regions[name]["superbank"] for name in ("even rows", "odd rows", "output 0", "kernel")]
    assert banks == ["A", "B", "C", "C"]
    assert regions["even rows"]["offset"] == 64
    assert regions["output 1"]["offset"] == regions["output 1"]["bytes"] == 128 * 132


@pytest.mark.parametrize(
    ("options", "verdict", "objection"),
    [
        ({}, True, ""),
        ({"dtype": "int16", "qbits": 16}, True, ""),
        ({"qbits": 7}, False, "qbits"),
        ({"weight": -np.eye(3, dtype=int)}, False, "uint8"),
        ({"width": 255}, False, "even width"),
        ({"width": "W"}, None, "even width"),
    ],
)
def test_whether_the_stock_operator_would_do(options, verdict, objection):
    found = explain(**{"weight": np.eye(3, dtype=int), "qbits": 8, **options})
    assert found["stock_operator_takes_it"] is verdict
    assert objection in "".join(found["stock_operator_objections"])
    assert len(found["stock_operator_objections"]) == bool(objection)
