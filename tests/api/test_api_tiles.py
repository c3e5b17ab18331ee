"""Margins, and kernels on Dask arrays."""

import os
import random
from functools import partial

import dask.array as da
import numpy as np
import pytest

import convgen
from convgen.graph import resolve, signature
from convgen.graph.locality import find_locality
from convgen.ops import load
from convgen.verify.samples import random_weights
from support import cli, python
from support.graphs import random_graph
from support.specs import BLUR, saved

SCALE = int(os.environ.get("CONVGEN_TEST_SCALE", "1"))


class InNumpy(convgen.Kernel):
    """A kernel whose results are the reference's, so that any graph costs no compiling."""

    __name__ = "k"  # for Dask, in place of the repr
    missing_weights = ()

    def __init__(self, spec):
        layouts = {"conv2d": "OIHW", "conv_transpose2d": "IOHW", "conv1d": "OIW"}
        for op in (op for op in spec["ops"] if op["op"] in layouts):
            op["weight_layout"] = layouts[op["op"]]
        graph = resolve(load(spec))
        self.spec, self.signature = spec, signature(graph)
        self.weights = random_weights(graph, np.random.default_rng(0))
        self._find_locality = partial(find_locality, graph)

    def __call__(self, *inputs, threads=None):
        return convgen.reference(self.spec, *inputs, weights=self.weights)

    def __reduce__(self):
        return InNumpy, (self.spec,)

    def _output_shapes(self, shapes):
        try:
            graph = resolve(load(self.spec), shapes)
        except convgen.SpecError as error:
            raise ValueError(error) from None
        return [graph.shape_of(port.tensor, port.layout) for port in graph.outputs]


def chain(*ops, shape=(4, "H", "W")):
    return InNumpy({"input": {"shape": shape, "layout": "CHW"}, "ops": list(ops)})


def conv(kernel, op="conv2d", **fields):
    return {"op": op, "filters": 4, "kernel": kernel, **fields}


def assert_tiles_add_up(kernel, inputs, chunks):
    tiled = convgen.map_tiles(kernel, da.from_array(inputs[0], chunks), *inputs[1:])
    whole = kernel(*inputs)
    pairs = zip(tiled, whole, strict=True) if isinstance(whole, tuple) else [(tiled, whole)]
    for lazy, wanted in pairs:
        assert (lazy.shape, lazy.dtype) == (wanted.shape, wanted.dtype)
        step = 1 if wanted.dtype.kind in "iu" else 1e-5 * abs(wanted).max()
        np.testing.assert_allclose(lazy.compute(scheduler="sync"), wanted, rtol=0, atol=step)
    return lazy.npartitions


SAME, DOWN = conv(3, padding="same", name="a"), conv(3, stride=2, padding="same")
UP = {"op": "resize", "mode": "linear", "like": "a"}
LOCAL = {
    "pointwise": ([{"op": "softmax"}, {"op": "norm", "over": "channels"}], (0, 0)),
    "two layers": ([SAME, conv([5, 1], padding="same", dilation=2)], (5, 1)),
    "valid": ([conv([3, 7])], (1, 3)),
    "even filter": ([{"op": "filter2d", "kernel": [4, 1], "border": "reflect"}], (2, 0)),
    "pyramid": ([{"op": "filter2d", "weight": {"gaussian": 1}, "stride": [2, 3]}], (4, 6)),
    "upscaler": ([conv(5, padding=2), SAME, {"op": "pixel_shuffle", "scale": 2}], (3, 3)),
    "after an upsample": ([{"op": "upsample", "scale": 3}, conv(7, padding=3)], (1, 1)),
    "strided": ([DOWN, DOWN], (4, 4)),
    "pooled": ([{"op": "max_pool", "kernel": 3, "stride": 2, "ceil_mode": True}], (2, 2)),
    "transposed": ([conv(4, "conv_transpose2d", stride=2, padding=1)], (1, 1)),
    "bordered": ([conv(5, "conv_transpose2d", stride=2, border="reflect")], (2, 2)),
    "with gaps": ([conv(2, "conv_transpose2d", stride=3)], (1, 1)),
    "cubic": ([{"op": "resize", "mode": "cubic", "scale": 1.5}], (4, 4)),
    "mirrored": ([{"op": "pad", "padding": [[0, 9], [9, 0]], "border": "reflect"}], (5, 5)),
    "cropped": ([{"op": "slice", "height": [2, -2], "width": [4, None]}], (2, 2)),
}


@pytest.mark.parametrize("name", LOCAL)
def test_margins_and_tiles(name):
    ops, margin = LOCAL[name]
    kernel, rng = chain(*ops), np.random.default_rng(0)
    assert kernel.margin == (0, *margin)
    assert assert_tiles_add_up(kernel, [rng.random((4, 41, 38), np.float32)], (2, 7, 19)) > 1


@pytest.mark.parametrize(
    "ops", [LOCAL["two layers"][0], [SAME, DOWN, conv(3, padding=1), UP]], ids=["plain", "u-net"]
)
def test_dasks_own_overlap_needs_the_margin_and_no_more(ops):
    kernel, x = chain(*ops), np.random.default_rng(0).random((4, 48, 24), np.float32)

    def is_right(depth):
        y = da.from_array(x, (4, 24, 12)).map_overlap(kernel, depth, "none", meta=x[:0, :0, :0])
        return np.allclose(y.compute(scheduler="sync"), kernel(x), atol=1e-5)

    _, rows, columns = kernel.margin
    assert is_right(kernel.margin)
    assert not is_right((0, rows - kernel.locality["H"].period, columns))


def test_fixed_sizes_have_a_margin_too():
    assert chain(SAME, DOWN, shape=(4, 64, 64)).margin == (0, 2, 2)


@pytest.mark.parametrize(("shape", "tiles"), [((4, "H", 40), 2), ((4, "S", "S"), 1)])
def test_an_axis_of_one_size_is_not_cut(shape, tiles):
    x = np.random.default_rng(0).random((4, 40, 40), np.float32)
    assert assert_tiles_add_up(chain(SAME, shape=shape), [x], 20) == tiles


def test_what_every_task_would_refuse_is_refused_at_once():
    with pytest.raises(TypeError, match="astype"):
        convgen.map_tiles(chain(SAME), da.ones((4, 8, 8)))
    unbound = convgen.compile(BLUR | {"ops": [{"op": "filter2d", "name": "f", "kernel": 3}]})
    with pytest.raises(ValueError, match=r"lacks the weights f\.weight"):
        convgen.map_tiles(unbound, da.ones((8, 8), dtype="f4"))


def test_a_resize_to_another_size_tiles_only_where_its_ratio_is_fixed():
    with pytest.raises(ValueError, match="H is 99; pad it to a multiple of 2"):
        convgen.map_tiles(chain(SAME, DOWN, UP), da.ones((4, 99, 8), dtype="f4", chunks=30))


@pytest.mark.parametrize(
    "op",
    [
        {"op": "reduce"},
        {"op": "norm"},
        conv(3, padding=1, border="wrap"),
        {"op": "filter2d", "kernel": 3, "border": "wrap"},
        {"op": "pad", "padding": 1, "border": "wrap"},
        {"op": "resize", "size": 64},
        {"op": "resize", "scale": 2, "mode": "linear", "coordinates": "align_corners"},
        {"op": "slice", "height": [0, 10]},
        {"op": "slice", "height": [-10, None]},
        {"op": "slice", "width": [None, None, -1]},
    ],
)
def test_a_kernel_that_is_not_local_has_no_margin(op):
    with pytest.raises(ValueError, match=f"can't work on tiles: culprit \\({op['op']}\\)"):
        _ = chain(SAME, op | {"name": "culprit"}).margin


def local_graph(rng):
    while True:
        spec = random_graph(rng, rng.choice(["NCHW", "NHWC"]))
        used = {node.name for node in resolve(load(spec)).nodes}  # the reference checks the rest
        spec["outputs"] += [op["name"] for op in spec["ops"] if op["name"] not in used]
        kernel = InNumpy(spec)
        if not isinstance(kernel._find_locality(), str):
            return kernel


@pytest.mark.parametrize("seed", range(8 * SCALE))
def test_random_graphs(seed):
    kernel, rng = local_graph(random.Random(seed)), np.random.default_rng(seed)
    local, graph = kernel.locality["H"], resolve(load(kernel.spec))
    height = 4 * local.period * -(-local.least // local.period)
    sizes = {"batch": 2, "height": height, "width": 12}
    shapes = [
        [sizes.get(str(n), n) for n in graph.shape_of(p.tensor, p.layout)] for p in graph.inputs
    ]
    chunks = [{"H": height // 3, "W": 6}.get(axis, -1) for axis in graph.inputs[0].layout]
    assert assert_tiles_add_up(kernel, [rng.random(s, np.float32) for s in shapes], chunks) > 1


def test_a_built_module_has_its_margin(tmp_path):
    cli("build", saved(tmp_path, BLUR), "-o", tmp_path)
    assert python("import blur; print(blur.kernel.margin)", cwd=tmp_path) == "(1, 1)\n"


@pytest.mark.parametrize(
    ("layout", "shape", "chunks", "ops", "margin"),
    [
        ("CW", (4, 301), (4, 50), [conv(5, "conv1d", padding="causal", dilation=3)], (0, 12)),
        ("W", (301,), 50, [{"op": "filter1d", "kernel": 21, "stride": 4}], (12,)),
        (
            "DHWC",
            (25, 20, 31, 1),
            (8, 10, 12, 1),
            [
                {"op": "filter3d", "weight": {"gaussian": [1, 0, 0.5]}},
                {"op": "upsample", "scale": 2},
            ],
            (4, 0, 2, 0),
        ),
    ],
)
def test_tiles_of_signals_and_volumes(layout, shape, chunks, ops, margin):
    named = [size if axis == "C" else axis for axis, size in zip(layout, shape, strict=True)]
    kernel = InNumpy({"input": {"shape": named, "layout": layout}, "ops": ops})
    assert kernel.margin == margin
    assert assert_tiles_add_up(kernel, [np.random.default_rng(0).random(shape, "f")], chunks) > 4
