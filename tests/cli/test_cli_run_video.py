"""`run` on video."""

from fractions import Fraction

import av
import numpy as np
import pytest
from av.video.reformatter import Interpolation

from support import cli
from support.specs import INVERT, saved

RATE, LIMITED, FULL, BT709 = Fraction(30000, 1001), 1, 2, 1
EXACT = Interpolation.POINT | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
COLOURS = [(200, 40, 30), (20, 180, 90), (0, 0, 0), (255, 255, 255), (90, 90, 220)] * 3


@pytest.fixture
def spec(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return saved(tmp_path, INVERT)


def film(
    name,
    pixels="yuv420p",
    levels=LIMITED,
    size=(32, 48),
    sound=None,
    ticks=None,
    turn=0,
    title=None,
    chapter=None,
    sound_rate=48000,
    delay=0,
):
    """Frames of plain COLOURS, but for a grey corner at the top left."""
    with av.open(name, "w") as container:
        video = container.add_stream("libx264", RATE, {"crf": "1"})
        video.cctx.height, video.cctx.width = size
        video.cctx.pix_fmt, video.cctx.color_range, video.cctx.colorspace = pixels, levels, BT709
        if turn:
            video.set_display_rotation(turn)
        audio = sound and container.add_stream(sound, sound_rate, layout="mono")
        if title:
            container.metadata["title"] = audio.metadata["title"] = title
        if chapter:
            span = {"id": 1, "start": 0, "end": 9, "time_base": 1 / RATE}
            container.set_chapters([span | {"metadata": {"title": chapter}}])
        for index, colour in enumerate(COLOURS):
            rgb = np.full((*size, 3), colour, np.uint8)
            rgb[:8, :8] = 128
            frame = av.VideoFrame.from_ndarray(rgb).reformat(
                format=pixels, dst_colorspace="itu709", dst_color_range=levels
            )
            frame.pts, frame.time_base = ticks[index] if ticks else index + delay, 1 / RATE
            container.mux(video.encode(frame))
        if audio:
            tone = np.sin(np.arange(sound_rate // 2, dtype=np.float32) / 20)[None] / 2
            samples = av.AudioFrame.from_ndarray(tone, "fltp", "mono")
            samples.rate, samples.pts = sound_rate, round(delay / RATE * sound_rate)
            container.mux(audio.encode(samples) + audio.encode(None))
        container.mux(video.encode(None))
    return name


def frames(name):
    with av.open(name) as container:
        return list(container.decode(video=0))


def rgb(frame):
    options = {"src_color_range": frame.color_range, "dst_color_range": FULL}
    return frame.to_ndarray(format="rgb24", interpolation=EXACT, **options).astype(int)


def sound(name):
    with av.open(name) as container:
        return np.hstack([frame.to_ndarray()[0] for frame in container.decode(audio=0)])


@pytest.mark.parametrize(
    ("pixels", "levels", "output"),
    [
        ("yuv420p", LIMITED, "out.mp4"),
        ("yuv420p", FULL, "out.mkv"),
        ("yuv444p10le", LIMITED, "out.mov"),
        ("yuv420p", FULL, "out.webm"),
        ("yuv420p", LIMITED, "out.avi"),
        ("yuv420p10le", FULL, "out.mp4"),
        ("yuv420p", LIMITED, "out.ts"),
    ],
)
def test_colours_their_tags_and_the_rate_are_kept(spec, pixels, levels, output):
    done = cli(
        "run", spec, film("in.mp4", pixels, levels), "-o", output, "--threads", 3, "--crf", 4
    )
    assert done.out.startswith(f"wrote {output}: 15 frames of 32x48") and not done.err
    for frame, colour in zip(frames(output), COLOURS, strict=True):
        assert frame.format.name.replace("yuvj", "yuv") == pixels
        assert (frame.color_range, frame.colorspace) == (levels, BT709)
        np.testing.assert_allclose(rgb(frame)[20, 30], 255 - np.array(colour), atol=3)
    with av.open(output) as container:
        assert container.streams.video[0].guessed_rate == RATE


def test_uneven_times_and_the_sound_are_kept_as_they_are(spec):
    film("in.mp4", sound="aac", ticks=[index + index // 4 * 2 for index in range(15)])
    assert cli("run", spec, "in.mp4", "-o", "out.mp4").out.endswith(", with sound\n")
    assert [f.time for f in frames("out.mp4")] == [f.time for f in frames("in.mp4")]
    np.testing.assert_array_equal(sound("out.mp4"), sound("in.mp4"))


def test_tags_that_are_not_utf8_are_carried_over(spec, tmp_path):
    content = (tmp_path / film("in.mkv", sound="aac", title="caf?-title")).read_bytes()
    assert content.count(b"caf?-title") == 2
    (tmp_path / "in.mkv").write_bytes(content.replace(b"caf?-title", b"caf\xe9-title"))
    assert not cli("run", spec, "in.mkv", "-o", "out.mkv").err
    assert len(frames("out.mkv")) == len(COLOURS)
    assert (tmp_path / "out.mkv").read_bytes().count(b"caf\xe9-title") == 2


@pytest.mark.parametrize(
    ("codec", "output"),
    [
        ("aac", "out.webm"),
        ("pcm_s16le", "out.ts"),
        ("pcm_s16le", "out.flv"),
        ("libopus", "out.mov"),
        ("pcm_s16le", "out.mp4"),
    ],
)
def test_sound_that_the_format_cannot_hold_is_converted(spec, codec, output):
    assert "encoded as" in cli("run", spec, film("in.mkv", sound=codec), "-o", output).err
    assert abs(len(sound(output)) - 24000) < 2048
    assert sound(output).std() == pytest.approx(0.5 / 2**0.5, rel=0.1)


@pytest.mark.parametrize(
    ("codec", "rate", "output"),
    [
        ("pcm_u8", 11024, "out.mp4"),  # a rate of old cameras, which AAC lacks
        ("pcm_mulaw", 8000, "out.mkv"),
        ("libmp3lame", 8000, "out.mp4"),  # too low for that format
        ("libmp3lame", 44100, "out.m4v"),  # whose first times overlap
    ],
)
def test_the_sound_of_an_old_avi_is_converted(spec, codec, rate, output):
    source = film("in.avi", sound=codec, sound_rate=rate)
    assert "encoded as aac" in cli("run", spec, source, "-o", output).err
    with av.open(output) as container:
        seconds = len(sound(output)) / container.streams.audio[0].cctx.rate
    assert seconds == pytest.approx(0.5, abs=3000 / rate)  # codecs pad with whole blocks
    assert abs(sound(output)).max() == pytest.approx(0.5, abs=0.1)


def test_matroskas_rounded_times_give_an_even_rate_again(spec):
    cli("run", spec, film("in.mkv"), "-o", "out.mp4")
    assert [f.pts * f.time_base for f in frames("out.mp4")] == [n / RATE for n in range(15)]
    with av.open("out.mp4") as container:
        assert container.streams.video[0].average_rate == RATE


def test_a_broadcasts_clock_leaves_no_gap_and_the_sound_in_step(spec):
    def starts(name):
        with av.open(name) as container:
            return frames(name)[0].time, next(container.decode(audio=0)).time

    cli("run", spec, film("in.ts", sound="aac", delay=30_000), "-o", "out.mkv")
    (old_video, old_sound), (video, audio) = starts("in.ts"), starts("out.mkv")
    assert old_video > 1000 and video < 0.1
    assert video - audio == pytest.approx(old_video - old_sound, abs=0.002)


def test_frames_that_change_in_size_get_a_note(spec, tmp_path):
    parts = film("a.h264"), film("b.h264", size=(16, 16))
    (tmp_path / "in.h264").write_bytes(b"".join((tmp_path / p).read_bytes() for p in parts))
    assert "all are scaled to 32x48" in cli("run", spec, "in.h264", "-o", "out.mp4").err
    assert [frame.height for frame in frames("out.mp4")] == [32] * 30


def test_lost_depth_gets_a_note(spec):
    source = film("in.mp4", "yuv420p10le")
    assert "only 8 bits" in cli("run", spec, source, "-o", "out.avi", "--codec", "mpeg4").err


@pytest.mark.parametrize("siting", [1, 2])  # on the left pixel, or between the two
def test_colours_stay_in_their_place(spec, siting):
    planes = np.full((48, 32), 128, np.uint8)
    planes[32:] = np.tile(np.arange(16) * 6 + 83, 2)
    with av.open("in.mkv", "w") as container:
        video = container.add_stream("ffv1", RATE, width=32, height=32, pix_fmt="yuv420p")
        video.cctx.chroma_sample_location = siting
        container.mux(video.encode(av.VideoFrame.from_ndarray(planes, "yuv420p")) + video.encode())
    cli("run", spec, "in.mkv", "-o", "out.mkv", "--codec", "ffv1")
    (result,) = frames("out.mkv")
    assert result.chroma_location == siting
    inverted = 256 - planes[36, 3:13].astype(int)
    assert abs((result.to_ndarray()[36, 3:13] - inverted).mean()) < 0.5  # a shift would give 1.5


def test_chapters_are_kept(spec):
    cli("run", spec, film("in.mkv", chapter="One"), "-o", "out.mkv")
    with av.open("out.mkv") as container:
        assert [each["metadata"]["title"] for each in container.chapters()] == ["One"]


def test_a_matroska_file_that_is_cut_short_gets_a_note(spec, tmp_path):
    content = (tmp_path / film("in.mkv", ticks=range(0, 150, 10))).read_bytes()
    assert not cli("run", spec, "in.mkv", "-o", "out.mp4").err
    with av.open("in.mkv") as container:
        middle = [packet.pos for packet in container.demux() if packet.size][7]
    (tmp_path / "in.mkv").write_bytes(content[:middle])
    assert "of the 4.7 seconds that it states" in cli("run", spec, "in.mkv", "-o", "out.mp4").err


@pytest.mark.parametrize("turn", [90, 180, -90])
def test_a_turned_video_comes_out_upright(spec, turn):
    cli("run", spec, film("in.mp4", turn=turn), "-o", "out.mkv", "--codec", "ffv1")
    source, result = frames("in.mp4")[2], frames("out.mkv")[2]
    assert result.rotation == 0
    np.testing.assert_allclose(rgb(result), 255 - np.rot90(rgb(source), turn // 90), atol=3)


def test_a_grey_float_kernel_that_gives_an_odd_size(spec, tmp_path):
    ops = [{"op": "slice", "height": [1, None]}]
    spec = saved(tmp_path, INVERT, input={"shape": ["H", "W"], "range": [0, 1]}, ops=ops)
    done = cli("run", spec, film("in.mp4"), "-o", "out.mp4", "--crf", 1)
    assert done.err.count("note") == done.err.count("the size is odd") == 1
    for frame, colour in zip(frames("out.mp4"), COLOURS, strict=True):
        assert (frame.height, frame.format.name) == (31, "yuv444p")
        np.testing.assert_allclose(
            rgb(frame)[20, 30], np.dot(colour, [0.299, 0.587, 0.114]), atol=3
        )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("absent.mp4 -o out.mp4", "can't read absent.mp4: No such file"),
        ("text.mp4 -o out.mp4", "can't read text.mp4"),
        ("damaged.mp4 -o out.mp4", "can't read damaged.mp4"),
        ("in.mp4 -o out.png", "end out.png in .mp4"),
        ("in.mp4 -o in.mp4", "would replace in.mp4"),
        ("in.mp4 -o out.mp4 --codec nonesuch", "no encoder nonesuch"),
        ("in.mp4 -o out.mp4 --codec aac", "not video"),
        ("in.mp4 -o out.webm --codec libx264", "another --codec"),
        ("in.mp4 -o out.mkv --codec ffv1 --crf 3", "--crf is for"),
        ("in.mp4 -o out.mp4 --shape H=8", "fit --shape"),
    ],
)
def test_a_failure_leaves_all_files_as_they_were(spec, tmp_path, words, message):
    content = bytearray((tmp_path / film("in.mp4")).read_bytes())
    with av.open("in.mp4") as container:
        late = [packet.pos for packet in container.demux() if packet.size][-3]
    content[late : late + 8] = b"\x7f" * 8
    (tmp_path / "damaged.mp4").write_bytes(content)
    for name in ("text.mp4", "out.mp4"):
        (tmp_path / name).write_text("mine")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert message in cli("run", spec, *words.split(), status=2).err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
