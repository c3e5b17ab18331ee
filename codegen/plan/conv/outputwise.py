"""Integer convolutions of few channels: lanes hold the output's elements, in the order of its rows.

Each lane picks its own samples from the patch and has its own weights. So strides, phases,
interleaved channels and a shuffle cost no pass, and a listed weight of zero costs nothing.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import product
from operator import attrgetter
from typing import TYPE_CHECKING, Generic, TypeVar

import numpy as np

from ...c_text import Constants
from ...expression import ceil_div, evaluate, round_up
from ..arithmetic import Arithmetic, Span, integer_arithmetics, size_of, sum_span
from ..digits import index_of
from ..gather import Patch, Samples, by_tap, dense, plan_patch, smallest
from ..memory import Arena
from ..rescaling import Rescaling, data_span, rescaling_for
from ..stage import Core, Grain, streaming_grain
from .correlation import Correlation
from .layer import Layer
from .picks import GROUP_BYTES, NO_TAP, Load, Picker, Product, load_steps

if TYPE_CHECKING:
    from ...ops.convolution import Conv

_MOST_PRODUCTS = 400  # in a tile, which is unrolled
_MOST_TERMS = 256  # of a sum, zeros included
_MOST_FILTERS = 64
_LEAST_SUMS = 4  # vectors of them in a tile
_OPERATIONS_EACH_CYCLE = 3
_PATCH_ROW_BYTES = 8192
_MOST_PREFETCHED_ROWS = 6

_T = TypeVar("_T")


@dataclass(frozen=True)
class Filter:
    """One of the values that a step makes."""

    line: tuple[int, int]  # its row among the step's, and its plane
    element: int  # among those that a step adds to the line
    bias: int  # these two are indices into the given arrays
    weights: tuple[int, ...]
    places: tuple[int, ...]  # of their samples, in elements of the patch


@dataclass(frozen=True)
class Term:
    """Numbers of a load, a pick and a vector of weights."""

    load: int
    pick: int
    weights: int


@dataclass(frozen=True)
class Sum:
    filters: int  # the number of its lanes' filters
    terms: tuple[Term, ...]


@dataclass(frozen=True)
class OutputVector:
    line: int
    element: int
    loads: tuple[int, ...]  # those that no earlier vector needs
    sums: tuple[Sum, ...]  # narrowed and joined, they are its elements in order


@dataclass(frozen=True, kw_only=True)
class Outputwise(Core):
    template = "conv/outputwise.c.j2"

    conv: Correlation
    rescaling: Rescaling
    unsigned_sums: bool
    output_dtype: str
    bounds: tuple[int, int] | None  # if an activation's are narrower than the type's
    patch: Patch
    block: tuple[int, int]
    tile_columns: int
    vector_bytes: int
    filters: tuple[Filter, ...]
    vectors: tuple[OutputVector, ...]
    loads: tuple[Load, ...]
    picks: tuple[tuple[int, ...], ...]
    weights: tuple[tuple[int, ...], ...]
    lane_filters: tuple[tuple[int, ...], ...]

    @property
    def headers(self) -> tuple[str, ...]:
        return ("blocks.h", "conv/prefetch.h", *self.rescaling.headers)

    @property
    def lines(self) -> list[tuple[int, int]]:
        return sorted({each.line for each in self.filters})

    @property
    def step_elements(self) -> int:
        return len(self.filters) // len(self.lines)

    @property
    def new_rows(self) -> list[tuple[int, int]]:
        """The rows and planes of the source that a step reads, and the one above it did not."""
        down, planes = self.conv.rows, self.conv.channels if self.patch.source.access.planar else 1
        rows = range(max(down.extent - down.stride, 0), down.extent)
        return list(product(rows[:_MOST_PREFETCHED_ROWS], range(planes)))[:_MOST_PREFETCHED_ROWS]

    @property
    def filter_weights(self) -> list[list[int]]:
        most = max(len(each.weights) for each in self.filters) + 1
        return [[*each.weights, *[NO_TAP] * (most - len(each.weights))] for each in self.filters]

    @property
    def packed_bytes(self) -> int:
        vectors = len(self.weights) + len(self.rescaling.terms) * len(self.lane_filters)
        return vectors * self.vector_bytes

    @property
    def scratch(self) -> Arena:
        row = self.block[1] * self.step_elements * size_of(self.output_dtype)
        return Arena({"patch": self.patch.bytes, "spare": len(self.lines) * row})

    @property
    def scratch_bytes(self) -> int:
        return self.scratch.bytes

    @property
    def constants(self) -> Constants:
        rows, columns = (axis.stepping for axis in self.conv.axes)
        return {
            **self.conv.constants,
            **self.patch.constants,
            "A step adds some elements to each of some lines: rows of a plane of the output.": {
                "LINES": len(self.lines),
                "STEP_ELEMENTS": self.step_elements,
                "PIXEL_ELEMENTS": self.step_elements // columns.scale,
                "SCALE_DOWN": rows.scale,
                "FIRST_DOWN": rows.first,
                "FIRST_ACROSS": columns.first,
            },
            "The steps of a tile and of the largest block. Bytes into the scratch memory.": {
                "TILE_COLUMNS": self.tile_columns,
                "BLOCK_ROWS": self.block[0],
                "BLOCK_COLUMNS": self.block[1],
                "NEW_ROWS": len(self.new_rows),
                "SOURCE_STEP_BYTES": self.conv.columns.stride
                * self.patch.source.access.pixel_bytes,
                **self.scratch.starts("SCRATCH", 1),
            },
            "What is packed: vectors of weights, then for each kind of sum its terms.": {
                "WEIGHT_VECTORS": len(self.weights),
                "SUM_KINDS": len(self.lane_filters),
                "SUM_TERMS": len(self.rescaling.terms),
            },
        }

    @property
    def grain(self) -> Grain:
        grain = streaming_grain(self.step_elements * size_of(self.output_dtype))
        return replace(grain, columns=self.tile_columns)

    @property
    def step_cycles(self) -> float:
        sums = [each for vector in self.vectors for each in vector.sums]
        terms = [term for each in sums for term in each.terms]
        operations = (
            len(terms) * 1.5 * self.rescaling.arithmetic.cost
            + len({(term.load, term.pick) for term in terms})
            + sum(1 + load_steps(load) for load in self.loads)
            + 2 * len(sums)
        )
        gathering = self.patch.bytes / self.vector_bytes / math.prod(self.block)
        return operations / _OPERATIONS_EACH_CYCLE / self.tile_columns + gathering

    def describe(self) -> dict[str, object]:
        return {
            "algorithm": "direct",
            "core": "direct, lanes over outputs",
            "taps": [axis.taps for axis in self.conv.axes],
            "phases": [axis.phases for axis in self.conv.axes],
            "instruction": self.rescaling.arithmetic.instruction,
            "tile": f"1 x {self.tile_columns} pixels x {self.conv.filters} filters",
            "block": f"{self.block[0]} x {self.block[1]} pixels",
            "scratch_bytes": self.scratch_bytes,
        }


def over_outputs(node: "Conv", layer: Layer) -> Outputwise | None:
    conv, back = layer.conv, layer.destination.back
    fits = (
        layer.target.machine is not None  # others may have no shuffle of bytes
        and conv.filters <= _MOST_FILTERS
        and 0 < conv.terms <= _MOST_TERMS
        and conv.columns.phases == conv.columns.scale
        and max(conv.columns.stride, conv.columns.extent) * conv.channels <= _PATCH_ROW_BYTES // 16
        and back.output.is_dense(back.channels)
    )
    arithmetics = integer_arithmetics(layer.target) if fits else ()
    cores = (_plan(node, layer, each) for each in arithmetics if _fills_its_lane(each))
    return min(filter(None, cores), key=lambda core: core.step_cycles, default=None)


def _fills_its_lane(arithmetic: Arithmetic) -> bool:
    return 8 * arithmetic.taps * arithmetic.sample_bytes == arithmetic.sum_bits <= 32


def _plan(node: "Conv", layer: Layer, arithmetic: Arithmetic) -> Outputwise | None:
    """None if its sums could be wrong, or would take too much code."""
    target, source, output = layer.target, layer.source.dtype, layer.destination.back.output
    rescaling = rescaling_for(node, arithmetic, target)
    if rescaling is None:
        return None
    # A pick widens a pixel with zeros, so that must be unsigned.
    is_widened = arithmetic.sample_bytes > size_of(source)
    samples = Samples(arithmetic.sample, rescaling.offset)
    if is_widened:
        samples = Samples(f"uint{8 * size_of(source)}", int(Span.of(source).low))
    rescaling = replace(rescaling, offset=samples.offset)
    conv = replace(layer.conv, arithmetic=arithmetic, rescaling=rescaling)

    step_elements = conv.columns.scale * (1 if output.planar else output.pixel_step)
    lanes, sum_lanes = (target.lanes(size_of(t)) for t in (output.dtype, arithmetic.accumulator))
    columns = lanes // math.gcd(lanes, step_elements)
    columns *= ceil_div(_LEAST_SUMS * sum_lanes, columns * conv.filters)
    block = _block(layer, columns)
    strands = smallest(block[0], dense(conv.rows), by_tap(conv.rows)), dense(conv.columns)
    patch_source = replace(layer.patch_source, samples=samples)
    patch = plan_patch(patch_source, strands, block, conv.channels, layer.source.planar)
    filters = tuple(_filters(node, layer, patch))
    least_products = sum(len(each.weights) for each in filters) * columns / sum_lanes
    unsigned_sums = _sums_are_unsigned(node, rescaling, filters)
    if least_products / arithmetic.taps > _MOST_PRODUCTS or unsigned_sums is None:
        return None
    planned = list(_vectors(filters, arithmetic, patch, columns, lanes, sum_lanes))
    products = [each for _, _, sums in planned for _, own in sums for each in own]
    given = node.weight.values and (*node.weight.values, 0)  # NO_TAP reads the last
    if not 0 < len(products) <= _MOST_PRODUCTS or not _words_fit(arithmetic, given, products):
        return None

    loads, picks = _Numbering[Load](), _Numbering[tuple[int, ...]]()
    weights = _Numbering[tuple[int, ...]](
        lambda own: tuple(given[i] for i in own) if given else own
    )
    differ = node.bias is not None or rescaling.offset != 0
    lane_filters = _Numbering[tuple[int, ...]](lambda own: own if differ else ())
    vectors = []
    for line, element, sums in planned:
        loaded = len(loads.things)
        numbered = tuple(
            Sum(
                lane_filters(numbers),
                tuple(
                    Term(loads(each.load), picks(each.pick), weights(each.weights)) for each in own
                ),
            )
            for numbers, own in sums
        )
        vectors.append(
            OutputVector(line, element, tuple(range(loaded, len(loads.things))), numbered)
        )
    return Outputwise(
        conv=conv,
        rescaling=rescaling,
        unsigned_sums=unsigned_sums,
        output_dtype=output.dtype,
        bounds=_bounds(node),
        patch=patch,
        block=block,
        tile_columns=columns,
        vector_bytes=target.vector_bytes,
        filters=filters,
        vectors=tuple(vectors),
        loads=tuple(loads.things),
        picks=tuple(picks.things),
        weights=tuple(weights.things),
        lane_filters=tuple(lane_filters.things),
    )


class _Numbering(Generic[_T]):
    """Gives like things one number."""

    def __init__(self, likeness: Callable[[_T], Hashable] = lambda thing: thing) -> None:
        self.likeness = likeness
        self.numbers: dict[Hashable, int] = {}
        self.things: list[_T] = []

    def __call__(self, thing: _T) -> int:
        number = self.numbers.setdefault(self.likeness(thing), len(self.things))
        self.things += [thing] * (number == len(self.things))
        return number


def _block(layer: Layer, tile_columns: int) -> tuple[int, int]:
    """Wide, as the hardware prefetches long rows best. Its patch takes half of L1."""
    conv = layer.conv
    step_bytes = conv.columns.stride * conv.channels * size_of(layer.source.dtype)
    columns = max(_PATCH_ROW_BYTES // step_bytes, 1)
    columns = round_up(min(columns, layer.steps[1] or columns), tile_columns)
    patch_rows = layer.target.cpu.l1_bytes // 2 // (columns * step_bytes)
    return max(patch_rows // conv.rows.stride, 2 * (conv.rows.taps - 1), 1), columns


def _filters(node: "Conv", layer: Layer, patch: Patch) -> Iterator[Filter]:
    conv, (rows, columns), output = layer.conv, layer.conv.axes, layer.destination.back.output
    fields = ("row", "column", "channel", "weight", "parameter")
    indices = [index_of("n", layer.digits, attrgetter(field)) for field in fields]
    for n in range(conv.filters):
        row, column, channel, first, bias = (evaluate(index, {"n": n}) for index in indices)
        taps = {}
        for c, ky, kx in product(
            range(conv.group_channels),
            range(row >= rows.phases - rows.short_phases, rows.taps),
            range(column >= columns.phases - columns.short_phases, columns.taps),
        ):
            given = first + c * conv.channel_weights + columns.first_tap + kx * columns.tap_step
            given += (rows.first_tap + ky * rows.tap_step) * conv.row_weights
            plane = (n // conv.group_filters * conv.group_channels + c) * patch.channel_step
            if node.weight.values is None or node.weight.values[given]:
                taps[patch.row_offsets[ky] + patch.column_offsets[kx] + plane] = given
        places = tuple(sorted(taps))
        yield Filter(
            line=(row, channel if output.planar else 0),
            element=column if output.planar else column * output.pixel_step + channel,
            bias=bias,
            weights=tuple(taps[place] for place in places),
            places=places,
        )


def _sums_are_unsigned(
    node: "Conv", rescaling: Rescaling, filters: Iterable[Filter]
) -> bool | None:
    """How they must be read to be exact; None if neither way will do."""
    rows = [list(each.weights) for each in filters]
    if node.weight.values is None:
        limits = data_span(node.weight)
        sums = [np.full(max(map(len, rows)), float(each)) for each in (limits.low, limits.high)]
    else:
        values = np.array(node.weight.values, np.float64)
        limits, sums = Span(values.min(), values.max()), [values[row] for row in rows]
    spans = [sum_span(each, Span.of(node.sources[0].dtype)) for each in sums]
    span = Span(min(each.low for each in spans), max(each.high for each in spans))
    ways = (False, True) if rescaling.qbits else (False,)
    return next((way for way in ways if rescaling.is_exact_for(limits, span, way)), None)


def _words_fit(
    arithmetic: Arithmetic, given: tuple[float, ...] | None, products: list[Product]
) -> bool:
    if arithmetic.word_limit is None or not given:
        return arithmetic.word_limit is None
    words = np.array(given)[[each.weights for each in products],].reshape(-1, arithmetic.taps)
    most = arithmetic.word_limit
    return Span(-most, most).holds(sum_span(words, Span(0, 1)))


def _vectors(
    filters: tuple[Filter, ...],
    arithmetic: Arithmetic,
    patch: Patch,
    columns: int,
    lanes: int,
    sum_lanes: int,
) -> Iterator[tuple[int, int, list[tuple[tuple[int, ...], list[Product]]]]]:
    """Each vector of a tile's output: its line, its first element, and the filters and products of
    its sums. Narrowing joins the sums group by group, so their lanes are dealt out likewise."""
    pixel_bytes, most = size_of(patch.source.dtype), max(len(each.weights) for each in filters)
    places, weights = np.zeros((2, len(filters), most), np.int64) + NO_TAP
    for n, each in enumerate(filters):
        places[n, : len(each.places)], weights[n, : len(each.places)] = each.places, each.weights
    order = sorted(range(len(filters)), key=lambda n: (filters[n].line, filters[n].element))
    lines = np.reshape(order, (len({each.line for each in filters}), -1))
    group_lanes = 8 * GROUP_BYTES // arithmetic.sum_bits
    dealt = np.arange(lanes).reshape(-1, lanes // sum_lanes, group_lanes).swapaxes(0, 1)
    picker = Picker(arithmetic, pixel_bytes)
    for first, line in product(range(0, columns * lines.shape[1], lanes), range(len(lines))):
        steps, elements = np.divmod(first + dealt, lines.shape[1])
        numbers = lines[line, elements]
        moved = places[numbers] + steps[..., None] * patch.columns.advance * patch.column_step
        products = picker.products(moved * pixel_bytes, weights[numbers])
        lane_filters = (tuple(each.ravel().tolist()) for each in numbers)
        yield line, first, list(zip(lane_filters, products, strict=True))


def _bounds(node: "Conv") -> tuple[int, int] | None:
    if not node.activation or not node.activation.bounds:
        return None
    limits = Span.of(node.output.dtype)
    low, high = (int(np.rint(np.clip(b, limits.low, limits.high))) for b in node.activation.bounds)
    return None if Span(low, high) == limits else (low, high)
