"""`run` on a video, through PyAV. Needs the `video` extra.

One thread decodes, workers take frames through the kernel, and one more encodes them in order.
"""

from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from ...errors import Error
from ...files import drafted, rereadable
from ..applying import Applier
from ..console import progress, report
from ..overlap import ahead, in_order, team_for
from ..stopping import stoppable
from .frames import FRAMES, as_frame, as_picture
from .reading import Piece, Reader
from .writing import Encoding, Writer

__all__ = ["Encoding", "apply_to_video"]


def apply_to_video(
    applier: Applier, source: Path, path: Path, encoding: Encoding, threads: int | None
) -> None:
    if source.exists() and path.exists() and source.samefile(path):
        raise Error(f"the result would replace {source}; choose another -o")
    with rereadable(source) as file, closing(Reader(file, source)) as reader:
        work = partial(_transcode, applier, reader, path, encoding, applier.cpus(threads))
        content = stoppable(progress(applier.graph.name, reader.likely_frames), work)
    report(f"wrote {path}: {content}")


def _transcode(
    applier: Applier,
    reader: Reader,
    path: Path,
    encoding: Encoding,
    cpus: int,
    advance: Callable[[], None],
) -> str:
    """Returns what the file holds, in words."""
    team = team_for(cpus, reader.likely_frames)
    is_grey = applier.graph.inputs[0].tensor.channels < 3

    def process(piece: Piece) -> Piece:
        if piece.frame is None:
            return piece
        picture = as_picture(piece.frame, is_grey)
        raster = applier.frame(picture, (reader.path, path), FRAMES, team.threads)
        return piece._replace(frame=as_frame(raster, piece.frame, writer.pixel_formats))

    with ExitStack() as stack:  # the threads end before the files are closed
        draft = stack.enter_context(drafted({path: path.suffix}))[path]
        writer = stack.enter_context(closing(Writer(draft, path, reader, encoding, cpus)))
        pieces = stack.enter_context(closing(ahead(reader.pieces(cpus))))
        for piece in stack.enter_context(closing(in_order(process, pieces, team.workers))):
            writer.write(piece)
            if piece.frame is not None:
                advance()
        return writer.finish()
