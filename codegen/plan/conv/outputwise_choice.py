"""Plans the core whose lanes hold outputs: its instruction, its tile, and each lane's taps."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import replace
from itertools import product
from typing import TYPE_CHECKING, Generic, TypeVar

import numpy as np

from ...expression import ceil_div, round_up
from ..arithmetic import (
    FLOAT_HEADERS,
    Arithmetic,
    Span,
    integer_arithmetics,
    integer_headers,
    size_of,
    sum_span,
)
from ..gather import Patch, Samples, by_tap, dense, plan_patch, smallest
from ..rescaling import Rescaling, data_span, rescaling_for
from .filter_order import filter_values
from .layer import Layer
from .outputwise import Filter, OutputVector, Outputwise, Sum, Term
from .picks import GROUP_BYTES, NO_TAP, Load, Picker, Product
from .row_sums import split_rows

if TYPE_CHECKING:
    from ...ops.convolution import Conv

_MOST_PRODUCTS = 400  # in a tile, which is unrolled
_MOST_TERMS = 256  # of a sum, zeros included
_MOST_FILTERS = 64
_LEAST_SUMS = 4  # vectors of them in a tile
_PATCH_ROW_BYTES = 8192
_T = TypeVar("_T")


def over_outputs(node: "Conv", layer: Layer) -> Outputwise | None:
    conv, back = layer.conv, layer.destination.back
    fits = (
        layer.target.machine is not None  # others may have no shuffle of bytes
        and not conv.gathers_slices
        and conv.filters <= _MOST_FILTERS
        and 0 < conv.terms <= _MOST_TERMS
        and conv.columns.phases == conv.columns.scale
        and max(conv.columns.stride, conv.columns.extent) * conv.channels <= _PATCH_ROW_BYTES // 16
        and back.output.is_dense(back.channels)
    )
    if not fits:
        return None
    if not conv.rescaling:
        only_sums = len(layer.destination.front) == bool(node.bias) and not back.vector_ops
        is_single = layer.source.dtype == back.output.dtype == "float32"
        return _plan(node, layer, None) if only_sums and is_single else None
    arithmetics = filter(_fills_its_lane, integer_arithmetics(layer.target))
    cores = (_plan_integers(node, layer, each) for each in arithmetics)
    return min(filter(None, cores), key=lambda core: core.step_cycles, default=None)


def _fills_its_lane(arithmetic: Arithmetic) -> bool:
    return 8 * arithmetic.taps * arithmetic.sample_bytes == arithmetic.sum_bits <= 32


def _plan_integers(node: "Conv", layer: Layer, arithmetic: Arithmetic) -> Outputwise | None:
    source, rescaling = layer.source.dtype, rescaling_for(node, arithmetic, layer.target)
    if rescaling is None:
        return None
    # A pick widens a pixel with zeros, so that must be unsigned.
    is_widened = arithmetic.sample_bytes > size_of(source)
    samples = Samples(arithmetic.sample, rescaling.offset)
    if is_widened:
        samples = Samples(f"uint{8 * size_of(source)}", int(Span.of(source).low))
    rescaling = replace(rescaling, offset=samples.offset)
    conv = replace(layer.conv, arithmetic=arithmetic, rescaling=rescaling)
    return _plan(node, replace(layer, conv=conv), samples)


def _plan(node: "Conv", layer: Layer, samples: Samples | None) -> Outputwise | None:
    """None if its sums could be wrong, or would take too much code."""
    target, conv, output = layer.target, layer.conv, layer.destination.back.output
    arithmetic, rescaling = conv.arithmetic, conv.rescaling
    step_elements = conv.columns.scale * (1 if output.planar else output.pixel_step)
    lanes, sum_lanes = (target.lanes(size_of(t)) for t in (output.dtype, arithmetic.accumulator))
    columns = lanes // math.gcd(lanes, step_elements)
    columns *= ceil_div(_LEAST_SUMS * sum_lanes, columns * conv.filters)
    block = _block(layer, columns)
    strands = smallest(block[0], dense(conv.rows), by_tap(conv.rows)), dense(conv.columns)
    patch_source = replace(layer.patch_source, samples=samples)
    patch = plan_patch(patch_source, strands, block, conv.channels, layer.source.planar)
    filters = tuple(_filters(node, layer, patch))
    row_sums = None
    if not rescaling and node.weight.values:
        row_sums, filters = split_rows(filters, node.weight.values, patch) or (None, filters)
    least_products = sum(len(each.weights) for each in filters) * columns / sum_lanes
    unsigned_sums = _sums_are_unsigned(node, rescaling, filters) if rescaling else False
    if least_products / arithmetic.taps > _MOST_PRODUCTS or unsigned_sums is None:
        return None
    planned = list(_vectors(filters, arithmetic, patch, columns, lanes, sum_lanes))
    products = [each for _, _, sums in planned for _, own in sums for each in own]
    given = node.weight.values and (*node.weight.values, 0 if rescaling else -0.0)  # for NO_TAP
    if not 0 < len(products) <= _MOST_PRODUCTS or not _words_fit(arithmetic, given, products):
        return None

    loads, picks = _Numbering[Load](), _Numbering[tuple[int, ...]]()
    weights = _Numbering[tuple[int, ...]](
        lambda own: repr([given[i] for i in own]) if given else own
    )
    differ = node.bias is not None or bool(rescaling and rescaling.offset)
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
        has_bias=node.bias is not None,
        includes=(
            *(() if rescaling else (*Patch.headers, *FLOAT_HEADERS)),
            *integer_headers(target),
        ),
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
        row_sums=row_sums,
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
    values = (filter_values(layer.digits, field, conv.filters) for field in fields)
    for n, (row, column, channel, first, bias) in enumerate(zip(*values, strict=True)):
        taps = {}
        for c, ky, kx in product(
            range(conv.group_channels),
            rows.taps_of(row),
            columns.taps_of(column),
        ):
            given = first + c * conv.channel_weights + conv.first_weight + kx * columns.tap_step
            given += ky * rows.tap_step * conv.row_weights
            plane = (n // conv.group_filters * conv.group_channels + c) * patch.channel_step
            if not conv.rescaling or node.weight.values is None or node.weight.values[given]:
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
