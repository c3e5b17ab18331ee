"""Random graphs with reduce, norm, softmax and linear."""

from .convolutions import conv, of_rank

WIDTHS = [1, 2, 3, 8, 12, 20, 40, 72]


def random_spec(rng, size):
    """Every block keeps the size of the map. Some graphs end in a classifier's head."""
    rank = len(size)
    layout, channels = rng.choice(["NCHW", "NHWC"]), rng.choice(WIDTHS)
    shape = ["N", channels, *size] if layout == "NCHW" else ["N", *size, channels]
    given = {"shape": shape, "layout": of_rank(layout, rank)}
    ops, last = [], "input"

    def add(op, *sources):
        ops.append({**op, "name": f"n{len(ops)}", "from": list(sources)})
        return ops[-1]["name"]

    def reduce(source, over):
        kind = rng.choice(["mean", "mean", "sum", "max", "min"])
        return add({"op": "reduce", "kind": kind, "over": over}, source)

    def linear(source, filters):
        activation = rng.choice([None, "relu", "sigmoid"])
        return add(
            {"op": "linear", "filters": filters, "bias": True, "activation": activation}, source
        )

    def keeping_shape(source, channels):
        terms = {"weight": rng.random() < 0.7, "bias": rng.random() < 0.7}
        groups = rng.choice([n for n in range(1, channels + 1) if channels % n == 0])
        norms = [
            {"op": "norm", **terms, **how} for how in ({"groups": groups}, {"over": "channels"})
        ]
        return add(rng.choice([*norms, {"op": "softmax"}]), source)

    for _ in range(rng.randint(2, 4)):
        before = last
        match rng.choice(["conv", "plain", "plain", "gate", "excite", "views"]):
            case "conv":
                channels = rng.choice(WIDTHS)
                last = add(conv(channels, 3, rank), last)
            case "plain":
                last = add({"op": "affine"}, keeping_shape(last, channels))
                last = add({"op": "add"}, last, before) if rng.random() < 0.5 else last
            case "gate":
                gate = reduce(last, rng.choice(["space", "channels", "both"]))
                gate = add({"op": "activation", "activation": "tanh"}, gate)
                last = add({"op": rng.choice(["multiply", "subtract"])}, last, gate)
            case "excite":
                gate = linear(linear(reduce(last, "space"), rng.choice(WIDTHS)), channels)
                last = add({"op": "multiply"}, *rng.sample([last, gate], 2))
            case "views":
                start, stop = sorted(rng.sample(range(channels + 1), 2))
                part = add({"op": "slice", "channels": [start, stop]}, last)
                parts = keeping_shape(part, stop - start), reduce(part, "channels")
                last = add({"op": "concat"}, *rng.sample([last, *parts], 3))
                channels += stop - start + 1
    outputs = [last]
    if rng.random() < 0.6:
        if isinstance(size[0], str) or rng.random() < 0.3:
            last = add({"op": "concat"}, reduce(last, "space"), reduce(last, "both"))
        filters = rng.choice([*WIDTHS, 130])
        last = keeping_shape(linear(last, filters), filters)
        outputs = rng.choice([[last], [last, *outputs], [*outputs, last]])
    dtype = rng.choice(["float32"] * 3 + ["float64"])
    return {"name": "k", "input": given | {"dtype": dtype}, "ops": ops, "outputs": outputs}
