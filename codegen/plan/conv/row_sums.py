"""A float convolution whose listed weights are one column times the rest, as a pyramid's are.

Each step's rows of the patch are first summed by that column, once for each row that the step
writes. Lanes over outputs then pick from one row, not from all.
"""

from dataclasses import replace

import numpy as np

from ..filter.taps import float_factors
from ..gather import Patch
from .outputwise import Filter, RowSums


def split_rows(
    filters: tuple[Filter, ...], given: tuple[float, ...], patch: Patch
) -> tuple[RowSums, tuple[Filter, ...]] | None:
    """With the filters that read those sums."""
    # Each row of a step and of its window has the same taps, by their place in those rows.
    rows: dict[tuple[int, int], dict[tuple[int, int, int], int]] = {}
    for each in filters:
        line, plane = each.line
        for place, weight in zip(each.places, each.weights, strict=True):
            row, at = divmod(place, patch.row_step)
            rows.setdefault((line, row), {})[plane, each.element, at] = weight
    lines, first = sorted({line for line, _ in rows}), next(iter(rows.values()))
    if len(rows) == len(lines) or any(own.keys() != first.keys() for own in rows.values()):
        return None
    taps = np.array([[given[own[tap]] for own in rows.values()] for tap in first])
    if not (factors := float_factors(taps, "float32")):
        return None
    column = dict(zip(rows, factors[0], strict=True))
    pivot = max(column, key=lambda row: abs(column[row]))
    terms = tuple(
        tuple(
            (row * patch.row_step, weight) for (own, row), weight in column.items() if own == line
        )
        for line in lines
    )

    def reading_sums(each: Filter) -> Filter:
        line, plane = each.line
        own = {tap[2]: n for tap, n in rows[pivot].items() if tap[:2] == (plane, each.element)}
        start = lines.index(line) * patch.row_step
        return replace(each, weights=tuple(own.values()), places=tuple(start + at for at in own))

    return RowSums(terms, column[pivot]), tuple(map(reading_sums, filters))
