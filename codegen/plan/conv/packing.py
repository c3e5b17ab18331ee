"""A convolution's weights, in the order that its register tile uses them."""

from dataclasses import dataclass

from ...c_text import Constants
from ...expression import Integer, ceil_div, round_up
from ..digits import index_of
from .correlation import Correlation
from .filter_order import FilterDigit
from .layer import Layer
from .tiles import Tile


@dataclass(frozen=True)
class Packing:
    """[parameter][slot], then [panel][term][filter of the panel].

    A panel is the filters of one register tile. A group has whole panels.
    """

    conv: Correlation
    digits: tuple[FilterDigit, ...]
    groups: int
    panel_filters: int
    term_loops: tuple[tuple[str, str], ...]  # the variable and the bound of each, outermost first
    parameters: int
    fold: int  # this many terms lie side by side for each filter

    @property
    def group_filters(self) -> int:
        return self.conv.filters // self.groups

    @property
    def group_panels(self) -> int:
        return ceil_div(self.group_filters, self.panel_filters)

    @property
    def panels(self) -> int:
        return self.groups * self.group_panels

    @property
    def slots(self) -> int:
        return self.panels * self.panel_filters

    @property
    def has_partial_panels(self) -> bool:
        return self.group_filters % self.panel_filters != 0 or self.fold > 1

    @property
    def panel_weights(self) -> int:
        """In words."""
        return self.panel_filters * self.conv.words

    @property
    def regions(self) -> dict[str, int]:
        return {
            "parameters": self.parameters * self.slots * self.conv.real.bytes,
            "weights": self.panels * self.panel_weights * self.conv.real.bytes,
        }

    @property
    def first_weight(self) -> Integer:
        """Of filter `n`, in the user's array."""
        return index_of("n", self.digits, lambda digit: digit.weight) + self.conv.first_weight

    @property
    def parameter(self) -> Integer:
        return index_of("n", self.digits, lambda digit: digit.parameter)

    @property
    def phases(self) -> tuple[Integer, Integer]:
        return (
            index_of("n", self.digits, lambda digit: digit.row),
            index_of("n", self.digits, lambda digit: digit.column),
        )

    @property
    def constants(self) -> Constants:
        conv = self.conv
        return {
            **(conv.upsampled.constants if conv.upsampled else {}),
            "Steps in the weights as they are given.": {
                "GIVEN_CHANNEL_STEP": conv.channel_weights,
                "GIVEN_SLICE_STEP": conv.slices.tap_step * conv.slice_weights,
                "GIVEN_ROW_STEP": conv.rows.tap_step * conv.row_weights,
                "GIVEN_COLUMN_STEP": conv.columns.tap_step,
            },
            "They are packed in panels of one tile's filters, with FOLD terms side by side.": {
                "PANELS": self.panels,
                "GROUP_PANELS": self.group_panels,
                "PANEL_FILTERS": self.panel_filters,
                "PANEL_WEIGHTS": self.panel_weights,
                "FOLD": self.fold * conv.arithmetic.taps,
                "WORD_RUN": conv.word_run,
                "PADDED_RUN": round_up(conv.word_run, conv.arithmetic.taps),
            },
        }


def plan_packing(layer: Layer, tile: Tile, across_groups: bool = False) -> Packing:
    """With `across_groups`, a panel holds the filters of several groups."""
    channels = "TAPS_DEEP * SLICE_CHANNELS" if layer.conv.slices.taps > 1 else "GROUP_CHANNELS"
    loops = tile.in_order(("c", channels), ("ky", "TAPS_DOWN"), ("kx", "TAPS_ACROSS"))
    if across_groups and layer.conv.slices_apart:  # each slice has its rows of taps
        loops = [loops[-1], *loops[:-1]]
    terms = len(layer.conv.rescaling.terms) if layer.conv.rescaling else 0
    return Packing(
        conv=layer.conv,
        digits=layer.digits,
        groups=1 if across_groups else layer.conv.groups,
        panel_filters=tile.filters,
        term_loops=tuple(loops),
        parameters=layer.destination.parameters(tile.pixel_lanes) + terms,
        fold=tile.fold,
    )
