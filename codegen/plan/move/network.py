"""Networks of two-source vector shuffles that put the lanes of some loads in a wanted order."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

# An element is known by the load that brings it and its lane there.
Element = tuple[int, int]
Want = tuple[Element, ...]


@dataclass(frozen=True)
class Mix:
    """A new vector. `lanes` index the first vector and the second, set end to end."""

    first: int
    second: int
    lanes: tuple[int, ...]

    @property
    def is_simple(self) -> bool:
        """Whether it has one source, or zips a half of each, in runs of any one length."""
        count = len(self.lanes)
        zips = (
            tuple(
                start + n // (2 * run) * run + n % run + n // run % 2 * count for n in range(count)
            )
            for start in (0, count // 2)
            for run in (1, 2, 4, 8)
        )
        return self.first == self.second or self.lanes in zips

    def in_both_halves(self) -> "Mix":
        """Of vectors twice as long."""
        count = len(self.lanes)
        lower = [lane + lane // count * count for lane in self.lanes]
        return Mix(self.first, self.second, (*lower, *(lane + count for lane in lower)))


class Network:
    """Vectors are numbered: first the loads, then the mixes."""

    def __init__(self, loads: int, lanes: int) -> None:
        self.loads = loads
        self.lanes = lanes
        self.mixes: list[Mix] = []

    def make(self, wants: Sequence[Want]) -> dict[Want, int]:
        """Adds a vector that starts with each of `wants`.

        Each is mixed from two vectors that hold what it takes from either half of its loads.
        Wants with a half in common share one, so a transposition costs n log n, not n squared.
        """
        takers: dict[tuple[int, ...], list[Want]] = defaultdict(list)
        holders: dict[Want, list[Want | int]] = {want: [] for want in wants}
        for want in holders:
            for half in _halves(tuple(sorted({load for load, _ in want}))):
                takers[half].append(want)
        for half, group in sorted(takers.items()):
            for want, holder in zip(group, self._holders(group, half), strict=True):
                holders[want].append(holder)
        needed = [held for pair in holders.values() for held in pair if isinstance(held, tuple)]
        made = self.make(needed) if needed else {}
        return {want: self._mix(want, pair, made) for want, pair in holders.items()}

    def _holders(self, group: list[Want], loads: tuple[int, ...]) -> Sequence[Want | int]:
        """For each want, one vector with all that it takes from `loads`."""
        if len(loads) == 1:
            return [loads[0]] * len(group)
        bins: list[dict[Element, None]] = [{}]
        places = []
        for want in group:
            taken = {element: None for element in want if loads[0] <= element[0] <= loads[-1]}
            if len(bins[-1] | taken) > self.lanes:
                bins.append({})
            bins[-1] |= taken
            places.append(len(bins) - 1)
        return [tuple(bins[place]) for place in places]

    def _mix(self, want: Want, holders: list[Want | int], made: dict[Want, int]) -> int:
        vectors = [held if isinstance(held, int) else made[held] for held in holders]
        index: dict[Element, int] = {}
        for side, held in enumerate(holders):
            elements = [(held, n) for n in range(self.lanes)] if isinstance(held, int) else held
            index |= {element: side * self.lanes + n for n, element in enumerate(elements)}
        lanes = (*(index[element] for element in want), *range(len(want), self.lanes))
        if lanes == tuple(range(self.lanes)):
            return vectors[0]
        self.mixes.append(Mix(vectors[0], vectors[-1], lanes))
        return self.loads + len(self.mixes) - 1


def _halves(loads: tuple[int, ...]) -> list[tuple[int, ...]]:
    if len(loads) <= 2:
        return [(load,) for load in loads]
    # Cutting at the roundest number near the middle makes more wants agree on their halves.
    cuts = range((len(loads) + 2) // 3, 2 * len(loads) // 3 + 1)
    cut = max(cuts, key=lambda cut: loads[cut - 1] ^ loads[cut])
    return [loads[:cut], loads[cut:]]
