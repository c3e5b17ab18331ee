"""Encodes frames into a file, beside the sound and the subtitles of their source."""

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

# Nearly all that the eye can tell, at a speed that keeps up with a kernel.
_SETTINGS = {
    "libx264": {"crf": "18", "preset": "veryfast"},
    "libx265": {"crf": "20", "preset": "veryfast", "x265-params": "log-level=error"},
    "libvpx-vp9": {"crf": "24", "b": "0", "cpu-used": "4", "row-mt": "1"},
    "libsvtav1": {"crf": "24"},
}
_WITHOUT_CRF = {"qmin": "2", "qmax": "2"}  # in place of FFmpeg's 200 kbit/s
_OPUS_RATE = 48_000
# The starts of the names of the sound codecs that a format holds. FFmpeg lets these formats take
# others too, and then fails, ends the process, or writes a stream that nothing can play.
_SOUNDS = {
    "flv": ("aac", "mp3"),
    "mov": ("aac", "ac3", "alac", "dts", "eac3", "mp2", "mp3", "pcm_"),
    "mpegts": ("aac", "ac3", "dts", "eac3", "mp2", "mp3", "opus"),
}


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
            self._copied: dict[int, Any] = {}  # by the index of the source's stream
            self._converted: dict[int, Any] = {}
            for stream in source.others:
                self._carry(stream)
        forms = self._video.cctx.codec.video_formats or ()
        self.pixel_formats = [form.name for form in forms] or ["yuv420p"]

    def write(self, piece: Piece) -> None:
        with self._reporting():
            if piece.frame is not None:
                if not self._frames:
                    self._describe(piece.frame)
                self._container.mux(self._video.encode(piece.frame))
                self._frames += 1
            for packet in piece.packets:
                if stream := self._converted.get(packet.stream_index):
                    for sound in packet.decode():
                        self._container.mux(stream.encode(sound))
                elif packet.size and (stream := self._copied.get(packet.stream_index)):
                    packet.stream = stream
                    self._container.mux(packet)

    def finish(self) -> str:
        """Returns what the file holds, in words."""
        video = self._video.cctx
        size, sound = shape_text((video.height, video.width)), self._container.streams.audio
        text = f"{self._frames} frame{'s' * (self._frames > 1)} of {size}, {video.codec.name}"
        with self._reporting():
            for stream in (self._video, *self._converted.values()):
                self._container.mux(stream.encode(None))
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
        is_timed = container.format.name != "avi" and source.video.time_base
        stream.cctx.time_base = source.video.time_base if is_timed else 1 / source.rate
        stream.cctx.thread_type, stream.cctx.thread_count = "AUTO", threads
        return stream

    def _describe(self, frame: av.VideoFrame) -> None:
        context = self._video.cctx
        context.pix_fmt, context.chroma_sample_location = frame.format.name, frame.chroma_location
        for tag in ("width", "height", "colorspace", "color_range", "color_trc", "color_primaries"):
            setattr(context, tag, getattr(frame, tag))
        if aspect := self._source.pixel_aspect:
            context.sample_aspect_ratio = aspect

    def _carry(self, source: Any) -> None:
        """As it is, if the format holds it. Sound is otherwise encoded anew."""
        container, stream = self._container, None
        if self._may_hold(source):
            with suppress(ValueError):
                stream = self._copied[source.index] = container.add_stream_from_template(source)
        if stream is None and source.type == "audio" and source.cctx:
            codec = "aac" if container.format.name in _SOUNDS else container.default_audio_codec
            rate = _OPUS_RATE if "opus" in codec else source.cctx.rate
            stream = container.add_stream(codec, rate, layout=f"{source.cctx.channels}c")
            self._converted[source.index] = stream
            note(f"{self._path} can't hold the sound as it is, so that is encoded as {codec}")
        if stream is None:
            note(f"a {source.type} stream of {self._source.path} is left out")
        else:
            stream.metadata.update(source.metadata)
            stream.disposition = source.disposition

    def _may_hold(self, source: Any) -> bool:
        form, codec = self._container.format.name, source.cctx and source.cctx.codec.canonical_name
        if source.type == "audio" and form in _SOUNDS:
            return bool(codec and codec.startswith(_SOUNDS[form]))
        if form == "mpegts":  # it would take any stream, as nameless data
            return codec in ("dvb_subtitle", "dvb_teletext")
        return source.type in ("audio", "subtitle", "attachment")

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except (av.FFmpegError, ValueError) as error:
            reason = getattr(error, "strerror", None) or error
            remedy = "" if isinstance(error, OSError) else "; try a .mkv, or another --codec"
            raise Error(f"can't write {self._path}: {reason}{remedy}") from None
