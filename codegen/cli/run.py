"""convgen run."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..errors import Error
from ..extras import require_extra
from ..runtime.axes import KINDS
from .console import report, working
from .options import Backend, ShapeTexts, SpecFile, TargetName, Threads, plan_jobs

_FILES = "An image, a .npy file, a folder of them or a video for each {}, in the spec's order."
_VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".ts", ".mts", ".flv", ".nut")
_READ_VIDEO_SUFFIXES = (*_VIDEO_SUFFIXES, ".mpg", ".mpeg", ".m2ts", ".wmv", ".ogv", ".3gp", ".y4m")


def run(
    spec: SpecFile,
    inputs: Annotated[list[Path], Argument(metavar="INPUT...", help=_FILES.format("input"))],
    outputs: Annotated[
        list[Path], Option("--output", "-o", metavar="PATH", help=_FILES.format("output"))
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
    suffix: Annotated[
        str | None,
        Option("--format", metavar="F", help="For a folder: png, npy, ... Default: each file's."),
    ] = None,
    codec: Annotated[
        str | None,
        Option(metavar="NAME", help="For a video: FFmpeg's encoder. Default: H.264, or VP9."),
    ] = None,
    crf: Annotated[
        int | None,
        Option(min=0, max=63, metavar="N", help="For a video: less is better, and larger."),
    ] = None,
) -> None:
    """Apply a kernel to images, TIFF stacks, .npy files, folders of them, or a video."""
    from .applying import Applier
    from .arrays import check_count
    from .stopping import stoppable

    job, *others = plan_jobs([spec], target, backend, shape)
    if others:
        raise Error(f"{spec} holds several specs; name one of them")
    if inputs[1:] and not job.plan.graph.inputs[1:]:
        raise Error(f"the kernel has one input, and got {len(inputs)}; for many, name their folder")
    check_count("input", inputs, job.plan.graph.inputs)
    check_count("output", outputs, job.plan.graph.outputs)
    applier = Applier(job, normalize, value_range)
    is_folder = any(path.is_dir() for path in inputs)
    is_video = not is_folder and any(map(_is_video, (*inputs, *outputs)))
    if suffix and not is_folder:
        raise Error("--format is for a folder; the name of an output gives its format")
    if (codec or crf is not None) and not is_video:
        raise Error("--codec and --crf are for a video")
    if is_folder:
        if videos := [path for path in outputs if _is_video(path) and not path.is_dir()]:
            raise Error(
                f"the input is a folder, so -o names one too, and not a video as {videos[0]}"
            )
        from .folders import apply_to_folders

        apply_to_folders(applier, inputs, outputs, suffix, threads)
    elif is_video:
        if inputs[1:] or outputs[1:]:
            raise Error("a video needs a kernel of one input and one output")
        if (rank := job.plan.graph.rank) != 2:
            raise Error(f"a video needs a kernel of images, and this one takes a {KINDS[rank]}")
        if outputs[0].suffix.lower() not in _VIDEO_SUFFIXES:
            raise Error(f"the result is a video, so end {outputs[0]} in .mp4, .mkv, .mov or .webm")
        require_extra("video", "a video")
        from .video import Encoding, apply_to_video

        apply_to_video(applier, inputs[0], outputs[0], Encoding(codec, crf), threads)
    else:
        spinner = working(f"Running {job.spec.name}")
        written = stoppable(spinner, lambda _: applier.files(inputs, outputs, threads))
        for path, content in zip(outputs, written, strict=True):
            report(f"wrote {path}: {content}")


def _is_video(path: Path) -> bool:
    return path.suffix.lower() in _READ_VIDEO_SUFFIXES
