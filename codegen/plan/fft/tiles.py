"""The size of the tiles that are transformed, and what they cost."""

import math
from dataclasses import dataclass
from functools import lru_cache
from itertools import product

from ...c_text import Constants
from ...expression import ceil_div, round_up
from ...targets import CpuModel, Target
from ..arithmetic import Real
from ..conv.correlation import Axis
from ..memory import odd_lines
from .butterflies import Step
from .problem import Problem
from .transform import Transform, butterflies_of, lengths

_LARGEST_SIDE = 512  # of a tile, unless that is under a few windows
_MOST_WINDOWS = 4
# Cycles for a complex vector, in one direction.
_TRANSPOSE_CYCLES = 4.0
_COPY_CYCLES = 7.0  # the gather and the survey; or the checks and the store
_PRODUCT_CYCLES = 3.5
_CLASH_CYCLES = 4.0  # in a pass whose legs all fall in one set of L1
_WAY_BYTES = 4096
_ROW_CYCLES = 120  # to start on a row, in all of those
_SIGNAL_ROWS = 4  # that take as long to start on as a signal's tile does
_TRIPS = 5  # that a tile makes through the cache in each direction


@dataclass(frozen=True)
class Tile:
    """Real values, folded into half as many complex rows: each a run of real parts, and then one
    of imaginary parts. Columns are transformed with lanes across them. Then each *strip* of as
    many rows as there are lanes is transposed into a *line*, and transformed along that.

    A signal's tile is one stretch, in reading order, so all its real parts come before the
    imaginary ones. The transform across is twisted, which makes the two one long transform.
    """

    height: int
    width: int
    real: Real
    lanes: int
    is_signal: bool = False

    @property
    def down(self) -> Transform:
        return Transform(self.height // 2, folded=True)

    @property
    def across(self) -> Transform:
        return Transform(self.width, twisted=self.is_signal)

    @property
    def butterflies(self) -> dict[tuple[int, bool], tuple[Step, ...]]:
        return butterflies_of(self.down, self.across)

    @property
    def pitch(self) -> int:
        return self.width if self.is_signal else odd_lines(self.width, self.real.bytes)

    @property
    def sides(self) -> tuple[int, int]:
        """Of the pixels that it holds."""
        return (1, self.height * self.width) if self.is_signal else (self.height, self.width)

    @property
    def twiddle_bytes(self) -> int:
        """Of the twisted transform, which packing works out."""
        return self.is_signal * self.bytes

    @property
    def bytes(self) -> int:
        return self.height * self.pitch * self.real.bytes

    @property
    def line_bytes(self) -> int:
        return 2 * self.width * self.lanes * self.real.bytes

    @property
    def vectors(self) -> int:
        """Complex ones."""
        return self.height // 2 * self.width // self.lanes

    def constants(self, prefix: str) -> Constants:
        return {
            f"A tile of {self.real.c_type}s. Its pitch is half a complex row.": {
                f"{prefix}_PITCH": self.pitch,
                f"{prefix}_ROW_STEP": self.pitch * (1 if self.is_signal else 2),
                f"{prefix}_IMAGINARY": self.pitch * (self.height // 2 if self.is_signal else 1),
                f"{prefix}_SIZE": self.height * self.pitch,
            }
        }

    def transform_cycles(self, cpu: CpuModel, held_bytes: int) -> float:
        """In one direction, with what goes with it, while this much memory is in use."""
        vector = self.down.cycles + self.across.cycles + _TRANSPOSE_CYCLES + _COPY_CYCLES
        spilled = self.line_bytes > cpu.l1_bytes // 2
        vector += spilled * len(self.across.passes)
        if self.is_signal:  # whose rows can't be given an odd pitch
            legs = (each.leg * self.width * self.real.bytes for each in self.down.passes)
            vector += _CLASH_CYCLES * sum(leg % _WAY_BYTES == 0 for leg in legs)
        fetching = _TRIPS * self.bytes * _fetch_cycles(cpu, held_bytes)
        rows = _SIGNAL_ROWS if self.is_signal else self.height
        return self.vectors * vector + rows * _ROW_CYCLES + fetching


def _fetch_cycles(cpu: CpuModel, held_bytes: int) -> float:
    """For a byte, beyond what it takes from L2."""
    past_l2, past_l3 = (max(1 - size / held_bytes, 0) for size in (cpu.l2_bytes, cpu.l3_bytes))
    return past_l2 / cpu.l3_bytes_per_cycle + past_l3 / cpu.memory_bytes_per_cycle


def tile_steps(problem: Problem, tile: Tile) -> tuple[int, int]:
    height, width = tile.sides
    return _steps_in(problem.rows, height, 1), _steps_in(problem.columns, width, tile.lanes)


def _steps_in(axis: Axis, side: int, multiple: int) -> int:
    """Where the size is known, all tiles get about as many, and whole vectors if there is room."""
    most = (side - axis.extent) // axis.stride + 1
    if not axis.steps:
        return most
    return min(round_up(ceil_div(axis.steps, ceil_div(axis.steps, most)), multiple), most)


def tile_cycles(problem: Problem, tile: Tile, cpu: CpuModel) -> float:
    """For all channels and filters."""
    spectra = problem.group_channels * (1 + problem.group_filters) * tile.bytes
    held = spectra + (problem.group_channels + (not problem.is_one_to_one)) * tile.bytes
    own = min(held, (2 + problem.group_channels) * tile.bytes) + tile.twiddle_bytes
    transforms = (problem.group_channels + problem.group_filters) * tile.transform_cycles(cpu, own)
    product = tile.vectors * _PRODUCT_CYCLES + tile.bytes * _fetch_cycles(cpu, held)
    return problem.groups * (transforms + problem.group_channels * problem.group_filters * product)


def step_cycles(problem: Problem, tile: Tile, cpu: CpuModel, typical: tuple[int, int]) -> float:
    """With the waste of tiles that the image fills in part."""
    tiles = 1.0
    for axis, steps, size in zip(problem.axes, tile_steps(problem, tile), typical, strict=True):
        tiles *= ceil_div(size, steps) if axis.steps else max(size / steps + 0.5, 1)
    return tiles * tile_cycles(problem, tile, cpu) / math.prod(typical)


@lru_cache(maxsize=256)  # networks repeat their layers
def choose_tile(problem: Problem, target: Target, typical: tuple[int, int], budget: int) -> Tile:
    """The fastest whose spectra fit the budget of packed bytes, or else the smallest."""
    lanes = target.lanes(problem.real.bytes)
    tiles = (_signal_tiles if problem.is_signal else _image_tiles)(problem, lanes)
    fitting = [tile for tile in tiles if tile.bytes * problem.kernels <= budget] or tiles[:1]
    return min(fitting, key=lambda tile: step_cycles(problem, tile, target.cpu, typical))


def _image_tiles(problem: Problem, lanes: int) -> list[Tile]:
    sides = []
    for axis, multiple in zip(problem.axes, (2 * lanes, lanes), strict=True):
        most = max(_LARGEST_SIDE, _MOST_WINDOWS * axis.extent)
        sides.append([side for side in lengths(multiple, most) if side >= axis.extent])
    return [Tile(height, width, problem.real, lanes) for height, width in product(*sides)]


def _signal_tiles(problem: Problem, lanes: int) -> list[Tile]:
    sides = product(lengths(2 * lanes, _LARGEST_SIDE), lengths(lanes, _LARGEST_SIDE))
    tiles = (Tile(height, width, problem.real, lanes, is_signal=True) for height, width in sides)
    roomy = (tile for tile in tiles if tile.sides[1] >= problem.columns.extent)
    return sorted(roomy, key=lambda tile: tile.bytes)
