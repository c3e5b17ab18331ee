"""Between a video's frames and pictures, with the colours that the frames' own tags give."""

import threading
from collections.abc import Collection

import av
import numpy as np
from av.sidedata.sidedata import Type as SideData
from av.video.reformatter import ColorRange, Interpolation, VideoReformatter

from ..console import note
from ..images import Format, Picture, Raster

FRAMES = Format("video", channels=(3,), dtypes=("uint8", "uint16"), longest_side=16_384)
# Without these, a round trip through RGB darkens the picture and makes its colours blocky.
# With them, FFmpeg 8's bilinear filter overflows on the way from 4:2:0 to 16-bit RGB.
_ACCURATE = (
    Interpolation.BICUBIC
    | Interpolation.ACCURATE_RND
    | Interpolation.FULL_CHR_H_INT
    | Interpolation.FULL_CHR_H_INP
)
_RGB, _BT601 = 0, 6  # FFmpeg's AVColorSpace
_LEFT = 1  # its AVChromaLocation that players assume


class _Reformatters(threading.local):
    """Each keeps the tables of its last conversion."""

    def __init__(self) -> None:
        self.reading, self.writing = VideoReformatter(), VideoReformatter()


_reformatters = _Reformatters()


def as_picture(frame: av.VideoFrame, is_grey: bool) -> Picture:
    """Upright, and in 16 bits if the frame has more than 8."""
    if any(component.is_alpha for component in frame.format.components):
        note("a video's transparency is left out")
    # FFmpeg's accurate way to interleaved RGB takes three times as long as that to planes.
    forms = ("gray", "gray16le") if is_grey else ("gbrp", "gbrp16le")
    converted = _reformatters.reading.reformat(
        frame,
        format=forms[_bits(frame.format) > 8],
        interpolation=_ACCURATE,
        src_color_range=frame.color_range,
        dst_color_range=ColorRange.JPEG,
        threads=1,
    )
    (across, down), pixels = _display_axes(frame), np.atleast_3d(converted.to_ndarray())
    pixels = pixels.swapaxes(0, 1) if is_turned(frame) else pixels
    return Picture(pixels[:: 1 if down >= 0 else -1, :: 1 if across >= 0 else -1], None, None)


def as_frame(raster: Raster, source: av.VideoFrame, formats: Collection[str]) -> av.VideoFrame:
    """With the time and the colour tags of `source`, in the one of `formats` nearest to its own."""
    rgb = av.VideoFrame(
        raster.width, raster.height, "rgb24" if raster.dtype == np.uint8 else "rgb48le"
    )
    pixels = rgb.to_ndarray()  # its own memory
    for top, band in raster.bands:
        pixels[top : top + len(band)] = band
    form = _nearest_format(source.format, raster, formats)
    space, levels, siting = source.colorspace, source.color_range, source.chroma_location
    if form.is_rgb:
        space, levels = _RGB, ColorRange.JPEG
    elif source.format.is_rgb or source.format.has_palette:
        space, levels, siting = _BT601, ColorRange.MPEG, _LEFT
    if source.format.name.startswith("yuvj") or form.name.startswith("yuvj"):
        levels = ColorRange.JPEG
    rgb.colorspace, rgb.chroma_location = space, siting  # or colours move by half a pixel
    rgb.color_trc, rgb.color_primaries = source.color_trc, source.color_primaries
    frame = _reformatters.writing.reformat(
        rgb,
        format=form.name,
        interpolation=_ACCURATE,
        src_color_range=ColorRange.JPEG,
        dst_color_range=levels,
        threads=1,
    )
    frame.colorspace, frame.color_range = space, levels
    frame.pts, frame.time_base, frame.duration = source.pts, source.time_base, source.duration
    return frame


def is_turned(frame: av.VideoFrame) -> bool:
    """Whether a player shows its rows as columns."""
    a, b, _, _ = _display_matrix(frame)
    return abs(b) > abs(a)


def _display_axes(frame: av.VideoFrame) -> tuple[int, int]:
    """Each is negative if a player reverses that axis of what it shows."""
    a, b, c, d = _display_matrix(frame)
    return (c, b) if is_turned(frame) else (a, d)


def _display_matrix(frame: av.VideoFrame) -> list[int]:
    """A player shows pixel (x, y) at (a x + c y, b x + d y)."""
    if (data := frame.side_data.get(SideData.DISPLAYMATRIX)) is None:
        return [1, 0, 0, 1]
    return list(np.frombuffer(bytes(data), np.int32)[[0, 1, 3, 4]].tolist())


def _bits(form: av.VideoFormat) -> int:
    return max(component.bits for component in form.components)


def _nearest_format(
    own: av.VideoFormat, raster: Raster, formats: Collection[str]
) -> av.VideoFormat:
    """An odd size rules out halved colour planes, unless the encoder has no others."""
    depths = ("10le", "") if _bits(own) > 8 else ("",)
    usual = [f"yuv{planes}p{depth}" for depth in depths for planes in ("420", "444")]
    # Grey would lose a kernel's colours, and a palette is the old picture's.
    is_kept = len(own.components) > 2 and not own.has_palette
    wanted = [own.name.replace("yuvj", "yuv")] * is_kept + usual + list(formats)
    taken = [av.VideoFormat(name) for name in wanted if name in formats]

    def divides(form: av.VideoFormat) -> bool:
        across, down = (256 // side for side in (form.chroma_width(256), form.chroma_height(256)))
        return not (raster.width % across or raster.height % down)

    form = next(filter(divides, taken), taken[0])
    if _bits(form) <= 8 < _bits(own):
        note("the encoder takes only 8 bits a channel; --codec libx265 or ffv1 would keep more")
    if form is not taken[0]:
        note(f"the size is odd, so the video is in {form.name}, which fewer players take")
    return form
