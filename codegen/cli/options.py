"""The arguments that commands share, and the plans that they describe."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..api import make_plans
from ..errors import Error, SpecError
from ..graph import load_weights, resolve
from ..graph.inputs import Shape, extent_names
from ..loading import load_spec
from ..plan import Plan
from ..runtime.threads import MOST_THREADS
from ..runtime.weights import Array
from ..spec import Spec
from ..spec.origin import raise_all
from ..targets import TARGETS, Target
from ..toolchain.host import NATIVE, TargetNames, chosen_target, find_targets

SpecFile = Annotated[Path, Argument(metavar="SPEC", help="A YAML file, or an ONNX model.")]
SpecPaths = Annotated[
    list[Path], Argument(metavar="SPEC...", help="YAML files, folders of them, or ONNX models.")
]
TargetName = Annotated[
    list[str] | None,
    Option(
        "--target",
        metavar="T",
        help=f"{NATIVE} (the default), {', '.join(TARGETS)}. Repeat it for several.",
    ),
]
Backend = Annotated[
    str | None, Option("--backend", metavar="B", help="openmp or pva, in place of the spec's.")
]
ShapeTexts = Annotated[
    list[str] | None,
    Option(
        "--shape",
        metavar="SIZES",
        help="Values for named extents: H=1080,W=1920, or the whole shape, 1x3x1080x1920.",
    ),
]
Threads = Annotated[
    int | None,
    Option(min=1, max=MOST_THREADS, metavar="N", help="Default: OMP_NUM_THREADS, or all CPUs."),
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]


@dataclass(frozen=True)
class Job:
    path: Path
    spec: Spec
    shape: Shape | None  # what --shape gave it
    plans: Mapping[Target, Plan]  # best first
    arrays: dict[str, Array]  # from the spec's weights file

    @property
    def targets(self) -> tuple[Target, ...]:
        return tuple(self.plans)

    @property
    def plan(self) -> Plan:
        """The one that this CPU would choose."""
        return self.plans[chosen_target(self.targets)]


def plan_jobs(
    paths: Sequence[Path],
    target: Sequence[str] | Callable[[Spec], TargetNames] | None,
    backend: str | None,
    shape_texts: Sequence[str] | None,
    weights: bool = True,
) -> list[Job]:
    """Plans every spec before any is acted on, and reports all their mistakes at once."""
    shape = parse_shape(shape_texts)
    specs: dict[Path, Spec] = {}
    errors = []
    for path in _spec_files(paths):
        try:
            specs[path] = load_spec(path, backend)
        except SpecError as error:
            errors.append(error)
    jobs = []
    for path, spec in specs.items():
        targets = find_targets(target(spec) if callable(target) else target or NATIVE)
        own_shape = _own_part(shape, spec, list(specs.values()))
        try:
            graph = resolve(spec, own_shape)
            arrays = load_weights(graph) if weights else {}
            jobs.append(Job(path, spec, own_shape, make_plans(graph, targets), arrays))
        except SpecError as error:
            errors.append(error)
    raise_all(errors)
    return jobs


def parse_shape(texts: Sequence[str] | None) -> Shape | None:
    if not texts:
        return None
    text = ",".join(texts).strip("[]() ")
    number = "[0-9]{1,18}"
    if re.fullmatch(rf"({number}[\s,xX]+)*{number}", text):
        return [int(size) for size in re.findall(number, text)]
    pair = rf"(\w+)\s*[=:]\s*({number})"
    if not re.fullmatch(rf"({pair}[\s,]+)*{pair}[\s,]*", text):
        raise Error(f"can't read --shape {text}; write H=1080,W=1920 or 1x3x1080x1920")
    sizes: dict[str, int] = {}
    for name, size in re.findall(pair, text):
        if sizes.setdefault(name, int(size)) != int(size):
            raise Error(f"--shape gives {name} two values")
    return sizes


def _spec_files(paths: Sequence[Path]) -> Iterator[Path]:
    seen = set()
    for path in paths:
        files = sorted(filter(_is_spec, path.iterdir())) if path.is_dir() else [path]
        if not files:
            raise SpecError(f"{path} holds no .yaml or .yml file")
        for file in files:
            if (real := os.path.realpath(file)) not in seen:
                seen.add(real)
                yield file


def _is_spec(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml") and not path.name.startswith(".")


def _own_part(shape: Shape | None, spec: Spec, specs: Sequence[Spec]) -> Shape | None:
    """Without the names that are meant for others of `specs`."""
    if not isinstance(shape, Mapping):
        return shape
    for_others = set().union(*map(extent_names, specs)) - extent_names(spec)
    return {name: size for name, size in shape.items() if name not in for_others}
