"""Specs of convolutions, written briefly or drawn at random."""

import numpy as np

INTEGERS = ["uint8", "uint8", "uint8", "int8", "uint16", "int16"]
LAYOUTS = ["NCHW", "NHWC", "NCHW", "NHWC", "CHW", "HWC"]
BORDERS = ["constant", "constant", "replicate", "reflect", "symmetric", "wrap"]
ACTIVATIONS = [
    None,
    "relu",
    "relu6",
    "tanh",
    "sigmoid",
    "silu",
    "prelu",
    {"leaky_relu": 0.2},
    {"clip": [-0.5, 1]},
]


def of_rank(layout, rank):
    """An image's layout, for a signal or a volume."""
    return layout.replace("HW", "DHW"[-rank:])


def shape_of(layout, channels, height, width, batch=1, depth="D"):
    sizes = {"N": batch, "C": channels, "D": depth, "H": height, "W": width}
    return [sizes[axis] for axis in layout]


def spec_of(ops, channels, height="H", width="W", batch="N", layout="NHWC", dtype="float32"):
    shape = shape_of(layout, channels, height, width, batch)
    return {"name": "k", "input": {"shape": shape, "layout": layout, "dtype": dtype}, "ops": ops}


def conv(filters, kernel=3, rank=2, **fields):
    defaults = {"op": f"conv{rank}d", "padding": "same", "bias": True}
    fields = {key: value for key, value in fields.items() if value is not None}
    return defaults | {"filters": filters, "kernel": kernel} | fields


def transposed(filters, kernel, rank=2, **fields):
    return conv(filters, kernel, op=f"conv_transpose{rank}d", **fields)


def random_convolution(rng, algorithm, rank=2):
    """An op, and the channels of its input."""

    def each(*choices, count=rank):
        return [rng.choice(choices) for _ in range(count)]

    groups = rng.choice([1, 1, 1, 1, 2, 3, 21])
    channels, filters = rng.choice([1, 2, 3, 8, 16, 19]), rng.choice([1, 2, 3, 9, 16, 24, 40, 64])
    if groups > 3:
        channels, filters = rng.choice([(1, 1), (1, 1), (1, 1), (1, 2), (2, 2), (4, 1)])
    is_transposed = rng.random() < 0.25
    kernel, stride, dilation = each(1, 2, 3, 3, 3, 5), each(1, 1, 1, 2, 3), each(1, 1, 1, 2, 3)
    if algorithm == "winograd":
        kernel = [*each(2, 3, 3, 5, 7, count=rank - 1), rng.choice([1 + (rank == 1), 3, 3, 4, 5])]
        stride = each(1, 2) if is_transposed else each(1, 1, 1, 2, 2, 3)
        dilation = [
            d if is_transposed or s == 1 else 1 for d, s in zip(dilation, stride, strict=True)
        ]
        kernel = [min(taps + step - 1, 7) for taps, step in zip(kernel, stride, strict=True)]
    elif rng.random() < 0.15:
        kernel, stride = [1] * rank, [rng.choice([1, 1, 2])] * rank
    elif rank == 1 and rng.random() < 0.4:  # as in audio models
        kernel, stride, dilation = each(7, 10, 16, 41), each(1, 1, 4, 5, 8), each(1, 1, 5, 12)
    padding = rng.choice(["same", "same", "valid", [each(0, 1, 2, 4, count=2) for _ in kernel]])
    if rank == 1 and rng.random() < 0.25:
        padding = "causal"
    fields = {"stride": stride, "dilation": dilation, "groups": groups, "algorithm": algorithm}
    fields |= {
        "rank": rank,
        "bias": rng.random() < 0.7,
        "activation": rng.choice(ACTIVATIONS[:1] * 6 + ACTIVATIONS),
    }
    if is_transposed:
        extra = None if padding in ("same", "causal") else each(0, 0, 1, 2)
        fields["border"] = rng.choice([*BORDERS, "pyramid"])
        op = transposed(groups * filters, kernel, padding=padding, output_padding=extra, **fields)
    else:
        padding = "same_lower" if padding == "same" and rng.random() < 0.3 else padding
        op = conv(groups * filters, kernel, padding=padding, border=rng.choice(BORDERS), **fields)
    return op, groups * channels


def random_integer_convolution(rng, few, rank=2):
    op, channels = random_convolution(rng, rng.choice(["auto"] * 5 + ["im2col"]), rank)
    if few:
        op["groups"] = rng.choice([1, 1, 3])
        sizes = [1, 2, 3, 4] if op["groups"] == 1 else [3]
        channels, op["filters"] = rng.choice(sizes), rng.choice(sizes)
    op["activation"] = rng.choice([None] * 5 + ["relu", {"clip": [3, 100]}])
    op["output_dtype"] = rng.choice(INTEGERS)
    is_transposed = "transpose" in op["op"]
    outer, inner = (channels, op["filters"]) if is_transposed else (op["filters"], channels)
    shape = outer, inner // op["groups"], *op["kernel"]
    op["weight_layout"] = of_rank("IOHW" if is_transposed else "OIHW", rank)
    numbers = np.random.default_rng(rng.getrandbits(32))
    kind = rng.choice(["bound", "bound fractions", "listed", "listed", "listed fractions"])
    qbits = rng.choice([0, 2, 4, 8, 14, 20])
    scale = 2 / np.sqrt(np.prod(shape) / op["filters"])
    weights = numbers.normal(0, scale, shape) * (numbers.random(shape) < 0.7)
    if kind == "bound":
        op |= {"qbits": qbits, "weight_dtype": rng.choice(INTEGERS)}
    elif kind == "bound fractions":
        op["weight_dtype"] = "float64"
    elif kind == "listed":
        op |= {"qbits": qbits, "weight": np.rint(weights * (2**qbits + 1)).tolist()}
    else:
        op["weight"] = weights.tolist()
    if op["bias"] and rng.random() < 0.5:
        op["bias"] = numbers.normal(0, 50 * 2 ** op.get("qbits", 0), op["filters"]).tolist()
    return op, channels


def least_size(op):
    """An input side that gives this op an output, whatever its padding."""
    return 9 if "transpose" in op["op"] else max(op["dilation"]) * max(op["kernel"])
