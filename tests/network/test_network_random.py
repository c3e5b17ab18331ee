"""Random graphs in thin bands. CONVGEN_TEST_SCALE multiplies their number."""

import os
import random

import pytest

from support import TARGETS, Checked
from support.convolutions import ACTIVATIONS, BORDERS, conv, shape_of, spec_of, transposed

SCALE = int(os.environ.get("CONVGEN_TEST_SCALE", "1"))


def random_op(rng, channels, zoom, partners):
    """An op, the channels that it gives, and its zoom. `partners` are of the same size."""
    twins = [name for name, count in partners if count == channels]
    filters = rng.choice([1, 3, 4, 8, 12, 16, 20])
    activation = rng.choice(ACTIVATIONS)
    window = {"dilation": rng.choice([1, 1, 2]), "border": rng.choice(BORDERS[:-1] * 3 + BORDERS)}
    algorithm = rng.choice(["auto", "direct", "winograd"])
    mode = rng.choice(["crd", "dcr"])
    choices = [
        (
            conv(
                filters, rng.choice([2, 3, 5]), activation=activation, algorithm=algorithm, **window
            ),
            filters,
            zoom,
        ),
        (conv(channels, 3, activation=activation, algorithm=algorithm), channels, zoom),
        (conv(channels, 3, groups=channels, **window), channels, zoom),
        (conv(filters, 1), filters, zoom),
        ({"op": "activation", "activation": activation or "relu"}, channels, zoom),
        ({"op": "affine"}, channels, zoom),
        ({"op": "filter2d", "kernel": 3, "border": window["border"]}, channels, zoom),
    ]
    if zoom > 0.25:
        choices.append((conv(filters, 3, stride=2, **window), filters, zoom / 2))
        choices.append(
            ({"op": "pixel_unshuffle", "scale": 2, "mode": mode}, channels * 4, zoom / 2)
        )
    if zoom < 2:
        choices.append((transposed(filters, rng.choice([2, 3, 4]), stride=2), filters, zoom * 2))
        choices.append(({"op": "upsample", "scale": 2}, channels, zoom * 2))
    if zoom < 2 and channels % 4 == 0:
        choices += [
            ({"op": "pixel_shuffle", "scale": 2, "mode": mode}, channels // 4, zoom * 2)
        ] * 3
    if twins:
        kind = rng.choice(["add", "add", "subtract", "multiply"])
        choices += [({"op": kind, "from": [rng.choice(twins)]}, channels, zoom)] * 5
    if partners:
        name, count = rng.choice(partners)
        choices.append(({"op": "concat", "from": [name]}, channels + count, zoom))
    return rng.choice(choices)


def random_ops(rng, channels):
    ops, earlier, last, zoom = [], [], "input", 1
    for number in range(rng.randint(3, 7)):
        partners = [(name, count) for name, count, its_zoom in earlier if its_zoom == zoom]
        earlier.append((last, channels, zoom))
        op, channels, zoom = random_op(rng, channels, zoom, partners)
        if "from" in op:
            op["from"].insert(rng.randrange(2), last)
        last = f"n{number}"
        ops.append(op | {"name": last})
    if rng.random() < 0.3:
        ops.append({"op": "cast", "dtype": rng.choice(["uint8", "int16"]), "scale": 20})
    return ops


@pytest.mark.parametrize("seed", range(12 * SCALE))
def test_matches_the_reference(seed):
    rng = random.Random(seed)
    channels, layout = rng.choice([1, 3, 8, 16]), rng.choice(["NCHW", "NHWC"])
    spec = spec_of(random_ops(rng, channels), channels, layout=layout)
    kernel = Checked(spec, TARGETS[seed % len(TARGETS)], thin_bands=True)
    band = -(-max(kernel.plan.schedule.unit_rows, 4) // 4) * 4
    for height in (4, band, band + 4, 2 * band, 2 * band + 4, 3 * band - 4, 60):
        width, batch = rng.choice([4, 12, 36, 132]), rng.choice([1, 1, 2])
        kernel.random(shape_of(layout, channels, height, width, batch))
