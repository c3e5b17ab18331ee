"""Shuffles of wider lanes, for which CPUs and compilers have better instructions."""

from collections.abc import Iterable

_WIDEST_LANE_BYTES = 8


def widened(
    lane_bytes: int, order: Iterable[int], streams: Iterable[int] = ()
) -> tuple[int, tuple[int, ...]]:
    """Joins lanes that move together, and returns their size and order.

    No lane is to span two `streams`, which are given by their lengths in lanes.
    """
    order, streams = tuple(map(int, order)), tuple(streams)
    if (
        lane_bytes < _WIDEST_LANE_BYTES
        and not any(lanes % 2 for lanes in streams)
        and all(a % 2 == 0 and b == a + 1 for a, b in zip(order[::2], order[1::2], strict=True))
    ):
        return widened(2 * lane_bytes, (n // 2 for n in order[::2]), (n // 2 for n in streams))
    return lane_bytes, order
