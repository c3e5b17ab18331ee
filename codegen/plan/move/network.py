"""Networks of two-source vector shuffles that put the lanes of some loads in a wanted order."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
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
    def blends(self) -> bool:
        """Whether every element keeps its lane."""
        return all(lane % len(self.lanes) == place for place, lane in enumerate(self.lanes))

    @property
    def is_simple(self) -> bool:
        """Whether it has one source, or zips a half of each in runs of one length."""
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


@dataclass(frozen=True)
class Held:
    """A vector, and the lane of each element that matters in it."""

    vector: int
    lanes: Mapping[Element, int]


class Network:
    """Vectors are numbered: first the loads, then the mixes."""

    def __init__(self, loads: int, lanes: int, wants: Sequence[Want]) -> None:
        self.loads = loads
        self.lanes = lanes
        self.mixes: list[Mix] = []
        self.sources = self._sources(wants)
        made = self._make(wants)
        self.results = {want: self._in_order(want, made[want]).vector for want in wants}

    def _sources(self, wants: Sequence[Want]) -> list[Held]:
        return [
            Held(load, {(load, lane): lane for lane in range(self.lanes)})
            for load in range(self.loads)
        ]

    def _make(self, wants: Sequence[Want]) -> dict[Want, Held]:
        """Adds a vector that holds each of `wants`.

        Each is mixed from two vectors that hold what it takes from either half of its loads.
        Wants with a half in common share one, so a transposition costs n log n, not n squared.
        """
        takers: dict[tuple[int, ...], list[Want]] = defaultdict(list)
        holders: dict[Want, list[Want | Held]] = {want: [] for want in wants}
        for want in holders:
            for half in _halves(tuple(sorted({load for load, _ in want}))):
                takers[half].append(want)
        for half, group in sorted(takers.items()):
            for want, holder in zip(group, self._holders(group, half), strict=True):
                holders[want].append(holder)
        needed = [held for pair in holders.values() for held in pair if isinstance(held, tuple)]
        made = self._make(needed) if needed else {}
        return {
            want: self._join(want, *(made[h] if isinstance(h, tuple) else h for h in pair))
            for want, pair in holders.items()
        }

    def _holders(self, group: list[Want], loads: tuple[int, ...]) -> Sequence[Want | Held]:
        """For each want, one vector with all that it takes from `loads`."""
        if len(loads) == 1:
            return [self.sources[loads[0]]] * len(group)
        bins: list[dict[Element, None]] = []
        places = []
        for want in group:
            taken = {element: None for element in want if loads[0] <= element[0] <= loads[-1]}
            places.append(self._bin_for(taken, bins))
            bins += [{}] * (places[-1] == len(bins))
            bins[places[-1]] = bins[places[-1]] | taken
        return [tuple(bins[place]) for place in places]

    def _bin_for(self, taken: dict[Element, None], bins: list[dict[Element, None]]) -> int:
        """One past the last for a new one."""
        return len(bins) - bool(bins and len(bins[-1] | taken) <= self.lanes)

    def _join(self, want: Want, *holders: Held) -> Held:
        return self._in_order(want, *holders)

    def _in_order(self, want: Want, *holders: Held) -> Held:
        return self._mix(zip(want, range(self.lanes), strict=False), *holders)

    def _mix(self, places: Iterable[tuple[Element, int]], *holders: Held) -> Held:
        index = {
            element: side * self.lanes + lane
            for side, held in enumerate(holders)
            for element, lane in held.lanes.items()
        }
        elements = {lane: element for element, lane in places}
        lanes = tuple(index[elements[n]] if n in elements else n for n in range(self.lanes))
        vector = holders[0].vector
        if lanes != tuple(range(self.lanes)):
            self.mixes.append(Mix(vector, holders[-1].vector, lanes))
            vector = self.loads + len(self.mixes) - 1
        return Held(vector, {element: lane for lane, element in elements.items()})


class BlendingNetwork(Network):
    """For CPUs whose shuffles have one source. Elements keep their lanes for as long as they can,
    so most mixes are blends. With an odd stride, no two of a want are ever in one lane."""

    def _bin_for(self, taken: dict[Element, None], bins: list[dict[Element, None]]) -> int:
        def are_apart(elements: Collection[Element]) -> bool:
            return len({self.sources[e[0]].lanes[e] for e in elements}) == len(elements)

        if not are_apart(taken):
            return super()._bin_for(taken, bins)
        return next((n for n, held in enumerate(bins) if are_apart(held | taken)), len(bins))

    def _join(self, want: Want, *holders: Held) -> Held:
        if len(holders) == 1:
            return holders[0]
        first, second = ({e: held.lanes[e] for e in want if e in held.lanes} for held in holders)
        if set(first.values()).isdisjoint(second.values()):
            return self._mix((first | second).items(), *holders)
        free = (lane for lane in range(self.lanes) if lane not in first.values())
        moved = self._mix(zip(second, free, strict=False), holders[-1])
        return self._mix([*first.items(), *moved.lanes.items()], holders[0], moved)


class PlacingNetwork(BlendingNetwork):
    """The same, but a load first moves its elements to the lanes where they are wanted."""

    def _sources(self, wants: Sequence[Want]) -> list[Held]:
        places: list[dict[Element, int]] = [{} for _ in range(self.loads)]
        for want in wants:
            for lane, element in enumerate(want):
                places[element[0]].setdefault(element, lane)
        return [
            self._mix(own.items(), held) if len(set(own.values())) == len(own) else held
            for own, held in zip(places, super()._sources(wants), strict=True)
        ]


def _halves(loads: tuple[int, ...]) -> list[tuple[int, ...]]:
    if len(loads) <= 2:
        return [(load,) for load in loads]
    # Cutting at the roundest number near the middle makes more wants agree on their halves.
    cuts = range((len(loads) + 2) // 3, 2 * len(loads) // 3 + 1)
    cut = max(cuts, key=lambda cut: loads[cut - 1] ^ loads[cut])
    return [loads[:cut], loads[cut:]]
