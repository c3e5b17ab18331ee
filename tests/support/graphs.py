"""Specs of graphs drawn at random: several inputs and outputs, views and broadcasts."""

from dataclasses import dataclass
from functools import partial

from .convolutions import ACTIVATIONS, BORDERS, conv, of_rank, shape_of, transposed

AXES = ["depth", "height", "width"]
COMBINERS = ["add", "add", "subtract", "multiply", "minimum", "maximum"]
POOLS = [{"op": "max_pool"}, *({"op": "avg_pool", "count_padding": each} for each in (True, False))]
RESIZES = [
    {"coordinates": "asymmetric", "rounding": "floor"},
    {"mode": "linear"},
    {"mode": "linear", "coordinates": "align_corners"},
    {"mode": "cubic"},
]


@dataclass(frozen=True)
class Drawn:
    name: str
    channels: int
    zoom: float | None  # of its sides over the first input's; 0 for one pixel, None if padded


def random_graph(rng, layout, ports=True, rank=2):
    """Takes any extents that are multiples of 4. `layout` is an image's, whatever the rank."""

    def port(layout, channels, is_one_pixel=False):
        depth, *sizes = (1, 1, 1) if is_one_pixel else "DHW"
        own = of_rank(layout, rank)
        return {"shape": shape_of(own, channels, *sizes, "N", depth), "layout": own}

    first = Drawn("image", rng.choice([1, 3, 8, 16]), 1)
    inputs = {"image": port(layout, first.channels)}
    tensors = [first]
    for name in ("guide", "gains")[: rng.randrange(3) * ports]:
        own = rng.choice([layout, layout, "NCHW", "NHWC", "HWC"])
        tensor = Drawn(name, rng.choice([1, first.channels]), int(name == "guide"))
        inputs[name] = port(own, tensor.channels, not tensor.zoom)
        tensors.append(tensor)
    ops, last = [], first
    for _ in range(rng.randint(3, 7)):
        last = last if rng.random() < 0.8 else rng.choice([t for t in tensors if t.zoom])
        for op, channels, zoom in _random_ops(rng, last, tensors, len(ops), rank):
            op = {"from": last.name, **op, "name": f"n{len(ops)}"}
            last = Drawn(op["name"], channels, zoom)
            ops.append(op)
            tensors.append(last)
    if rng.random() < 0.3:
        ops.append({"op": "cast", "name": "end", "dtype": rng.choice(["u8", "s16"]), "scale": 20})
    others = rng.sample([op["name"] for op in ops[:-1]], rng.randrange(3) * ports)
    outputs = rng.sample([*others, ops[-1]["name"]], len(others) + 1)
    return {"name": "k", "inputs": inputs, "ops": ops, "outputs": outputs}


def _before_a_gather(rng, last, number, rank):
    """Ops that a store can't take. The first will be n`number`."""
    channels, relu = last.channels, {"op": "activation", "activation": "relu"}
    squeeze_excite = [
        ({"op": "reduce"}, channels, 0),
        (conv(channels, 1, rank, activation="sigmoid"), channels, 0),
        ({"op": "multiply", "from": [last.name, f"n{number + 1}"]}, channels, last.zoom),
    ]
    norm = {"op": "norm", "bias": True, "epsilon": 0.1}
    flipped = {"op": "slice", "width": [None, None, -1]}
    others = [norm, relu], [flipped, {"op": "affine"}, relu]
    return rng.choice(
        [squeeze_excite, *([(op, channels, last.zoom) for op in ops] for ops in others)]
    )


def _random_ops(rng, last, tensors, number, rank):
    """A few ops, each with the channels that it gives and its zoom."""
    channels, zoom, block = last.channels, last.zoom, 2**rank
    layer, axes = partial(conv, rank=rank), AXES[-rank:]
    filters = rng.choice([1, 3, 4, 8, 12, 16, 20])
    activation = rng.choice(ACTIVATIONS)
    border = rng.choice(BORDERS[:-1] * 3 + BORDERS)
    window = {"dilation": rng.choice([1, 1, 2]), "border": border}
    dense = {"activation": activation, "algorithm": rng.choice(["auto", "direct", "winograd"])}
    shuffle = {"scale": 2, "mode": rng.choice(["crd", "dcr"])}
    picked = slice(*sorted(rng.sample(range(channels + 1), 2)), rng.choice([1, 1, 1, 1, 2]))
    step = picked.step if range(channels)[picked][1:] else 1
    taken = {"op": "slice", "channels": [picked.start, picked.stop, step]}
    picks = rng.choices(range(channels), k=filters)
    pool = rng.choice(POOLS) | {"kernel": rng.choice([2, 3, 5]), "padding": "same"}
    resize = {"op": "resize", **rng.choice(RESIZES)}
    other = rng.choice([t for t in tensors if t.zoom])
    single = [
        ({"op": "slice", "channels": {"pick": picks}}, filters, zoom),
        (pool | {"stride": 1, "dilation": window["dilation"]}, channels, zoom),
        (resize | {"like": other.name}, channels, other.zoom),
        (layer(filters, rng.choice([2, 3, 5]), **dense, **window), filters, zoom),
        (layer(channels, 3, **dense), channels, zoom),
        (layer(channels, 3, groups=channels, **window), channels, zoom),
        (layer(filters, 1), filters, zoom),
        ({"op": "activation", "activation": activation or "relu"}, channels, zoom),
        ({"op": "affine"}, channels, zoom),
        ({"op": f"filter{rank}d", "kernel": 3, "border": border}, channels, zoom),
        *[(taken, len(range(channels)[picked]), zoom)] * 2,
        (
            {"op": "slice", rng.choice(["channels", *axes[: max(rank - 1, 1)]]): [None, None, -1]},
            channels,
            zoom,
        ),
    ]
    if zoom > 0.25:
        single.append((pool | {"stride": 2}, channels, zoom / 2))
        single.append((resize | {"scale": 0.5}, channels, zoom / 2))
        single.append((layer(filters, 3, stride=2, **window), filters, zoom / 2))
        single.append(({"op": "pixel_unshuffle", **shuffle}, channels * block, zoom / 2))
        halves = {axis: [int(axis != "width"), None, 2] for axis in axes}
        single.append(({"op": "slice", **halves}, channels, zoom / 2))
    if zoom < 2:
        single.append((resize | {"scale": 2}, channels, zoom * 2))
        spread = transposed(filters, rng.choice([2, 3, 4]), rank, stride=2)
        single.append((spread, filters, zoom * 2))
        single.append(({"op": "upsample", "scale": 2}, channels, zoom * 2))
    if zoom < 2 and channels % block == 0:
        single += [({"op": "pixel_shuffle", **shuffle}, channels // block, zoom * 2)] * 3

    partners = [t for t in tensors if t.zoom == zoom]
    twins = [t for t in tensors if t.zoom in (zoom, 0) and t.channels in (1, channels)]
    pair = rng.sample([last.name, rng.choice(twins).name], 2)
    single += [({"op": rng.choice(COMBINERS), "from": pair}, channels, zoom)] * 6
    parts = [*rng.sample(partners, min(len(partners), rng.randint(1, 2))), last]
    joined = {"op": "concat", "from": [part.name for part in parts]}
    single += [(joined, sum(part.channels for part in parts), zoom)] * 4
    margins, multiples = [[1, 2], [2, 1], [0, 3]][-rank:], [3, 5, 3][-rank:]
    amount = rng.choice([{"padding": margins}, {"to_multiple": multiples}])
    padded = {"op": "pad", "border": border, **amount}
    cropped = {"op": "slice", "like": last.name}
    gathering = layer(16, rng.choice([1, 1, 2, 3]), algorithm="direct", **window), 16, zoom
    choices = [[each] for each in single]
    before = _before_a_gather(rng, last, number, rank)
    choices += [[*before, gathering]] * (24 if channels >= 8 else 3)
    if zoom < 2:
        larger = {"op": "upsample", "scale": 2}, channels, zoom * 2
        after = layer(filters, rng.choice([2, 3, 3, 5]), border=border), filters, zoom * 2
        choices += [[larger, after]] * 5
    if rank == 2 and 0.25 < zoom < 2:
        fusing = conv(16, **dense, border=border)
        smooth = resize | {"scale": 2}, channels, zoom * 2
        halved = rng.choice(POOLS) | {"kernel": 2}, 16, zoom / 2
        choices += [[smooth, (fusing, 16, zoom * 2)], [(fusing, 16, zoom), halved]] * 5
    return rng.choice([*choices, *[[(padded, channels, None), (cropped, channels, zoom)]] * 2])
