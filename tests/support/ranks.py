"""Random kernels of signals and volumes, each with sizes to run it on."""

import math

import numpy as np

from convgen.verify import samples

from . import quantized, sums
from .convolutions import (
    BORDERS,
    INTEGERS,
    LAYOUTS,
    of_rank,
    random_convolution,
    random_integer_convolution,
    shape_of,
)
from .graphs import AXES, POOLS, RESIZES, random_graph
from .kernels import Checked

FLOATS = ["float32"] * 4 + ["float64"]
CHANNELS = [1, 1, 2, 3, 4, 8, 12, 19, 40]
# Below, on and above multiples of the vector lengths and of the tiles.
EXTENTS = {
    1: [[1, 2, 5, 15, 16, 17, 33, 63, 64, 97, 150, 257, 700, 1500]],
    3: [[1, 2, 3, 5, 8, 13, 25], [1, 2, 3, 6, 7, 13], [1, 1, 2, 5, 8, 15, 16, 17, 33, 65]],
}
BAND_PIXELS = {1: [1, 5, 16, 37, 100, 300], 3: [1, 1, 100, 500]}


def _spec(rng, rank, ops, channels, **fields):
    layout = of_rank(rng.choice(LAYOUTS), rank)
    given = {"shape": shape_of(layout, channels, "H", "W", "N"), "layout": layout, **fields}
    return {"name": "k", "input": given, "ops": ops}


def _alone_or_in_bands(rng, rank, op, channels, **fields):
    """Between two copies, an op reads and writes tensors of which only a band is in memory.
    After a slice, it reads only some channels of each pixel."""
    before, after = (
        [{"op": "pad", "padding": [rng.sample(range(3), 2), *[[0, 0]] * (rank - 1)]}]
        * (rng.random() < 0.6)
        for _ in range(2)
    )
    spare = rng.choice([0, 0, 0, 1, 9])
    view = [{"op": "slice", "channels": [1, 1 + channels]}] * (spare > 0)
    return _spec(rng, rank, [*before, *view, op, *after], channels + spare, **fields)


def _convolution(rng, rank):
    algorithm = rng.choice(["auto"] * 3 + ["direct", "direct", "winograd", "winograd", "im2col"])
    op, channels = random_convolution(rng, algorithm, rank)
    if op["op"] == "conv1d" and op["stride"] == [1] and rng.random() < 0.3:
        op["algorithm"] = "fft"
    return _alone_or_in_bands(rng, rank, op, channels, dtype=rng.choice(FLOATS))


def _integer_convolution(rng, rank):
    op, channels = random_integer_convolution(rng, rng.random() < 0.5, rank)
    return _alone_or_in_bands(rng, rank, op, channels, dtype=rng.choice(INTEGERS))


def _quantized_convolution(rng, rank):
    op, channels = random_convolution(rng, "auto", rank)
    op["quantize"] = quantized.random_form(rng) if rng.random() < 0.85 else None
    return _alone_or_in_bands(rng, rank, op, channels, quantize=quantized.random_form(rng))


def _each(rng, rank, *choices):
    return [rng.choice(choices) for _ in range(rank)]


def _pool(rng, rank):
    op = rng.choice([POOLS[0], *POOLS]) | {"kernel": _each(rng, rank, 1, 2, 2, 3, 3, 5, 9)}
    op |= {"stride": _each(rng, rank, 1, 1, 2, 2, 3, 7), "dilation": _each(rng, rank, 1, 1, 1, 3)}
    amounts = [[rng.randrange(taps), rng.randrange(taps)] for taps in op["kernel"]]
    op["padding"] = rng.choice([amounts, amounts, "same", "causal" if rank == 1 else "same_lower"])
    op["ceil_mode"] = op["padding"] == amounts and rng.random() < 0.5
    dtype = rng.choice(FLOATS + INTEGERS * (op["op"] == "max_pool"))
    return _alone_or_in_bands(rng, rank, op, rng.choice(CHANNELS), dtype=dtype)


def _resize(rng, rank):
    scale = {"scale": _each(rng, rank, 0.25, 0.5, 0.75, 1, 1, 1.5, 2, 2, 3)}
    size = {"size": _each(rng, rank, 1, 4, 9, 35)}
    op = {"op": "resize", **rng.choice([*RESIZES, {}]), **rng.choice([scale, scale, size])}
    return _alone_or_in_bands(rng, rank, op, rng.choice(CHANNELS), dtype=rng.choice(FLOATS))


def _move(rng, rank):
    scale, mode = _each(rng, rank, 1, 2, 2, 3, 4), rng.choice(["crd", "dcr"])
    scale[rng.randrange(rank)] = rng.choice([2, 3, 8] if rank == 1 else [2, 3])
    ranges = [None, None, -1], [1, None, 2], [2, -1, 1], [None, 5, 1], [-4, None, 1], [0, None, 7]
    axes = rng.sample(AXES[-rank:], rng.randint(1, rank))
    margins = [rng.choices([0, 0, 1, 3, 20], k=2) for _ in range(rank)]
    amount = rng.choice([{"padding": margins}] * 2 + [{"to_multiple": scale}])
    op = rng.choice(
        [
            {"op": "pixel_shuffle", "scale": scale, "mode": mode},
            {"op": "pixel_unshuffle", "scale": scale, "mode": mode},
            {"op": "upsample", "scale": scale},
            {"op": "slice", **{axis: rng.choice(ranges) for axis in axes}},
            {"op": "pad", "border": rng.choice(BORDERS), **amount},
        ]
    )
    channels = rng.choice(CHANNELS[:-1]) * (math.prod(scale) if op["op"] == "pixel_shuffle" else 1)
    return _alone_or_in_bands(rng, rank, op, channels, dtype=rng.choice(FLOATS + INTEGERS))


def _filter(rng, rank):
    sides = _each(rng, rank, *{1: [1, 2, 3, 8, 17, 64, 301], 3: [1, 2, 3, 3, 5, 9]}[rank])
    numbers = np.random.default_rng(rng.getrandbits(32))
    taps = numbers.normal(size=sides) * (numbers.random(sides) < 0.8) / math.prod(sides) ** 0.5
    weights = [
        {"kernel": sides},
        {"weight": taps.tolist()},
        {"weight": {"box": sides}},
        {"weight": {"gaussian": [side / 8 for side in sides]}},
        {"weight": {"separable": [(numbers.normal(size=side) / side).tolist() for side in sides]}},
    ]
    op = {"op": f"filter{rank}d", "stride": _each(rng, rank, 1, 1, 1, 2, 3), **rng.choice(weights)}
    op["border"], op["algorithm"] = rng.choice(BORDERS), "auto"
    if rank == 1 and rng.random() < 0.2:
        op["algorithm"] = "fft"
    op["border_value"] = rng.choice([0, 7]) * (op["border"] == "constant")
    dtype = rng.choice(FLOATS + INTEGERS)
    return _alone_or_in_bands(rng, rank, op, rng.choice(CHANNELS[:-1]), dtype=dtype)


def _graph(rng, rank):
    return random_graph(rng, rng.choice(["NCHW", "NHWC"]), rng.random() < 0.75, rank)


def _quantized_graph(rng, rank):
    ops, channels = quantized.random_graph(rng, 5, rank)
    spec = _spec(rng, rank, ops, channels, quantize=quantized.random_form(rng))
    return spec | {"outputs": ["n2", "n4"]}


def _sums(rng, rank):
    return sums.random_spec(rng, rng.choice(["DHW"[-rank:]] * 2 + [_each(rng, rank, 1, 5, 18)]))


KINDS = {
    "convolution": _convolution,
    "graph": _graph,
    "integer convolution": _integer_convolution,
    "quantized convolution": _quantized_convolution,
    "pool": _pool,
    "resize": _resize,
    "move": _move,
    "filter": _filter,
    "sums": _sums,
    "quantized graph": _quantized_graph,
}


def check_random(rng, kind, rank, target, runs=5, **options):
    """One compile, on several sizes."""
    spec, threads = KINDS[kind](rng, rank), [rng.choice([4, 5, 7, 16, 31, 64])]
    bands = rng.choice(BAND_PIXELS[rank])
    print(f"bands of {bands} pixels: {spec}")
    kernel = Checked(spec, target, thin_bands=bands, threads=threads, **options)
    for run in range(runs):
        extents = [rng.choice(choices) for choices in EXTENTS[rank]]
        extents[0] = extents[0] if run else EXTENTS[rank][0][-1]
        if kind == "graph":  # its tensors then agree in size, without counting on chance
            extents = [-(-size // 4) * 4 for size in extents[:1]] + [
                min(-(-size // 4) * 4, 20) for size in extents[1:]
            ]
        kernel.random(samples.shapes_near(kernel.plan, [rng.choice([1, 1, 2, 3]), *extents]))
