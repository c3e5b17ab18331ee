"""Which element of a row each lane holds, from the loads to the stores.

A block of a row is summed in several vectors. Elements go to the lanes cheapest
to load, and are put back in order once, after narrowing.
"""

from dataclasses import dataclass

from ...expression import Integer, symbol
from ..arithmetic import Arithmetic, size_of
from ..widening import widened

GROUP_BYTES = 16  # x86 shuffles and packs within groups of this size; a NEON vector is one

Elements = tuple[int, ...]


@dataclass(frozen=True)
class Pick:
    """Picks lanes of `bits` bits from two vectors laid end to end."""

    bits: int
    lanes: tuple[int, ...]

    @classmethod
    def widest(cls, lane_bytes: int, lanes: list[int]) -> "Pick":
        wide_bytes, order = widened(lane_bytes, lanes)
        return cls(8 * wide_bytes, order)


@dataclass(frozen=True)
class Operand:
    """How a vector's samples are fetched: one load, or a pick from two (which may be the same)."""

    loads: tuple[int, ...]  # samples from the start of the block
    shuffle: Pick | None
    elements: Elements  # what the lanes of the sum stand for
    shift: int = 0  # by how many taps its weights are moved to the right

    @property
    def addresses(self) -> list[Integer]:
        return [symbol("samples") + load for load in self.loads]


@dataclass(frozen=True)
class OutputVector:
    """One vector of output: narrowed vectors `first` and `second` through the shuffles in turn."""

    first: int
    second: int
    shuffles: tuple[Pick, ...]


def can_gather(arithmetic: Arithmetic, step: int) -> bool:
    """Four taps of four neighbours, `step` bytes apart, must lie within one group."""
    return arithmetic.taps < 4 or 4 + 3 * step <= GROUP_BYTES


def operands(
    arithmetic: Arithmetic,
    width: int,
    step: int,
    vectors: int,
    vector_bytes: int,
    shifts: int,
    pace: int,
) -> tuple[Operand, ...]:
    """For a kernel of `width` taps, whose samples are `step` apart.

    With two `shifts`, neighbouring phases share a load, and the second moves its weights instead.
    The windows of neighbouring elements start `pace` samples apart.
    """
    taps, sample_bytes = arithmetic.taps, size_of(arithmetic.sample)
    lanes = vector_bytes // size_of(arithmetic.accumulator)
    samples, group = lanes * taps, GROUP_BYTES // sample_bytes
    if pace > taps:
        return tuple(_every_other(vector * lanes, lanes, sample_bytes) for vector in range(vectors))
    found = []
    for vector in range(vectors):
        start, phase = vector * pace // taps * samples, vector * pace % taps
        if taps == 1 or step == 1:
            # A lane's taps lie side by side already; each phase serves every taps-th element.
            elements = tuple(at // pace for at in range(start + phase, start + samples, taps))
            found.append(Operand((start + phase - phase % shifts,), None, elements, phase % shifts))
            continue
        share = group // taps
        places = [base + i for base in range(0, samples, group) for i in range(share)]
        skip = phase * share
        if taps == 2:
            loads = (start, start + step)
            picks = [place + skip + tap * samples for place in places for tap in range(taps)]
        else:
            # Two phases share a load if it has all their samples. Taps past the kernel's take any.
            reach = min(width, taps) - 1
            within = skip % (2 * share) if 2 * share + reach * step <= group else 0
            loads = (start + skip - within,) * 2
            picks = [p + within + min(tap, reach) * step for p in places for tap in range(taps)]
        elements = tuple(start + skip + place for place in places)
        found.append(Operand(loads, Pick.widest(sample_bytes, picks), elements))
    return tuple(found)


def _every_other(first: int, lanes: int, sample_bytes: int) -> Operand:
    """Each group takes the even samples of that group in two vectors."""
    group = GROUP_BYTES // sample_bytes
    picks = [
        half + base + lane
        for base in range(0, lanes, group)
        for half in (0, lanes)
        for lane in range(0, group, 2)
    ]
    elements = tuple(first + pick // 2 for pick in picks)
    return Operand((2 * first, 2 * first + lanes), Pick.widest(sample_bytes, picks), elements)


def paired(elements: Elements, lane_bytes: int) -> list[tuple[Pick, Elements]]:
    """Picks that put two vectors' sums of 16 bits side by side, in lanes of 32 bits.

    In lanes that are so wide already, the second vector has them in the upper half.
    """
    lanes, group = len(elements), GROUP_BYTES // 2
    if lane_bytes == 4:
        return [(Pick(16, tuple(n + n % 2 * 2 * lanes for n in range(2 * lanes))), elements)]
    halves = ([n for n in range(lanes) if n % group // (group // 2) == half] for half in (0, 1))
    return [
        (Pick(16, tuple(m for n in half for m in (n, lanes + n))), tuple(elements[n] for n in half))
        for half in halves
    ]


def packs(sum_bytes: int, output: str) -> tuple[str, ...]:
    """The types that integer sums are narrowed through, with saturation."""
    if size_of(output) == sum_bytes:
        return ()
    return ("int16", output) if size_of(output) == 1 and sum_bytes > 2 else (output,)


def output_vectors(
    sums: list[Elements], lane_bytes: int, output_bytes: int
) -> tuple[OutputVector, ...]:
    """Follows the elements through the narrowing, and undoes what it and the loads did to them."""
    while lane_bytes > output_bytes:
        # Doubles are converted and joined whole; integers are packed group by group.
        group = len(sums[0]) if lane_bytes == 8 else GROUP_BYTES // lane_bytes
        sums = [_packed(a, b, group) for a, b in zip(sums[::2], sums[1::2], strict=True)]
        lane_bytes //= 2
    lanes = len(sums[0])
    found = []
    for vector in range(len(sums)):
        wanted = range(vector * lanes, (vector + 1) * lanes)
        first, *others = (index for index, held in enumerate(sums) if set(held) & set(wanted))
        (second,) = others or [first]
        held = list(sums[first] + (sums[second] if others else ()))
        orders = [list(wanted)]
        if not others:
            # Only wide lanes cross groups cheaply, so sort within the groups first.
            group = GROUP_BYTES // lane_bytes
            orders.insert(
                0, [e for i in range(0, lanes, group) for e in sorted(held[i : i + group])]
            )
        shuffles = []
        for order in orders:
            if order != held:
                shuffles.append(Pick.widest(lane_bytes, [held.index(e) for e in order]))
            held = order
        found.append(OutputVector(first, second, tuple(shuffles)))
    return tuple(found)


def _packed(a: Elements, b: Elements, group: int) -> Elements:
    return tuple(e for i in range(0, len(a), group) for e in a[i : i + group] + b[i : i + group])
