"""`convgen run` on a folder or a video, against its three steps, each done alone on one thread."""

import io
import shutil
import time
from collections.abc import Iterator
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from PIL import Image

import convgen
from convgen.cli import main

from ..results import Figure

_SPECS = Path(__file__).parents[2] / "specs"
_ROUNDS = 2
_X264 = {"crf": "18", "preset": "veryfast"}


@dataclass(frozen=True)
class Run:
    spec: str
    is_video: bool  # or else JPEG files
    size: tuple[int, int]
    count: int

    @property
    def name(self) -> str:
        kind = "video" if self.is_video else "folder"
        return f"run {self.spec} on a {kind} of {self.count} x {self.size[0]}p"


RUNS = (
    Run("espcn", False, (540, 960), 40),
    Run("gaussian", False, (1080, 1920), 150),
    Run("espcn", True, (540, 960), 60),
    Run("gaussian", True, (1080, 1920), 120),
)


def measure(run: Run, target: str) -> Figure:
    """The command runs in this process, so Python's start and the imports are left out."""
    spec = _SPECS / f"{run.spec}.yaml"
    kernel = convgen.compile(spec, target)
    read, write = (_read_video, _write_video) if run.is_video else (_read_folder, _write_folder)
    with TemporaryDirectory() as folder:
        source, output = (Path(folder, name + ".mp4" * run.is_video) for name in ("in", "out"))
        write(_panning(run), source)
        wholes, steps = [], []
        for _ in range(_ROUNDS):
            wholes.append(_command_seconds(spec, source, "-o", output, "--target", target))
            output.unlink() if run.is_video else shutil.rmtree(output)
            # Each clock includes the steps before its own.
            clocks, start = [0.0, 0.0], time.perf_counter()
            frames = _timed(read(source), clocks, 0)
            results = _timed((kernel(frame, threads=1) for frame in frames), clocks, 1)
            write(results, output.with_stem("apart"))
            steps.append(np.diff([0, *clocks, time.perf_counter() - start]))
    decoding, computing, encoding = apart = np.min(steps, axis=0)
    ideal = max(apart.max(), apart.sum() / kernel.threads)
    detail = (
        f"{min(wholes):.2f} s on {kernel.threads} CPUs; decoding {decoding:.2f} s, "
        f"the kernel {computing:.2f} s, encoding {encoding:.2f} s"
    )
    return Figure(run.name, min(wholes) / ideal, "x", 1.15, detail=detail)


def _command_seconds(*words: object) -> float:
    start = time.perf_counter()
    with redirect_stdout(io.StringIO()), suppress(SystemExit):
        main(["run", *map(str, words)])
    return time.perf_counter() - start


def _timed(frames: Iterator[Any], clocks: list[float], step: int) -> Iterator[Any]:
    start = time.perf_counter()
    for frame in frames:
        clocks[step] += time.perf_counter() - start
        yield frame
        start = time.perf_counter()


def _panning(run: Run) -> Iterator[Any]:
    """Across the sample photo, with a camera's noise."""
    height, width = run.size
    with Image.open(_SPECS / "photo.jpg") as photo:
        scene = np.asarray(photo.resize((width + run.count, height + run.count)))
    scene = np.random.default_rng(0).normal(scene, 3).clip(0, 255).astype(np.uint8)
    return (scene[step : step + height, step : step + width].copy() for step in range(run.count))


def _read_folder(folder: Path) -> Iterator[Any]:
    for path in sorted(folder.iterdir()):
        with Image.open(path) as image:
            yield np.asarray(image)


def _write_folder(frames: Iterator[Any], folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for number, frame in enumerate(frames):
        Image.fromarray(frame).save(folder / f"{number:04}.jpg", quality=95)


def _read_video(path: Path) -> Iterator[Any]:
    import av

    with av.open(path) as container:
        container.streams.video[0].cctx.thread_count = 1
        for frame in container.decode(video=0):
            yield frame.to_ndarray(format="rgb24", threads=1)


def _write_video(frames: Iterator[Any], path: Path) -> None:
    import av

    with av.open(path, "w") as container:
        stream: Any = container.add_stream("libx264", 30, _X264)
        stream.cctx.thread_count = 1
        for number, pixels in enumerate(frames):
            if not number:
                stream.height, stream.width, _ = pixels.shape
            frame = av.VideoFrame.from_numpy_buffer(pixels, "rgb24")
            container.mux(stream.encode(frame.reformat(format="yuv420p", threads=1)))
        container.mux(stream.encode())
