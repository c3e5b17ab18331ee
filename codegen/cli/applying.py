"""Takes a set of files, or a frame, through a kernel, for `run`."""

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from ..api import open_kernel
from ..errors import Error
from ..files import blamed_on, drafted
from ..graph import Graph
from ..graph.nodes import Port
from ..runtime.kernel import Kernel
from ..runtime.signature import Shape
from ..runtime.weights import Array, complete
from . import images
from .arrays import is_npy, sized_graph, suited_array, write_array
from .console import note, working
from .options import Job

_REMEMBERED_SIZES = 64


@dataclass(frozen=True)
class _Output:
    path: Path
    port: Port
    form: images.Format | None  # None for a .npy file
    follows: int | None  # the input whose range, transparency and profile an image takes


class Applier:
    """Several threads may use one, after a call of `cpus`."""

    def __init__(self, job: Job, normalize: bool, value_range: tuple[float, float] | None) -> None:
        self.graph = job.plan.graph
        self._job, self._normalize = job, normalize
        self._arrays = complete(self.graph.weights, job.arrays)
        self._inputs = _ranged_inputs(job, value_range)
        self._sized_graphs: dict[tuple[Shape, ...], Graph] = {}

    @cached_property
    def kernel(self) -> Kernel:
        return open_kernel(self.graph, self._job.plan.target.name, self._job.arrays)

    def cpus(self, threads: int | None) -> int:
        """How many to keep busy. This compiles the kernel, before any workers need it."""
        with working(f"Compiling {self.graph.name}"):
            default = self.kernel.threads
        return threads or default

    def files(
        self, input_paths: Sequence[Path], output_paths: Sequence[Path], threads: int | None
    ) -> list[str]:
        """Writes all the outputs or none. Returns what each holds, in words."""
        forms = _formats(output_paths, self.graph.rank, self._normalize)
        tensors, inputs = zip(*map(_read, input_paths, self._inputs), strict=True)
        sized = self._sized(input_paths, tensors)
        outputs = list(map(partial(_output, sized), sized.outputs, output_paths, forms))
        _note_unused_transparency(input_paths, inputs, outputs)

        def writer(output: _Output, y: Array) -> Callable[[Path], str]:
            if output.form is None or output.follows is None:
                return partial(write_array, array=y)
            raster = self._raster(y, output, inputs[output.follows], sized)
            return partial(images.write, raster, path=output.path, form=output.form)

        results = _results(self.kernel, tensors, inputs, outputs, threads)
        del tensors  # to make room for the encoders
        return _write(outputs, list(map(writer, outputs, results)))

    def frame(
        self, picture: images.Picture, paths: tuple[Path, Path], form: images.Format, threads: int
    ) -> images.Raster:
        """For a kernel of one input and one output, whose `paths` these are."""
        x, source = images.to_tensor(picture, paths[0], self._inputs[0].port)
        sized = self._sized(paths[:1], [x])
        output = _output(sized, sized.outputs[0], paths[1], form)
        followed = replace(self._inputs[0], source=source)
        return self._raster(self.kernel(x, threads=threads), output, followed, sized)

    def _sized(self, paths: Sequence[Path], tensors: Sequence[Array]) -> Graph:
        """Planning takes longer than many a kernel does."""
        shapes = tuple(x.shape for x in tensors)
        if not (sized := self._sized_graphs.get(shapes)):
            if len(self._sized_graphs) >= _REMEMBERED_SIZES:
                self._sized_graphs.clear()
            sized = self._sized_graphs[shapes] = sized_graph(paths, shapes, self._job)
        return sized

    def _raster(
        self, y: Array, output: _Output, followed: images.Followed, sized: Graph
    ) -> images.Raster:
        assert output.form
        pixels = images.as_pixels(y, output.port.layout)
        mask = images.mask_under(output.port, followed, sized, self._arrays)
        raster = images.render(pixels, followed, mask, output.path, output.form, self._normalize)
        axes = dict(zip(output.port.layout, y.shape, strict=True))
        spacing = images.spacing_under(output.port, followed, sized, self._arrays)
        return replace(raster, pages=axes.get("D"), spacing=spacing)


def _formats(paths: Sequence[Path], rank: int, normalize: bool) -> list[images.Format | None]:
    places = [os.path.realpath(path) for path in paths]
    for index, place in enumerate(places):
        if place in places[:index]:
            raise Error(f"{paths[index]} would hold two outputs; give each a file of its own")
    forms = [None if is_npy(path) else images.output_format(path, rank) for path in paths]
    if normalize and not any(forms):
        raise Error("--normalize is for images; a .npy file gets the kernel's own values")
    return forms


def _ranged_inputs(job: Job, value_range: tuple[float, float] | None) -> list[images.Followed]:
    """As yet without their files."""
    ports = job.plan.graph.inputs
    stated = {name for name, given in job.spec.inputs.items() if "range" in given.model_fields_set}
    ranged = {port.name for port in ports if port.name in stated and port.value_range}
    if value_range and not -math.inf < value_range[0] < value_range[1] < math.inf:
        raise Error("--range takes black and then a greater white, as in --range 0 1")
    if value_range and len(ranged) == len(ports) > 1:
        raise Error("--range is for inputs with no `range`, and all have one; change the spec")
    inputs = []
    for port in ports:
        if value_range and not (ports[1:] and port.name in ranged):
            port = replace(port, value_range=value_range)
        inputs.append(images.Followed(port, None, bool(value_range) or port.name in ranged))
    return inputs


def _read(path: Path, input: images.Followed) -> tuple[Array, images.Followed]:
    if is_npy(path):
        return suited_array(path, input.port), input
    if (rank := input.port.tensor.rank) == 1:
        raise Error(f"the kernel takes a signal, so give it a .npy file in place of {path}")
    picture = images.read_stack(path, input.port) if rank == 3 else images.read(path)
    x, source = images.to_tensor(picture, path, input.port)
    return x, replace(input, source=source)


def _output(sized: Graph, port: Port, path: Path, form: images.Format | None) -> _Output:
    if form is None:
        return _Output(path, port, None, None)
    if port.tensor.flat:
        reason = f"{port.name} is a list of {port.tensor.channels} values, not an image"
        raise Error(f"can't write {path}: {reason}; write a .npy")
    form = images.fitting_format(sized, port, path, form)
    return _Output(path, port, form, images.followed_input(sized, port))


def _note_unused_transparency(
    paths: Sequence[Path], inputs: Sequence[images.Followed], outputs: Sequence[_Output]
) -> None:
    followed = {output.follows for output in outputs if output.form}
    for index, (path, input) in enumerate(zip(paths, inputs, strict=True)):
        if followed and index not in followed and input.source and input.source.needs_mask:
            note(f"the transparency of {path} is ignored, as no output follows that input")


def _results(
    kernel: Kernel,
    tensors: Sequence[Array],
    inputs: Sequence[images.Followed],
    outputs: Sequence[_Output],
    threads: int | None,
) -> list[Array]:
    """An image is made without the hidden colour of the input that it follows.

    Other outputs are made with it, so the kernel may run more than once.
    """
    hiding = {
        index: each.source
        for index, each in enumerate(inputs)
        if each.source and each.source.visible is not None
    }
    covered = [output.follows if output.follows in hiding else None for output in outputs]
    runs = {}
    for index in set(covered):
        given = list(tensors)
        if index is not None:
            if len(set(covered)) > 1:
                given[index] = given[index].copy()
            images.cover_hidden(given[index], inputs[index].port, hiding[index])
        ys = kernel(*given, threads=threads)
        runs[index] = ys if outputs[1:] else (ys,)
    return [runs[index][place] for place, index in enumerate(covered)]


def _write(outputs: Sequence[_Output], writers: Sequence[Callable[[Path], str]]) -> list[str]:
    written = []
    suffixes = {each.path: each.form.codec if each.form else ".npy" for each in outputs}
    with drafted(suffixes) as drafts:
        for output, write in zip(outputs, writers, strict=True):
            with blamed_on(output.path):
                written.append(write(drafts[output.path]))
    return written
