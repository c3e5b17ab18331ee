"""What the planner lowers ops to: stages, each a core applied to some tensors."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal

from ..graph.nodes import Tensor
from ..runtime.weights import Weight


class Core(ABC):
    """The code of a stage, as a frozen dataclass. Stages with equal cores share one function.

    Its template is rendered with `core`, `target` and a unique prefix `id`, and defines

        static void {{ id }}_run(const cg_job *job);
        static void {{ id }}_pack(const void *const *weights, void *packed);  if packed_bytes > 0

    Every thread of the team calls the first; support/tensor.h describes the job.
    """

    template: ClassVar[str]

    @property
    def headers(self) -> tuple[str, ...]:
        """Files of templates/ that the code includes, besides the target's SIMD header."""
        return ()

    @property
    def packed_bytes(self) -> int:
        return 0

    @property
    def scratch_bytes(self) -> int:
        """Memory for each thread."""
        return 0

    @property
    def scratch_bytes_per_column(self) -> int:
        """More memory for each thread, for each column of the output."""
        return 0

    @property
    def row_multiple(self) -> int:
        """Bands of a multiple of this many output rows waste no work."""
        return 1

    @property
    @abstractmethod
    def cycles_per_pixel(self) -> float:
        """Estimated time for an output pixel, all channels. Decides when threads pay."""

    @abstractmethod
    def describe(self) -> dict[str, object]:
        """What `explain` shows, as plain data."""


@dataclass(frozen=True)
class Reach:
    """The rows of a source that a stage reads.

    The stage works in steps. Step q reads rows q * stride + first to q * stride + last, of which
    those outside the source are its border.
    """

    stride: int = 1
    first: int = 0
    last: int = 0
    border: str = "constant"


@dataclass(frozen=True)
class Source:
    tensor: Tensor
    reach: Reach = Reach()


@dataclass(frozen=True)
class SizeRule:
    """Sizes that a stage can't take: those above `above` that leave one of the `remainders`."""

    axis: Literal["height", "width"]  # of the stage's first source
    modulus: int
    remainders: range
    message: str
    above: int = 0

    def refuses(self, size: int) -> bool:
        return size > self.above and size % self.modulus in self.remainders


@dataclass(frozen=True, kw_only=True)
class Stage:
    ops: tuple[str, ...]  # the names of the spec's ops that it carries out
    core: Core
    sources: tuple[Source, ...]
    output: Tensor
    weights: tuple[Weight, ...] = ()  # in the order that the core's pack function takes them
    rules: tuple[SizeRule, ...] = ()  # checked at the call
    # Step q writes rows from q * rows_per_step - crop on.
    rows_per_step: int = 1
    crop: int = 0


def ceil_div(count: int, size: int) -> int:
    return -(-count // size)


def round_up(count: int, size: int) -> int:
    return ceil_div(count, size) * size
