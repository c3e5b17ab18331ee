"""convgen run."""

import io
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Argument, Option

from ..errors import Error
from ..files import write_file
from ..runtime.weights import complete
from ..toolchain.extension import open_kernel
from .arrays import check_shape, is_npy, suited_input
from .console import report, shape_text, working
from .options import Backend, ShapeTexts, SpecFile, TargetName, Threads, plan_jobs


def run(
    spec: SpecFile,
    input: Annotated[Path, Argument(metavar="INPUT", help="An image, or a .npy file.")],
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE", help="An image, or a .npy file.")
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
        Option("--range", metavar="BLACK WHITE", help="In place of the spec's `range`."),
    ] = None,
) -> None:
    """Apply a kernel to an image or a .npy file."""
    from . import images, pixels

    job, *others = plan_jobs([spec], target, backend, shape)
    graph = job.plan.graph
    if others:
        raise Error(f"{spec} holds several specs; name one of them")
    if value_range:
        if not -np.inf < value_range[0] < value_range[1] < np.inf:
            raise Error("--range takes black and then a greater white, as in --range 0 1")
        graph = replace(graph, value_range=value_range)
    complete(graph.weights, job.arrays)
    if not is_npy(output):
        images.check_writable(output, graph.output.channels)
    elif normalize:
        raise Error("--normalize is for images; a .npy file gets the kernel's own values")

    if is_npy(input):
        picture, x = None, suited_input(input, job)
    else:
        picture = images.read(input, graph.input.channels)
        x = pixels.to_tensor(picture, graph)
        check_shape(input, x.shape, job)
    with working(f"Running {graph.name}"):
        y = open_kernel(graph, job.plan.target.name, job.arrays)(x, threads=threads)
        if is_npy(output):
            content = io.BytesIO()
            np.save(content, y)
            write_file(output, content.getvalue())
        else:
            result = pixels.to_picture(y, graph, picture, normalize)
            write_file(output, images.encode(result, output))
    report(f"wrote {output}: {shape_text(y.shape)} {y.dtype}")
