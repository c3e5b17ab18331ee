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
from .times import Clock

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
        self.rate = _ratio(self.video.guessed_rate or self.video.average_rate) or _USUAL_RATE
        self.clock = Clock(_ratio(self.video.time_base) or 1 / self.rate, self.rate)
        # As shown, once there is a frame.
        self.pixel_aspect = _ratio(self.video.sample_aspect_ratio)

    @property
    def likely_frames(self) -> int | None:
        seconds = Fraction(self.container.duration or 0, av.time_base)
        return self.video.frames or round(seconds * self.rate) or None

    def pieces(self, threads: int) -> Iterator[Piece]:
        packets, read, decoded, end = [], 0, 0, 0.0
        with self._reporting():
            if (decoder := self.video.cctx) is None:
                raise Error(f"can't read {self.path}: FFmpeg has no decoder for its video")
            decoder.thread_type, decoder.thread_count = ThreadType.AUTO, threads
            for packet in self._packets():
                if packet.pts is not None and packet.time_base:
                    end = max(end, float((packet.pts + (packet.duration or 0)) * packet.time_base))
                if packet.stream is not self.video:
                    packets.append(packet)
                    continue
                if packet.is_corrupt:
                    raise Error(f"can't read {self.path}: it is damaged, or cut short")
                read += bool(packet.size)
                for frame in self.video.decode(packet):
                    if not decoded and self.pixel_aspect and is_turned(frame):
                        self.pixel_aspect = 1 / self.pixel_aspect
                    if frame.interlaced_frame:
                        note(f"{self.path} is interlaced, and the kernel mixes its two fields")
                    time, duration = self.clock.next_time(frame.pts), frame.duration or 0
                    frame.time_base = self.clock.time_base
                    frame.pts, frame.duration = time, self.clock.duration(duration)
                    yield Piece(packets, frame)
                    packets, decoded = [], decoded + 1
        if not decoded:
            raise Error(f"{self.path} holds no frames")
        self._note_lost_end(read, end)
        yield Piece(packets, None)

    def close(self) -> None:
        self.container.close()

    def _packets(self) -> Iterator[Any]:
        """A broadcast's clock may start at any hour, which another format would show as a gap."""
        is_broadcast = self.container.format.flags & av.format.Flags.ts_discont.value
        start = Fraction(self.container.start_time or 0, av.time_base) if is_broadcast else 0
        for packet in self.container.demux():
            if start and packet.time_base:
                ticks = round(start / packet.time_base)
                packet.pts = None if packet.pts is None else packet.pts - ticks
                packet.dts = None if packet.dts is None else packet.dts - ticks
            yield packet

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


def _ratio(stated: Any) -> Fraction | None:
    return Fraction(stated.numerator, stated.denominator) if stated else None
