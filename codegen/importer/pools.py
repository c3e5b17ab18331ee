"""Translates MaxPool and AveragePool."""

from typing import Any

import numpy as np

from .node import Node
from .padding import padding_before, window_input
from .steps import Step, Tensor, UnsupportedError, pairs
from .windows import Sliding, spans_of


def max_pool(node: Node) -> Tensor:
    node.unaffected_by("storage_order")  # of the indices
    sliding = Sliding(node)
    # Zeros can't win against what a ReLU gives.
    is_rectified = padding_before(sliding.image)[0].fields.get("activation") in ("relu", "relu6")
    return sliding.result(_pooled(sliding, "max_pool", is_rectified)[0])


def average_pool(node: Node) -> Tensor:
    node.require_floats()
    sliding, counts = Sliding(node), bool(node.attribute("count_include_pad"))
    sides, same = sliding.padding
    is_unpadded = not (same or np.any(sides))
    step, took_zeros = _pooled(sliding, "avg_pool", counts or is_unpadded)
    if step.op == "avg_pool" and (took_zeros or not is_unpadded):
        step.fields["count_padding"] = counts or took_zeros
    return sliding.result(step)


def _pooled(sliding: Sliding, op: str, may_take_zeros: bool) -> tuple[Step, bool]:
    """Also whether it took over a pad of zeros before it."""
    node, fields = sliding.node, sliding.fields()
    spans, stride = np.array(spans_of(fields)), np.array(fields["stride"])
    image, sides, same = window_input(sliding, fields, -np.inf)
    rounds_up = bool(node.attribute("ceil_mode") and not same and max(stride) > 1)
    if rounds_up and node.attribute("auto_pad") == "VALID":
        raise UnsupportedError("ONNX and its runtimes disagree on ceil_mode with auto_pad VALID")
    if (np.max(sides, 1) >= spans).any():
        raise UnsupportedError("its padding is as wide as its window")
    is_global = not (same or np.any(sides)) and fields["kernel"] == tuple(spans) == image.size
    if is_global and node.dtype.kind == "f":
        kind = {"max_pool": "max", "avg_pool": "mean"}[op]
        return image.then("reduce", {"kind": kind, "over": "space"}, image.ones), False
    before, after = np.transpose(sides)
    # Rounding up adds a window, unless that would start in the end padding.
    reach: Any = np.minimum(after - spans + stride - 1, -1) if rounds_up else after - spans
    size = (np.array(image.size, object) + (-1 if same else before + reach)) // stride + 1
    source, zeros, border = padding_before(image)
    joint = np.add(sides, zeros)
    fits = border == "constant" and (joint.max(1) < spans).all() and not (same or rounds_up)
    if took_zeros := bool(may_take_zeros and fits and source is not image):
        image, sides = source, pairs(joint)
    if fields["stride"] == fields["kernel"]:
        del fields["stride"]
    fields |= {"padding": same or sides, "ceil_mode": rounds_up}
    return image.then(op, fields, size), took_zeros
