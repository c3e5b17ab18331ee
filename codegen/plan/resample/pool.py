"""The largest value of each window, or its mean."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

from ...c_text import Constants
from ...expression import Integer, symbol
from ...graph.nodes import Footprint, ImageAxes, picked
from ...graph.windows import Window
from ..finish import Finish
from ..lowering import Lowering
from ..stage import Reach, Source, Stage
from ..views import Access
from .core import Resample, Resampling, Taps
from .maxima import maxima_core


@dataclass(frozen=True, kw_only=True)
class Pool(Resample):
    windows: tuple[Window, ...]
    averages: bool
    counts_padding: bool

    def along(self, axes: ImageAxes) -> Self:
        return replace(self, windows=picked(self.windows, axes, type(self.windows[0])(1)))

    def step(self, axis: int) -> tuple[int, Reach]:
        window = self.windows[axis]
        # The last window starts from 1 to `stride` rows before the source's end.
        most, least = (window.margins(rest, 1)[0] for rest in (1, window.stride))
        assert isinstance(most, int) and isinstance(least, int)
        return 1, Reach(window.stride, -most, window.extent - 1 - least)

    def footprint(self, axis: int, sizes: Mapping[str, int]) -> Footprint | None:
        return self.windows[axis].footprint(*self.extents_along(axis, sizes))

    def lower(self, lowering: Lowering) -> list[Stage]:
        (source,), output = self.sources, self.output
        paddings = tuple(w.margins(symbol("source"), symbol("output"))[0] for w in self.windows)
        if self.averages or not (core := maxima_core(self, paddings, lowering)):
            return super().lower(lowering)
        sources = (Source(source, self.step(0)[1]),)
        return [Stage(ops=(self.name,), core=core, sources=sources, output=output)]

    def core(self, source: Access, finish: Finish) -> Resampling:
        return Pooling(
            source=source,
            finish=finish,
            windows=self.windows,
            averages=self.averages,
            counts_padding=self.counts_padding,
        )


@dataclass(frozen=True, kw_only=True)
class Pooling(Resampling):
    template = "resample/pool.c.j2"
    repeats_edges = False

    windows: tuple[Window, ...]
    averages: bool
    counts_padding: bool

    @property
    def taps(self) -> tuple[Taps, ...]:
        return tuple(Taps(w.kernel, w.dilation, int(self.averages)) for w in self.windows)

    @property
    def column_stride(self) -> float:
        return self.windows[-1].stride

    @property
    def margins(self) -> list[tuple[Integer, Integer]]:
        return [window.margins(symbol("source"), symbol("output")) for window in self.windows]

    @property
    def lanes_hold(self) -> str:
        usual = super().lanes_hold
        return "neighbours" if usual == "picked" and self.column_stride == 1 else usual

    @property
    def own_constants(self) -> Constants:
        down, across = self.windows
        return {
            "From window to window.": {"ROW_STRIDE": down.stride, "COLUMN_STRIDE": across.stride}
        }

    def describe(self) -> dict[str, object]:
        return {"core": "pool", **super().describe()}
