"""The core that correlates by FFT, with overlapping tiles."""

from dataclasses import dataclass, field, replace
from functools import cached_property

from ...c_text import Constants
from ...expression import ceil_div, round_up
from ...runtime.fixed_point import MOST_BITS
from ...targets import Target
from ..arithmetic import REALS
from ..finish import Finish
from ..gather import Patch, PatchSource, Samples, WindowAxis, dense, plan_patch
from ..memory import Arena, odd_lines
from ..stage import Core, Grain, describe_rivals
from ..transposers import Transposer, transposer
from ..views import Access
from .guard import guard_constants
from .problem import Problem
from .tiles import Tile

_DOUBLE = REALS["float64"]
# The sizes of the records in templates/fft/kernels.h and survey.h.
_KERNEL_BYTES = 40
_FILTER_BYTES = 16
_WINDOW_BYTES = 512
_RUN_BYTES = 12
_SURVEY_BYTES = 24
_LEVEL_BYTES = 2
_TAPS_FOR_A_PIXEL = 16  # summed directly, in the time of its transform in doubles
_PLAIN_VECTORS = 4  # of a row, summed at once
_PLAIN_RATE = 1.25  # vectors of products a cycle, each with an unaligned load
_CAREFUL_CYCLES = {True: 17, False: 26}  # for a pixel and kernel, by whether there is only one
_ROWS_AHEAD = 4  # cover the latency of memory


@dataclass(frozen=True, kw_only=True)
class FftCore(Core):
    """A *family* is the groups that are gathered together. Its filters are cut into units, which
    are stored together. Both are more than one only to fill the vectors of interleaved tensors."""

    template = "fft/fft.c.j2"

    problem: Problem
    tile: Tile
    steps: tuple[int, int]  # of a tile, down and across
    source: Access
    finish: Finish
    target: Target
    cycles: float = field(compare=False)  # for each step, all filters
    rivals: tuple[tuple[object, float], ...] = field(default=(), compare=False)

    @property
    def wide_tile(self) -> Tile:
        """For the careful way."""
        return replace(self.tile, real=_DOUBLE, lanes=self.target.lanes(_DOUBLE.bytes))

    @property
    def sums_plainly(self) -> bool:
        """Whether that beats the careful way, which with several kernels transforms those too."""
        problem = self.problem
        cycles = _CAREFUL_CYCLES[problem.kernels == 1]
        return not problem.is_integer and problem.taps / self.tile.lanes / _PLAIN_RATE <= cycles

    @property
    def has_wide_transform(self) -> bool:
        """Beside that of the quick way."""
        return self.tile != self.wide_tile and not self.sums_plainly

    @property
    def wide_spectra(self) -> str | None:
        """The packed region that has the spectra in doubles. Many would take too much memory."""
        if self.tile == self.wide_tile:
            return "spectra"
        return "wide_spectra" if self.problem.kernels == 1 and not self.sums_plainly else None

    @property
    def family_groups(self) -> int:
        problem = self.problem
        ends = (self.source, problem.group_channels), (self.finish.output, problem.group_filters)
        filling = [ceil_div(self.tile.lanes, count) for end, count in ends if not end.planar]
        return min(max(filling, default=1), problem.groups)

    @property
    def family_filters(self) -> int:
        return self.family_groups * self.problem.group_filters

    @property
    def unit_filters(self) -> int:
        return 1 if self.finish.planar else min(self.tile.lanes, self.family_filters)

    @property
    def family_units(self) -> int:
        return ceil_div(self.family_filters, self.unit_filters)

    @property
    def stores_whole_pixels(self) -> bool:
        return self.unit_filters == self.problem.filters and self.finish.spans_pixels

    @property
    def weaver(self) -> Transposer:
        return transposer(self.tile.lanes, dense_rows=self.unit_filters * self.stores_whole_pixels)

    @cached_property
    def patch(self) -> Patch:
        problem = self.problem
        channels = problem.groups * problem.group_channels
        source = PatchSource(
            access=self.source,
            channels=channels,
            real=problem.real,
            lanes=self.tile.lanes,
            border=problem.border,
            fill=problem.fill,
            samples=Samples(problem.real.dtype) if problem.is_integer else None,
        )
        strands = dense(WindowAxis(1)), dense(problem.columns)  # it is gathered row by row
        block = dense(problem.rows).length(self.steps[0]), self.steps[1]
        return plan_patch(source, strands, block, self.family_groups * problem.group_channels, True)

    @property
    def _places(self) -> tuple[int, int]:
        """Of the windows in a patch, with those that a stride skips; the second as a pitch."""
        rows = self.patch.height - self.problem.rows.extent + 1
        columns = self.patch.width - self.problem.columns.extent + 1
        return rows, round_up(columns, self._level_block)

    @property
    def _level_block(self) -> int:
        """That cg_peaks_under_runs takes at once, and no fewer than a plain sum does."""
        return 2 * self.target.lanes(_LEVEL_BYTES)

    @property
    def _level_pitch(self) -> int:
        return odd_lines(self.patch.width + self._level_block, _LEVEL_BYTES)

    @property
    def _result_pitch(self) -> int:
        return odd_lines(self.steps[1], self.tile.real.bytes)

    @property
    def packed(self) -> Arena:
        problem = self.problem
        cells = (problem.rows.taps + 1) * (problem.columns.taps + 1)
        most_runs = problem.rows.taps * ceil_div(problem.columns.taps, 2) * problem.is_filter
        return Arena(
            {
                "finish": self.finish.packed_bytes,
                "window": _WINDOW_BYTES,
                "runs": most_runs * _RUN_BYTES,
                "filters": problem.distinct_filters * _FILTER_BYTES,
                "kernels": problem.kernels * _KERNEL_BYTES,
                "taps": problem.kernels * problem.taps * _DOUBLE.bytes,
                "spectra": problem.kernels * self.tile.bytes,
                "wide_spectra": (self.wide_spectra == "wide_spectra") * self.wide_tile.bytes,
                "cumulative": problem.is_centred * problem.kernels * cells * _DOUBLE.bytes,
                "twiddles": self.tile.twiddle_bytes,
                "wide_twiddles": self.has_wide_transform * self.wide_tile.twiddle_bytes,
                # Packing has no other scratch. A signal's spectrum needs a tile after the line.
                "line": self.tile.line_bytes + self.wide_tile.twiddle_bytes,
            }
        )

    @property
    def scratch(self) -> Arena:
        problem, tile, wide = self.problem, self.tile, self.wide_tile
        places = self._places[0] * self._places[1]
        unit_row = (not self.finish.planar) * self.unit_filters * self._result_pitch
        floats = not problem.is_integer
        quick = {
            "patch": self.patch.bytes,
            "surveys": problem.group_channels * _SURVEY_BYTES,
            "line": tile.line_bytes + (not self.wide_spectra) * wide.twiddle_bytes,
            "row": 2 * self._places[1] * tile.real.bytes,
            "spectra": (not problem.is_one_to_one) * problem.group_channels * tile.bytes,
            "results": self.steps[0] * unit_row * tile.real.bytes,
            "pixels": unit_row * tile.real.bytes,
            "tile": tile.bytes,
        }
        careful = {
            "tile": wide.bytes,
            "kernel": (not self.wide_spectra) * wide.bytes,
            "products": (problem.group_channels > 1) * wide.bytes,
            "totals": places * _DOUBLE.bytes,
            "loads": floats * places * _DOUBLE.bytes,
            "levels": floats * (self.patch.height + 1) * self._level_pitch * _LEVEL_BYTES,
            "peaks": floats * problem.is_filter * places * _LEVEL_BYTES,
        }
        return Arena(quick if self.sums_plainly else quick | careful)

    @property
    def constants(self) -> Constants:
        tile = self.tile
        return {
            **self.problem.constants,
            "A tile's real values, and the steps that they serve.": {
                "TILE_HEIGHT": tile.height,
                "TILE_WIDTH": tile.width,
                "TILE_FOLD": tile.height // 2,
                "TILE_AREA": float(tile.height * tile.width),
                "TILE_STEPS_DOWN": self.steps[0],
                "TILE_STEPS_ACROSS": self.steps[1],
                "LANES": tile.lanes,
                "PLAIN_VECTORS": _PLAIN_VECTORS,
            },
            **self.wide_tile.constants("WIDE"),
            **tile.constants("TILE" if tile != self.wide_tile else "WIDE"),
            "Filters whose channels are gathered together, and those stored together.": {
                "FAMILY_FILTERS": self.family_filters,
                "FAMILY_UNITS": self.family_units,
                "UNIT_FILTERS": self.unit_filters,
            },
            "From row to row of the results, of the totals and loads, and of the levels.": {
                "RESULT_PITCH": self._result_pitch,
                "PLACE_PITCH": self._places[1],
                "LEVEL_PITCH": self._level_pitch,
            },
            "Direct sums that take about as long as a transform in doubles.": {
                "AFFORDABLE_SUMS": _TAPS_FOR_A_PIXEL * tile.height * tile.width // self.problem.taps
            },
            "Rows are prefetched this far ahead.": {"ROWS_AHEAD": _ROWS_AHEAD},
            "Fractions are made integers of this many bits.": {"MOST_BITS": MOST_BITS},
            **guard_constants(tile.real, self.problem.taps),
            **self.patch.constants,
            "Where each region of the packed and the scratch memory starts, in bytes.": (
                self.packed.starts("PACKED", 1) | self.scratch.starts("SCRATCH", 1)
            ),
        }

    @property
    def headers(self) -> tuple[str, ...]:
        fractions = ["arithmetic/fixed_point.h"] * (self.problem.weights.form == "fractions")
        own = ["fft/roots.h"] * self.tile.is_signal + ["filter/stacking.h"] * bool(
            self.problem.depth
        )
        return (*Patch.headers, "blocks.h", *fractions, "fft/kernels.h", "fft/survey.h", *own)

    @property
    def packed_bytes(self) -> int:
        return self.packed.bytes

    @property
    def scratch_bytes(self) -> int:
        return self.scratch.bytes

    @property
    def grain(self) -> Grain:
        problem = self.problem
        families = ceil_div(problem.groups, self.family_groups)
        shared = problem.group_channels / (problem.group_channels + problem.group_filters)
        return Grain(
            *self.steps,
            units=families * self.family_units,
            anchored=True,
            in_order=True,
            repeated=shared / problem.groups if problem.group_filters > 1 else 0,
            extra_rows=0,
            extra_columns=0,
        )

    @property
    def step_cycles(self) -> float:
        return self.cycles

    def describe(self) -> dict[str, object]:
        return {
            "algorithm": "fft",
            "core": "fft",
            "taps": [axis.taps for axis in self.problem.axes],
            "computes_in": self.tile.real.dtype,
            "transform": list(self.tile.sides),
            "tile": list(self.steps),
            "steps": [op.name for op in self.finish.vector_ops],
            "scratch_bytes": self.scratch_bytes,
            **self.problem.fixed_point,
            "estimates": describe_rivals(self.rivals),
        }
