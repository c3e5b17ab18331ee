"""Picks the routine of templates/simd/rearrange.h.j2 that swaps rows and columns."""

from typing import Literal

from ..expression import ceil_div

Transposer = Literal["weave", "unweave", "transpose"]

_MOST_WOVEN = 8  # n strands take up to n(n - 1) shuffles; past this, whole squares take fewer


def transposer(lanes: int, *, from_stride: int = 0, dense_rows: int = 0) -> Transposer:
    """`from_stride` and `dense_rows` are given where they are constants."""
    most = min(_MOST_WOVEN, max(lanes // 2, 3))
    if 0 < from_stride <= most:
        return "unweave"
    return "weave" if 0 < dense_rows <= most else "transpose"


def transposer_cycles(routine: Transposer, lanes: int, strands: int, pixels: int) -> float:
    """For `strands` channels of `pixels` pixels."""
    vectors = ceil_div(pixels, lanes)
    woven = vectors * strands * (1.5 + strands / 4) + 5
    squares = vectors * ceil_div(strands, lanes) * lanes * 6 + 15  # most of it waiting for caches
    return {"weave": woven, "unweave": woven, "transpose": squares}[routine]
