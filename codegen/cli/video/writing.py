"""Encodes frames into a file, beside the other tracks of their source."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import av

from ...errors import Error
from ...files import utf8_name
from ..console import note, shape_text
from .reading import Piece, Reader
from .tracks import Tracks

# Nearly all that the eye can tell, at a speed that keeps up with a kernel.
_SETTINGS = {
    "libx264": {"crf": "18", "preset": "veryfast"},
    "libx265": {"crf": "20", "preset": "veryfast", "x265-params": "log-level=error"},
    "libvpx-vp9": {"crf": "24", "b": "0", "cpu-used": "4", "row-mt": "1"},
    "libsvtav1": {"crf": "24"},
}
_WITHOUT_CRF = {"qmin": "2", "qmax": "2"}  # in place of FFmpeg's 200 kbit/s


@dataclass(frozen=True)
class Encoding:
    codec: str | None
    crf: int | None


class Writer:
    def __init__(
        self, draft: Path, path: Path, source: Reader, encoding: Encoding, threads: int
    ) -> None:
        self._path, self._source, self._frames = path, source, 0
        with self._reporting(), utf8_name(draft.absolute()) as name:
            self._container = av.open(name, "w")
            self._container.metadata.update(source.container.metadata)
            self._container.set_chapters(source.container.chapters())
            self._video = self._video_stream(encoding, threads)
            self._tracks = Tracks(self._container, path, source)
        forms = self._video.cctx.codec.video_formats or ()
        self.pixel_formats = [form.name for form in forms] or ["yuv420p"]

    def write(self, piece: Piece) -> None:
        with self._reporting():
            if piece.frame is not None:
                if not self._frames:
                    self._describe(piece.frame)
                size = self._video.cctx.height, self._video.cctx.width
                if (piece.frame.height, piece.frame.width) != size:
                    note(f"the frames change in size, so all are scaled to {shape_text(size)}")
                self._container.mux(self._video.encode(piece.frame))
                self._frames += 1
            for packet in piece.packets:
                self._tracks.write(packet)

    def finish(self) -> str:
        """Returns what the file holds, in words."""
        video = self._video.cctx
        size, sound = shape_text((video.height, video.width)), self._container.streams.audio
        text = f"{self._frames} frame{'s' * (self._frames > 1)} of {size}, {video.codec.name}"
        with self._reporting():
            self._container.mux(self._video.encode(None))
            self._tracks.finish()
            self._container.close()
        return text + ", with sound" * bool(sound)

    def close(self) -> None:
        """After a failure, which is the one to report."""
        with suppress(av.FFmpegError):
            self._container.close()

    def _video_stream(self, encoding: Encoding, threads: int) -> Any:
        container, source = self._container, self._source
        usual = ("libvpx-vp9",) if container.format.name == "webm" else _SETTINGS
        present = (name for name in usual if name in av.codecs_available)
        name = encoding.codec or next(present, container.default_video_codec)
        try:
            codec = av.Codec(name, "w")
        except ValueError:
            raise Error(
                f"FFmpeg has no encoder {name}; try {', '.join(_SETTINGS)} or ffv1"
            ) from None
        if codec.type != "video":
            raise Error(f"{name} encodes {codec.type}, not video")
        options = dict(_SETTINGS.get(codec.name, _WITHOUT_CRF))
        if encoding.crf is not None:
            if "crf" not in options:
                raise Error(f"--crf is for {', '.join(_SETTINGS)}, and not for {name}")
            options["crf"] = str(encoding.crf)
        stream: Any = container.add_stream(codec.name, source.rate, options)
        # AVI has no times of its own: each tick is a frame.
        is_timed = container.format.name != "avi"
        stream.cctx.time_base = source.clock.time_base if is_timed else 1 / source.rate
        stream.cctx.thread_type, stream.cctx.thread_count = "AUTO", threads
        return stream

    def _describe(self, frame: av.VideoFrame) -> None:
        context = self._video.cctx
        context.pix_fmt, context.chroma_sample_location = frame.format.name, frame.chroma_location
        for tag in ("width", "height", "colorspace", "color_range", "color_trc", "color_primaries"):
            setattr(context, tag, getattr(frame, tag))
        if aspect := self._source.pixel_aspect:
            context.sample_aspect_ratio = aspect

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except (av.FFmpegError, ValueError) as error:
            reason = getattr(error, "strerror", None) or error
            remedy = "" if isinstance(error, OSError) else "; try a .mkv, or another --codec"
            raise Error(f"can't write {self._path}: {reason}{remedy}") from None
