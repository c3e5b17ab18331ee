"""Finds the sizes at which PyTorch's nearest resize takes other pixels than a kernel's.

PyTorch works out positions in float32, where a whole one may fall just short: from 14 pixels to 46,
pixel 23 comes from 6, not 7.
"""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import fx

from .nodes import arguments_of, expression, op_of, value_of

_REMEMBERED_SIZES = 1024

Axis = tuple[Any, Any, float | None]  # the source's extent, the result's, and any stated scale


def nearest_axes(nodes: Iterable[fx.Node]) -> list[Axis]:
    return [
        (expression(source), expression(result), scale)
        for node in nodes
        if op_of(node).startswith("upsample_nearest") and "scale_factors" in arguments_of(node)
        for source, result, scale in zip(
            value_of(node.all_input_nodes[0]).shape[2:],
            value_of(node).shape[2:],
            arguments_of(node)["scale_factors"] or [None] * 3,
            strict=False,
        )
    ]


def rounds_alike(axis: Axis, sizes: Mapping[Any, int]) -> bool:
    """`sizes` are the values of its symbols."""
    source, result = (each.subs(sizes) for each in axis[:2])
    return source.is_number and result.is_number and _is_exact(int(source), int(result), axis[2])


@lru_cache(_REMEMBERED_SIZES)
def _is_exact(source: int, result: int, scale: float | None) -> bool:
    pixels = torch.arange(source, dtype=torch.float32, device="cpu")[None, None]
    taken = torch.ops.aten.upsample_nearest1d(pixels, [result], scale).ravel().numpy()
    places = np.arange(result)
    return np.array_equal(taken, places // scale if scale else places * source // result)
