"""The attributes that convolutions and pools share."""

from typing import Any

import numpy as np

from .node import Node
from .steps import UnsupportedError, pairs

_SAME = {"SAME_UPPER": "same", "SAME_LOWER": "same_lower"}


def window_fields(node: Node, kernel: tuple[int, ...]) -> dict[str, Any]:
    fields = {
        "kernel": kernel,
        "stride": tuple(node.attribute("strides", (1, 1))),
        "dilation": tuple(node.attribute("dilations", (1, 1))),
    }
    if any(len(sides) != 2 or min(sides) < 1 for sides in fields.values()):
        raise UnsupportedError(
            "it needs a positive kernel, stride and dilation for each of two axes"
        )
    return fields


def spans_of(fields: dict[str, Any]) -> list[int]:
    return [d * (k - 1) + 1 for k, d in zip(fields["kernel"], fields["dilation"], strict=True)]


def padding_of(node: Node) -> tuple[Any, str | None]:
    """Its sides, and the spec's word for its auto_pad if it has one."""
    auto_pad, pads = node.attribute("auto_pad") or "NOTSET", node.attribute("pads", [0] * 4)
    if auto_pad not in ("NOTSET", "VALID", *_SAME):
        raise UnsupportedError(f"its auto_pad {auto_pad!r} is not known")
    if auto_pad != "NOTSET" and any(pads):
        raise UnsupportedError("it has both pads and auto_pad, which ONNX forbids")
    if len(pads) != 4:
        raise UnsupportedError("it needs four pads")
    return pairs(np.reshape(pads, (2, 2)).T), _SAME.get(auto_pad)
