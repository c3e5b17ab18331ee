"""How many threads start, which boxes they get, and that neither changes a bit."""

import ctypes
from collections import Counter, defaultdict
from ctypes import c_double, c_int, c_int64
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import convgen
from convgen.expression import ceil_div
from convgen.graph import resolve
from convgen.ops import load
from convgen.plan import make_plan
from convgen.runtime.weights import struct_array
from convgen.toolchain.compiler import find_compiler, threaded
from convgen.toolchain.host import find_target
from convgen.verify.samples import random_inputs, random_weights
from support.convolutions import conv, spec_of
from support.filters import filter_spec
from support.from_c import pointer

COUNTS = range(1, 65)
BLUR = {"weight": [[1, 2, 1], [2, 4, 2], [1, 2, 1]], "qbits": 4, "border": "replicate"}
SPECS = {
    "layer": spec_of([conv(256)], 256, 14, 14),
    "network": spec_of([conv(16, algorithm="winograd", activation="relu")] * 3, 16),
    "shuffle": spec_of([{"op": "pixel_shuffle", "scale": 2, "mode": "crd"}], 256),
    "filters": filter_spec("uint8", BLUR, BLUR, layout="NHWC", name="k"),
}


class Box(ctypes.Structure):
    _fields_ = (
        *((axis, c_int64 * 2) for axis in ("images", "rows", "columns", "units")),
        *((name, c_int64) for name in ("part", "parts", "tile_origin")),
    )

    @property
    def ranges(self):
        return tuple(tuple(axis) for axis in (self.images, self.rows, self.columns, self.units))

    def tiles(self, grain):
        """Of one unit each."""
        images, rows, columns, units = (end - begin for begin, end in self.ranges)
        rows += (self.rows[0] - self.tile_origin) % grain.rows * grain.anchored
        count = images * ceil_div(rows, grain.rows) * ceil_div(columns, grain.columns)
        return units * ((self.part + 1) * count // self.parts - self.part * count // self.parts)


Visitor = ctypes.CFUNCTYPE(None, c_int, c_int, ctypes.POINTER(Box))


@cache
def library(name):
    flags = ("-O0", "-fvisibility=default", "-DCONVGEN_REMEMBER_STALLS")
    compiler = threaded(find_compiler()).with_flags(*flags)
    files = convgen.generate(SPECS[name])
    files["boxes.c"] = Path(__file__).with_name("boxes.c").read_text()
    objects = [compiler.compile("boxes.c", files)]
    loaded = ctypes.CDLL(str(compiler.with_flags("-shared").program("boxes", objects)))
    loaded.k_workspace_bytes.restype = ctypes.c_size_t
    return loaded


@cache
def plan_of(name):
    return make_plan(resolve(load(SPECS[name])), find_target("native"))


def workspace_bytes(name, shape, threads):
    return library(name).k_workspace_bytes(*map(c_int64, shape), threads)


def share(name, shape, threads):
    """The threads that start; and each round's grain, its whole box, and its owners and boxes."""
    rounds = []

    def visit(stage, owner, box):
        if owner < 0:
            rounds.append(
                (plan_of(name).stages[stage].core.grain, Box.from_buffer_copy(box[0]), [])
            )
        else:
            rounds[-1][2].append((owner, Box.from_buffer_copy(box[0])))

    workspace = np.empty(workspace_bytes(name, shape, threads), np.uint8)
    arguments = (*map(c_int64, shape), threads, pointer(workspace), Visitor(visit))
    started = library(name).visit_boxes(*arguments)
    assert started
    return started, rounds


def busy_share(name, shape, threads):
    """Of the threads' time, if every tile takes as long as any other."""
    started, rounds = share(name, shape, threads)
    work = longest = 0
    for grain, whole, boxes in rounds:
        tiles = Counter()
        for owner, box in boxes:
            tiles[owner] += box.tiles(grain)
        work, longest = work + whole.tiles(grain), longest + max(tiles.values())
    return work / longest / started


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("layer", (1, 14, 14)),
        ("layer", (200, 14, 14)),
        ("network", (1, 61, 333)),
        ("network", (37, 9, 11)),
        ("filters", (2, 301, 1001)),
    ],
)
def test_boxes_cover_each_round_once(name, shape):
    for threads in COUNTS:
        for _, whole, boxes in share(name, shape, threads)[1]:
            parts = defaultdict(list)
            for _, box in boxes:
                parts[box.ranges, box.parts].append(box.part)
            assert all(sorted(taken) == list(range(count)) for (_, count), taken in parts.items())
            begins, ends = np.moveaxis([ranges for ranges, _ in parts], -1, 0)
            first, last = np.transpose(whole.ranges)
            assert (begins >= first).all()
            assert (ends <= last).all()
            assert (ends - begins).prod(1).sum() == (last - first).prod()
            meet = (begins[:, None] < ends).all(-1) & (begins < ends[:, None]).all(-1)
            assert meet.sum() == len(parts)  # each meets only itself


@pytest.mark.parametrize(
    ("name", "shape"),
    [("layer", (250, 14, 14)), ("network", (1, 270, 1920)), ("filters", (1, 2160, 3840))],
)
def test_boxes_are_balanced(name, shape):
    shares = {threads: busy_share(name, shape, threads) for threads in COUNTS}
    assert min(shares.values()) > 0.8, shares


@pytest.mark.parametrize("batch", [1, 8])
@pytest.mark.parametrize("threads", [3, 6, 16])
def test_a_wide_layer_on_a_small_map_is_cut_as_well_as_it_can_be(batch, threads):
    started, [(grain, whole, boxes)] = share("layer", (batch, 14, 14), threads)
    assert started == len({owner for owner, _ in boxes}) == threads

    def cost(tiles, units):
        steps = tiles * grain.rows * grain.columns
        return (steps + grain.box_cost) * units / grain.units + steps * grain.repeated

    tiles = whole.tiles(grain) // grain.units
    best = min(
        cost(ceil_div(tiles, threads // pieces), ceil_div(grain.units, pieces))
        for pieces in range(1, threads + 1)
    )
    for _, box in boxes:
        units = box.units[1] - box.units[0]
        assert cost(box.tiles(grain) // units, units) <= 1.15 * best


def test_a_short_last_tile_does_not_pass_for_half_of_the_work():
    _, [(_, _, boxes)] = share("shuffle", (1, 45, 80), 2)
    assert sorted(np.diff(box.ranges).prod() for _, box in boxes) == [22 * 80, 23 * 80]


def test_small_work_starts_few_threads():
    def started(name, *shape):
        return share(name, shape, 64)[0]

    assert started("filters", 1, 64, 64) == started("network", 1, 4, 4) == 1
    assert 1 < started("filters", 1, 480, 640) <= 16
    assert started("network", 1, 1080, 1920) == started("layer", 8, 14, 14) == 64


def test_tiny_images_go_through_a_stage_together():
    _, rounds = share("network", (256, 8, 8), 2)
    assert all(whole.images[1] - whole.images[0] >= 8 for _, whole, _ in rounds)


@pytest.mark.parametrize("name", ["network", "filters"])
def test_a_workspace_does_for_fewer_threads(name):
    for shape in [(1, 1, 1), (1, 1080, 1920), (3, 50, 4000), (5, 700, 33), (300, 12, 12)]:
        sizes = [workspace_bytes(name, shape, threads) for threads in COUNTS]
        assert sizes == sorted(sizes)


def test_only_stalls_that_add_up_stop_the_threads():
    def rests_after(calls, stall, gain):
        return library("filters").rests_after(calls, c_double(stall), c_double(gain))

    assert not rests_after(1, 0.004, 0)
    assert rests_after(30, 0.004, 0)
    assert not rests_after(200, 0, 0.001)


@pytest.mark.parametrize(
    ("name", "shape"), [("network", (2, 27, 37, 16)), ("filters", (2, 77, 333, 1))]
)
def test_every_count_of_threads_gives_the_same_bits(name, shape):
    kernel, rng = library(name), np.random.default_rng(0)
    graph = plan_of(name).graph
    weights = random_weights(graph, rng)
    (x,) = random_inputs(graph, [shape], rng)
    packed = np.empty(kernel.k_packed_bytes(), np.uint8)
    assert kernel.k_pack(pointer(struct_array(graph.weights, weights)), pointer(packed)) == 0

    def run(threads):
        y = np.full_like(x, 99)
        workspace = np.full(workspace_bytes(name, shape[:3], threads), 255, np.uint8)
        arrays = map(pointer, (packed, x, y, workspace))
        assert kernel.run_eagerly(*arrays, *map(c_int64, shape[:3]), threads) == 0
        return y

    first, expected = run(1), convgen.reference(SPECS[name], x, weights)
    assert np.abs(first - expected).max() <= 1e-4 * np.abs(expected).max()
    assert [n for n in COUNTS if run(n).tobytes() != first.tobytes()] == []
