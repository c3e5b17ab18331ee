"""Quantised forms and graphs, written briefly or drawn at random."""

from .convolutions import ACTIVATIONS, conv


def q(scale=1, zero_point=0, dtype="uint8"):
    return {"dtype": dtype, "scale": scale, "zero_point": zero_point}


def random_form(rng):
    dtype = rng.choice(["uint8", "int8"])
    return q(
        10 ** rng.uniform(-2, -1), rng.choice([0, 3, 128, 255]) - 128 * (dtype == "int8"), dtype
    )


def random_graph(rng, count, rank=2):
    """The ops, whose tensors all have one size, and the channels of the input."""
    channels = {"input": rng.choice([2, 3, 8, 20])}
    ops = []
    for number in range(count):
        name, source = f"n{number}", rng.choice(list(channels)[-2:])
        width = channels[source]
        other = rng.choice([each for each in channels if channels[each] == width])
        function = rng.choice([*ACTIVATIONS[1:], "hardswish", "abs"])
        op = rng.choice(
            [
                conv(rng.choice([width, 16]), rng.choice([1, 3]), rank, activation=function),
                conv(width, 3, rank, groups=width),
                {
                    "op": rng.choice(["add", "subtract", "multiply", "maximum"]),
                    "from": [other, source],
                },
                {"op": "concat", "from": [source, rng.choice(list(channels))]},
                {"op": "activation", "activation": function},
                {"op": "slice", "channels": [width // 2, width]},
                {"op": "max_pool", "kernel": 3, "stride": 1, "padding": 1},
                {
                    "op": "avg_pool",
                    "kernel": 3,
                    "stride": 1,
                    "padding": 1,
                    "count_padding": rng.random() < 0.5,
                },
                {"op": "affine", "weight": 0.7, "bias": 0.1},
            ]
        )
        ops.append({"from": source, "name": name, "quantize": random_form(rng)} | op)
        joined = sum(channels[each] for each in op["from"]) if op["op"] == "concat" else width
        channels[name] = width - width // 2 if op["op"] == "slice" else op.get("filters", joined)
    return ops, channels["input"]
