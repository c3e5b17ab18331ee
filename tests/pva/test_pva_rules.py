"""The hardware's rules as errors, and what `explain` says of a PVA filter."""

import numpy as np
import pytest

import convgen
from support.filters import filter_spec

SEVEN = {"weight": np.eye(7, dtype=int), "border": "replicate"}


def explain(dtype="uint8", pva=None, height=256, width=256, channels=1, **op):
    sizes = {"height": height, "width": width, "channels": channels}
    spec = filter_spec(dtype, op, **sizes, backend="pva", pva=pva or {})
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
    kernel = convgen.compile(filter_spec("uint8", SEVEN, backend="pva"))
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


@pytest.mark.parametrize(
    ("options", "packets", "instructions"),
    [
        ({"height": 1080, "width": 1920}, 47_520, 71_280),
        ({"height": 2, "width": 2}, 352, 528),
        ({"height": 130, "width": 129, "channels": 3}, 12 * 352, 12 * 528),
        ({"height": 50, "width": 64, "pva": {"tile": [48, 64]}}, 2 * 8 * 8, 2 * 8 * 12),
        ({"height": "H"}, None, None),
    ],
)
def test_the_device_runs_edge_tiles_whole(options, packets, instructions):
    found = explain(kernel=3, **options)
    assert found["packets_per_image"] == packets
    assert found["filter_instructions_per_image"] == instructions


@pytest.mark.parametrize(("width", "warned"), [(256, False), (255, True), ("W", True)])
def test_the_primitive_wants_an_even_width(width, warned):
    cautions = explain(kernel=3, width=width)["primitive_cautions"]
    assert ["0.5.0" in text and "even width" in text for text in cautions] == [True] * warned


@pytest.mark.parametrize(
    ("dtype", "size", "rows", "least"),
    [
        ("uint8", 3, 6, 8),
        ("int8", 5, 8, 17),
        ("uint8", 7, 6, 13),
        ("int16", 3, 4, 8),
        ("uint16", 5, 4, 3),
        ("uint16", 7, 4, 3),
    ],
)
def test_the_primitives_loops_want_a_least_number_of_blocks(dtype, size, rows, least):
    def cautions(height):
        return explain(dtype, {"tile": [height, 32]}, kernel=size)["primitive_cautions"]

    assert not cautions(least * rows)
    for height in (8, (least - 1) * rows):
        (caution,) = cautions(height)
        assert f"at least {least} blocks" in caution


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
        ({"width": "W", "qbits": 7}, False, "qbits"),
        ({"channels": 3}, False, "one channel"),
        (SEVEN | {"height": 130, "pva": {"tile": [96, 128]}}, False, "128 rows"),
        (SEVEN | {"height": 258, "pva": {"tile": [96, 128]}}, False, "128 rows"),
        (SEVEN | {"height": "H", "pva": {"tile": [96, 128]}}, None, "128 rows"),
        (SEVEN | {"height": 132, "pva": {"tile": [96, 128]}}, True, ""),
        (SEVEN | {"height": 2}, True, ""),
        (SEVEN | {"height": 130, "border": "constant"}, True, ""),
        # These kernels refuse every height that the operator can't take.
        (SEVEN | {"height": "H"}, True, ""),
        (SEVEN | {"height": "H", "pva": {"tile": [64, 128]}}, True, ""),
    ],
)
def test_whether_the_stock_operator_would_do(options, verdict, objection):
    found = explain(**{"weight": np.eye(3, dtype=int), "qbits": 8, **options})
    assert found["stock_operator_takes_it"] is verdict
    assert objection in "".join(found["stock_operator_objections"])
    assert len(found["stock_operator_objections"]) == bool(objection)


@pytest.mark.parametrize(("batch", "verdict"), [(1, True), (2, False), ("N", None)])
def test_the_stock_operator_takes_no_batch(batch, verdict):
    spec = filter_spec("uint8", {"weight": np.eye(3, dtype=int), "qbits": 8}, backend="pva")
    spec["input"] = {"shape": [batch, 8, 8, 1], "layout": "NHWC", "dtype": "uint8"}
    (found,) = convgen.explain(spec)["stages"]
    assert found["stock_operator_takes_it"] is verdict
    assert ("one image" in "".join(found["stock_operator_objections"])) == (not verdict)
