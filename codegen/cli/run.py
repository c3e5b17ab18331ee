"""convgen run."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..errors import Error
from .console import report
from .options import Backend, ShapeTexts, SpecFile, TargetName, Threads, plan_jobs

_FILES = "An image or a .npy file for each {}, in the spec's order."


def run(
    spec: SpecFile,
    inputs: Annotated[list[Path], Argument(metavar="INPUT...", help=_FILES.format("input"))],
    outputs: Annotated[
        list[Path], Option("--output", "-o", metavar="FILE", help=_FILES.format("output"))
    ],
    target: TargetName = None,
    backend: Backend = None,
    shape: ShapeTexts = None,
    threads: Threads = None,
    normalize: Annotated[
        bool,
        Option("--normalize", help="Make the least value black in the image, and the most white."),
    ] = False,
    value_range: Annotated[
        tuple[float, float] | None,
        Option(
            "--range",
            metavar="BLACK WHITE",
            help="In place of the spec's `range`; of several inputs, for those that have none.",
        ),
    ] = None,
) -> None:
    """Apply a kernel to images or .npy files."""
    from .applying import Settings, apply

    job, *others = plan_jobs([spec], target, backend, shape)
    if others:
        raise Error(f"{spec} holds several specs; name one of them")
    written = apply(job, inputs, outputs, Settings(threads, normalize, value_range))
    for path, content in zip(outputs, written, strict=True):
        report(f"wrote {path}: {content}")
