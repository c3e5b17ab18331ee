"""convgen run."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Argument, Option

from ..errors import Error
from ..runtime.weights import complete
from ..toolchain.extension import open_kernel
from .arrays import check_count, is_npy, sized_graph, suited_array, write_array
from .console import report, working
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
    from . import images

    job, *others = plan_jobs([spec], target, backend, shape)
    if others:
        raise Error(f"{spec} holds several specs; name one of them")
    graph = job.plan.graph
    check_count("input", [input], graph.inputs)
    check_count("output", [output], graph.outputs)
    arrays = complete(graph.weights, job.arrays)
    form = None if is_npy(output) else images.output_format(output)
    if normalize and not form:
        raise Error("--normalize is for images; a .npy file gets the kernel's own values")
    if value_range:
        if not -np.inf < value_range[0] < value_range[1] < np.inf:
            raise Error("--range takes black and then a greater white, as in --range 0 1")
        graph = replace(graph, inputs=(replace(graph.inputs[0], value_range=value_range),))
    is_range_given = bool(value_range) or (
        "range" in job.spec.inputs[graph.inputs[0].name].model_fields_set
        and graph.inputs[0].value_range is not None
    )

    if is_npy(input):
        x, source = suited_array(input, graph.inputs[0]), None
    else:
        x, source = images.to_tensor(images.read(input), input, graph, is_shown=bool(form))
    sized = sized_graph([input], [x.shape], job)
    sized = replace(
        sized, inputs=(replace(sized.inputs[0], value_range=graph.inputs[0].value_range),)
    )
    if form:
        form = images.fitting_format(sized, output, form)
    with working(f"Running {graph.name}"):
        y = open_kernel(job.plan.graph, job.plan.target.name, job.arrays)(x, threads=threads)
        del x  # to make room for the encoder
        if form:
            raster = images.render(
                y, sized, arrays, source, form, normalize=normalize, is_range_given=is_range_given
            )
            written = images.write(raster, output, form)
        else:
            written = write_array(output, y)
    report(f"wrote {output}: {written}")
