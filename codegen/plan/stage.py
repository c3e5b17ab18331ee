"""What the planner lowers ops to: stages, each a core applied to some tensors."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar, Literal, TypeVar

from ..graph.nodes import Tensor
from ..graph.requirements import Requirement
from ..runtime.weights import Weight
from ..targets import CACHE_LINE, Target

if TYPE_CHECKING:
    from .finish import Finish
    from .gather import Feeder, Prologue
    from .store import StoredPool
    from .views import Access

_T = TypeVar("_T")
Face = Literal["images", "signals", "slices", "sideways", "stacked"]  # see support/plan.h

_STREAM_RESTART_BYTES = 2048  # what the hardware's prefetcher loses where a row is cut


@dataclass(frozen=True)
class Grain:
    """How a stage's work may be cut into boxes, and what that costs; see support/boxes.h.

    Lengths count steps, and costs the time of one step.
    """

    rows: int = 1
    columns: int = 1
    units: int = 1  # how many pieces the channels of the output may be cut into
    # The bits depend on where tiles lie, so boxes hold whole ones, of a grid that the size fixes.
    anchored: bool = False
    in_order: bool = False  # it also takes a stretch of a box's tiles, in reading order
    box_cost: float = 0  # such as fetching all weights
    repeated: float = 0  # the share of the work that each piece of the channels does again
    extra_rows: float = 0.5  # that a box reads beyond its own
    extra_columns: float = 1.5
    images: int = 1  # of a tile, where those are a volume's slices


def streaming_grain(pixel_bytes: int, units: int = 1, rows: int = 1) -> Grain:
    """Of a core that is as fast as memory."""
    return Grain(rows, CACHE_LINE, units, extra_columns=_STREAM_RESTART_BYTES / pixel_bytes)


def traffic_cycles(tensor: Tensor, target: Target) -> float:
    """For a pixel to go from stage to stage through L3: it is fetched, written back and read."""
    return 3 * tensor.channels * tensor.element_bytes / target.cpu.l3_bytes_per_cycle


def describe_rivals(rivals: Iterable[tuple[object, float]]) -> list[dict[str, object]]:
    """The methods that a core was chosen from, each with its estimate."""
    return [{"method": method, "cycles_per_pixel": round(cycles, 1)} for method, cycles in rivals]


class Core(ABC):
    """The code of a stage, as a frozen dataclass. Stages with equal cores share one function.

    Its template is rendered with `core`, `target` and a unique prefix `id`, and defines

        static void {{ id }}_run(const cg_job *job);
        static void {{ id }}_pack(const void *const *weights, void *packed);  if packed_bytes > 0

    The first does one box, on one thread; support/job.h describes the job.
    """

    template: ClassVar[str]

    @property
    def headers(self) -> tuple[str, ...]:
        """Files of templates/ that the code includes, besides the target's SIMD header."""
        return ()

    @property
    def callees(self) -> tuple["Core", ...]:
        """Other cores that it calls. Its template finds their prefixes in `ids`."""
        return ()

    @property
    def may_feed(self) -> bool:
        """Whether a gather may have it write any rectangle of pixels into a patch."""
        return False

    @property
    def packed_bytes(self) -> int:
        return 0

    @property
    def fetched_bytes(self) -> int:
        """The weights that it goes through for each band."""
        return self.packed_bytes

    @property
    def scratch_bytes(self) -> int:
        """Memory for each thread."""
        return 0

    @property
    @abstractmethod
    def grain(self) -> Grain: ...

    @property
    @abstractmethod
    def step_cycles(self) -> float:
        """Estimated time for one step down and across, all channels. Decides when threads pay."""

    def with_prologue(self, prologue: "Prologue", source: "Access") -> "Core | None":
        """If it has a gather that can do those ops, of which `source` is an operand."""
        return None

    def with_pool(self, pool: "StoredPool", finish: "Finish") -> "Core | None":
        """If it has a store that can pool. Its steps stay as they were."""
        return None

    def with_feeders(self, feeders: tuple["Feeder", ...]) -> "Core | None":
        """If it has a gather that those can write into."""
        return None

    @abstractmethod
    def describe(self) -> dict[str, object]:
        """What `explain` shows, as plain data."""


@dataclass(frozen=True)
class Reach:
    """The rows of a source that a stage reads; or likewise its columns, or its slices.

    Step q reads rows q * stride + first to q * stride + last, of which those outside the source
    are its border. With a stride of 0, any step may read any row.
    """

    stride: int = 1
    first: int = 0
    last: int = 0
    border: str = "constant"

    @property
    def is_whole(self) -> bool:
        return not self.stride or (self.border == "wrap" and self.span != (0, 0))

    @property
    def span(self) -> tuple[int, int]:
        """A border that repeats the image reads as far inside it as the window reaches outside."""
        if self.border == "constant":
            return self.first, self.last
        return min(self.first, -self.last), max(self.last, -self.first)


WHOLE = Reach(stride=0)


@dataclass(frozen=True)
class Source:
    tensor: Tensor
    reach: Reach = Reach()
    across: Reach = Reach()
    deep: Reach = Reach()

    @classmethod
    def whole(cls, tensor: Tensor) -> "Source":
        return cls(tensor, WHOLE, WHOLE, WHOLE)


@dataclass(frozen=True)
class Stepping:
    """Along one axis, step q writes `phases` outputs from q * scale + first_phase - crop on."""

    scale: int = 1
    crop: int = 0
    first_phase: int = 0
    phases: int = 1

    @property
    def first(self) -> int:
        return self.first_phase - self.crop

    @property
    def beside(self) -> Reach:
        """Of a tensor that is read where the output is written."""
        return Reach(self.scale, -self.crop, self.scale - 1 - self.crop)


@dataclass(frozen=True, kw_only=True)
class Stage:
    ops: tuple[str, ...]  # the names of the spec's ops that it carries out
    core: Core
    sources: tuple[Source, ...]
    output: Tensor
    weights: tuple[Weight, ...] = ()  # in the order that the core's pack function takes them
    requirements: tuple[Requirement, ...] = ()  # the core's own, checked at the call
    rows: Stepping = Stepping()
    columns: Stepping = Stepping()
    slices: Stepping = Stepping()  # of one phase
    step_pixels: int = 1  # about how many of a row one step sums up, if the output is no image
    face: Face = "images"

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        return (*(source.tensor for source in self.sources), self.output)

    @property
    def rank(self) -> int:
        return {"signals": 1, "images": 2}.get(self.face, 3)

    @property
    def banded(self) -> Stepping:
        """Along the first axis of its tensors, as are the next three."""
        return self._on_first_axis(self.rows, self.columns, self.slices)

    @property
    def tile(self) -> int:
        grain = self.core.grain
        return self._on_first_axis(grain.rows, grain.columns, grain.images)

    @property
    def restart(self) -> float:
        """The steps that it costs to start a band."""
        return self._on_first_axis(self.core.grain.extra_rows, self.core.grain.box_cost, 0)

    def reach_of(self, source: Source) -> Reach:
        reach = self._on_first_axis(source.reach, source.across, source.deep)
        if self.rank == 1 and self.core.grain.anchored and reach.border != "constant":
            # The last tile is computed whole, and the border mirrors what sticks out.
            return replace(reach, first=reach.first - (self.tile - 1) * reach.stride)
        return reach

    def _on_first_axis(self, down: _T, across: _T, deep: _T) -> _T:
        faces = {"images": down, "sideways": down, "signals": across}
        return faces.get(self.face, deep)
