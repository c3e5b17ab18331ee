"""Carries the streams beside a video, such as its sound and subtitles, into the output."""

import io
from fractions import Fraction
from pathlib import Path
from typing import Any

import av

from ..console import note
from .reading import Reader

# The starts of the names of the sound codecs that a format holds. FFmpeg lets these formats take
# others too, and then fails, ends the process, or writes a stream that little or nothing can play.
_USUAL_SOUNDS = ("aac", "ac3", "dts", "eac3", "mp2", "mp3")
_SOUNDS = {
    "flv": ("aac", "mp3"),
    "mov": (*_USUAL_SOUNDS, "alac", "pcm_"),
    "mp4": (*_USUAL_SOUNDS, "alac", "flac", "opus"),
    "mpegts": (*_USUAL_SOUNDS, "opus"),
}


class Tracks:
    """Each is copied, if the format holds it. Sound is otherwise encoded anew."""

    def __init__(self, container: Any, path: Path, source: Reader) -> None:
        self._container = container
        self._copied: dict[int, Any] = {}  # by the index of the source's stream
        self._encoders: dict[int, _Encoder] = {}
        for track in source.others:
            if _holds(container.format.name, track):
                stream = self._copied[track.index] = container.add_stream_from_template(track)
            elif track.type == "audio" and track.cctx:
                encoder = self._encoders[track.index] = _Encoder(container, track)
                stream, codec = encoder.stream, encoder.stream.cctx.codec.canonical_name
                note(f"{path} can't hold the sound as it is, so that is encoded as {codec}")
            else:
                note(f"a {track.type} stream of {source.path} is left out")
                continue
            stream.metadata.update(track.metadata)
            stream.disposition = track.disposition

    def write(self, packet: Any) -> None:
        if encoder := self._encoders.get(packet.stream_index):
            for sound in packet.decode():
                self._container.mux(encoder.encode(sound))
        elif packet.size and (stream := self._copied.get(packet.stream_index)):
            packet.stream = stream
            self._container.mux(packet)

    def finish(self) -> None:
        for encoder in self._encoders.values():
            self._container.mux(encoder.stream.encode(None))


class _Encoder:
    def __init__(self, container: Any, source: Any) -> None:
        codec = av.Codec("libopus" if container.format.name == "webm" else "aac", "w")
        rates = codec.audio_rates or [source.cctx.rate]
        rate = min((each for each in rates if each >= source.cctx.rate), default=max(rates))
        self.stream = container.add_stream(codec.name, rate, layout=f"{source.cctx.channels}c")
        self._end: int | None = None  # of the sound so far, in samples

    def encode(self, sound: Any) -> Any:
        """Stated times may be rounded or overlap, and an encoder takes none that go back."""
        stated = None if sound.pts is None else round(sound.pts * sound.time_base * sound.rate)
        start = max((time for time in (stated, self._end) if time is not None), default=0)
        sound.time_base = Fraction(1, sound.rate)
        sound.pts, self._end = start, start + sound.samples
        return self.stream.encode(sound)


def _holds(form: str, track: Any) -> bool:
    codec = track.cctx.codec.canonical_name if track.cctx else ""
    if track.type == "audio":
        is_known = codec.startswith(_SOUNDS.get(form, ""))
    elif form == "mpegts":  # it would take any stream, as nameless data
        is_known = codec in ("dvb_subtitle", "dvb_teletext")
    else:
        is_known = track.type in ("subtitle", "attachment")
    return is_known and _takes(form, track)


def _takes(form: str, track: Any) -> bool:
    """A format checks a sound's rate, among other things, only when its header is written."""
    try:
        with av.open(io.BytesIO(), "w", format=form) as trial:
            trial.add_stream_from_template(track)
            if track.type == "audio":
                trial.start_encoding()
    except (ValueError, av.FFmpegError):
        return False
    return True
