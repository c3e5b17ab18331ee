"""A video file as frames, with the packets of its other streams between them."""

from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import av
from av.codec.context import ThreadType
from av.stream import Disposition

from ...errors import Error
from ...files import utf8_name
from ..console import note
from .frames import is_turned

_USUAL_RATE = Fraction(25)  # FFmpeg's, for a file that states none
_SLACK_SECONDS = 0.5  # between a file's stated duration and the end of its last packet


class Piece(NamedTuple):
    packets: list[Any]  # of the other streams, since the frame before
    frame: av.VideoFrame | None  # None at the end


class Reader:
    def __init__(self, file: Path, path: Path) -> None:
        """`file` has the content of `path`."""
        self.path = path
        # An absolute name is never taken for a URL, and a playlist may lead to files alone.
        with self._reporting(), utf8_name(file.absolute()) as name:
            options = {"protocol_whitelist": "file"}
            self.container = av.open(name, container_options=options)
        videos = [
            s for s in self.container.streams.video if not s.disposition & Disposition.attached_pic
        ]
        if not videos:
            self.close()
            raise Error(f"{path} holds no video")
        self.video = videos[0]
        self.others = [stream for stream in self.container.streams if stream is not self.video]
        self.rate = self.video.guessed_rate or self.video.average_rate or _USUAL_RATE
        aspect = self.video.sample_aspect_ratio
        # As shown, once there is a frame.
        self.pixel_aspect = Fraction(aspect.numerator, aspect.denominator) if aspect else None

    @property
    def likely_frames(self) -> int | None:
        seconds = Fraction(self.container.duration or 0, av.time_base)
        return self.video.frames or round(seconds * self.rate) or None

    def pieces(self, threads: int) -> Iterator[Piece]:
        packets, read, last, end = [], 0, None, 0.0
        with self._reporting():
            if (decoder := self.video.cctx) is None:
                raise Error(f"can't read {self.path}: FFmpeg has no decoder for its video")
            decoder.thread_type, decoder.thread_count = ThreadType.AUTO, threads
            time_base = self.video.time_base or 1 / self.rate
            period = max(round(1 / self.rate / time_base), 1)
            for packet in self.container.demux():
                if packet.pts is not None and packet.time_base:
                    end = max(end, float((packet.pts + (packet.duration or 0)) * packet.time_base))
                if packet.stream is not self.video:
                    packets.append(packet)
                    continue
                if packet.is_corrupt:
                    raise Error(f"can't read {self.path}: it is damaged, or cut short")
                read += bool(packet.size)
                for frame in self.video.decode(packet):
                    if last is None and self.pixel_aspect and is_turned(frame):
                        self.pixel_aspect = 1 / self.pixel_aspect
                    if frame.interlaced_frame:
                        note(f"{self.path} is interlaced, and the kernel mixes its two fields")
                    # A bare stream has no times, and an encoder takes no two that are equal.
                    if frame.pts is None:
                        frame.pts = 0 if last is None else last + period
                    last = frame.pts if last is None else max(frame.pts, last + 1)
                    frame.pts, frame.time_base = last, time_base
                    yield Piece(packets, frame)
                    packets = []
        if last is None:
            raise Error(f"{self.path} holds no frames")
        self._note_lost_end(read, end)
        yield Piece(packets, None)

    def close(self) -> None:
        self.container.close()

    def _note_lost_end(self, frames: int, seconds: float) -> None:
        """Matroska states no count of frames, and the other formats may guess their duration."""
        stated = (self.container.duration or 0) / av.time_base
        if frames < self.video.frames:
            note(f"{self.path} has only {frames} of the {self.video.frames} frames that it states")
        elif "matroska" in self.container.format.name and seconds < stated - _SLACK_SECONDS:
            note(f"{self.path} has only {seconds:.1f} of the {stated:.1f} seconds that it states")

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except av.FFmpegError as error:
            raise Error(f"can't read {self.path}: {error.strerror}") from None
