"""Image files through `run`. Independent libraries write its inputs and read its outputs."""

import os
import resource
import struct
import threading
import tracemalloc
import zlib
from itertools import product
from pathlib import Path

import imagecodecs
import numpy as np
import png
import pytest
import tifffile
from PIL import Image

from convgen.cli.images.formats import FORMATS
from support import cli
from support.image_files import (
    PROFILE,
    SAMPLES,
    noise,
    plane,
    ramps,
    write_pillow,
    write_png,
    write_tiff,
)
from support.marks import quick_first
from support.specs import saved

pytestmark = pytest.mark.filterwarnings("ignore:IM image format is deprecated")

SAME = {"op": "upsample", "scale": 1}


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(source, output, *options, channels=3, dtype="float32", ops=(SAME,), status=0, **fields):
    given = {"shape": ["H", "W", channels], "layout": "HWC", "dtype": dtype, **fields}
    spec = saved(Path.cwd(), {"name": "image", "input": given, "ops": list(ops)})
    return cli("run", spec, source, "-o", output, "--target", "portable", *options, status=status)


def shown(path, mode=None):
    with Image.open(path) as image:
        return np.atleast_3d(np.asarray(image.convert(mode) if mode else image))


def assert_same_picture(actual, expected, tolerance=0):
    """Colour under no opacity is no part of a picture."""
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    errors = abs(actual.astype(float) - expected)
    if expected.shape[2] in (2, 4):
        errors[expected[..., -1] <= 0, :-1] = 0
    assert errors.max() <= tolerance


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.name)
def test_every_kind_of_file_comes_through_whole(sample):
    sample.write(Path(sample.name))
    expected = sample.pixels
    is_measured = expected.dtype not in (np.uint8, np.uint16)
    colours = 1 if expected.shape[2] < 3 else 3
    run(sample.name, "out.tif", channels=colours, dtype="float64")
    with tifffile.TiffFile("out.tif") as file:
        actual, profile = np.atleast_3d(file.asarray()), file.pages[0].iccprofile
    if is_measured:  # the result has the kernel's type, in which 1 is opaque
        full = 1 if expected.dtype.kind == "f" else np.iinfo(expected.dtype).max
        expected = expected.astype(float)
        expected[..., colours:] = (expected[..., colours:] / full).clip(0, 1)
    assert_same_picture(actual, expected, sample.tolerance)
    assert profile == sample.profile


ONE_OF_EACH = {(form.name, form.codec): suffix for suffix, form in FORMATS.items()}.values()


@pytest.mark.parametrize(
    ("suffix", "channels"), [*product(FORMATS, [3]), *product(ONE_OF_EACH, [1, 2, 4])]
)
def test_every_format_is_written(suffix, channels):
    form, picture = FORMATS[suffix], ramps(channels)
    if channels % 2 == 0:
        picture[..., -1] = 255
        picture[:, :8, -1] = 0
    write_png(Path("in.png"), picture)
    said = run("in.png", output := f"out{suffix}", channels=1 if channels < 3 else 3)
    expected = shown("in.png", "RGBA").copy()
    if channels % 2 == 0 and not form.holds_alpha:
        expected[:, :8] = 255
        assert "laid on white" in said.err
    if signature := {"PDF": b"%PDF", "EPS": b"%!PS"}.get(form.name):
        assert Path(output).read_bytes().startswith(signature)
    elif form.name == "PFM":
        *_, size, scale, data = Path(output).read_bytes().split(b"\n", 3)
        values = np.frombuffer(data, "<f4" if float(scale) < 0 else ">f4").reshape(18, 35, -1)
        assert size == b"35 18"
        np.testing.assert_allclose(values[::-1] * 255, expected[..., : values.shape[2]], atol=1e-4)
    elif form.name == "ICNS":
        assert "1024x1024" in said.out and shown(output).shape[:2] == (1024, 1024)
    else:
        is_lossy = form.name in ("JPEG", "MPO", "AVIF", "GIF")
        assert_same_picture(shown(output, "RGBA"), expected, 20 * is_lossy)
        assert "18x35" in said.out


@pytest.mark.parametrize(
    ("suffix", "decode"),
    [
        ("png", imagecodecs.png_decode),
        ("tif", imagecodecs.tiff_decode),
        ("jp2", imagecodecs.jpeg2k_decode),
        ("j2k", imagecodecs.jpeg2k_decode),
    ],
)
def test_sixteen_bits_and_alpha_are_written_in_many_bands(suffix, decode):
    picture = np.tile(noise(4, "uint16"), (12, 12, 1))
    write_tiff(Path("in.tif"), picture)
    assert "216x420 RGB and alpha, uint16" in run("in.tif", f"out.{suffix}").out
    assert_same_picture(decode(Path(f"out.{suffix}").read_bytes()), picture)


@pytest.mark.parametrize("suffix", ["ppm", "sgi", "pfm", "bmp"])
def test_formats_that_store_rows_in_any_order_are_written_in_many_bands(suffix):
    picture = np.random.default_rng(0).integers(0, 256, (500, 600, 1), np.uint8)
    write_tiff(Path("in.tif"), picture)
    run("in.tif", f"out.{suffix}", channels=1)
    np.testing.assert_allclose(shown(f"out.{suffix}"), picture / (255 if suffix == "pfm" else 1))


@pytest.mark.parametrize("suffix", ["png", "tif", "jpg", "webp", "avif", "bmp"])
def test_the_profile_is_kept_or_missed(suffix):
    write_tiff(Path("in.tif"), noise(3, "uint16"), orientation=6, iccprofile=PROFILE)
    said = run("in.tif", f"out.{suffix}")
    with Image.open(f"out.{suffix}") as image:
        assert image.size == (18, 35) and image.getexif().get(274, 1) == 1
        assert "srgb" not in image.info
        assert image.info.get("icc_profile") == (None if suffix == "bmp" else PROFILE)
    assert ("no colour profile" in said.err) == (suffix == "bmp")
    assert ("8 bits" in said.err) == ("uint8" in said.out) == (suffix not in ("png", "tif"))


@pytest.mark.parametrize("gamma", [None, 0.25, 0.45455, 1.0])
def test_a_png_keeps_its_gamma(gamma):
    write_png(Path("in.png"), noise(3), gamma=gamma)
    run("in.png", "out.png")
    with Image.open("out.png") as image:
        assert image.info.get("gamma") == gamma


@pytest.mark.parametrize(
    "profile", [b"nonsense", PROFILE[:200], PROFILE[:16] + b"CMYK" + PROFILE[20:]]
)
def test_an_unsound_profile_does_not_stop_the_picture(profile):
    write_tiff(Path("in.tif"), noise(3), iccprofile=profile)
    run("in.tif", "out.png")
    assert_same_picture(shown("out.png"), noise(3))


@pytest.mark.parametrize(
    ("stored", "dtype"),
    [("int16", "int16"), ("int8", "int16"), ("int8", "float32"), ("float32",) * 2],
)
def test_measurements_keep_their_values(stored, dtype):
    write_tiff(Path("in.tif"), values := noise(1, stored))
    run("in.tif", "out.npy", channels=1, dtype=dtype)
    np.testing.assert_array_equal(np.load("out.npy"), values.astype(dtype), strict=True)
    assert f"grey, {dtype}" in run("in.tif", "out.tif", channels=1, dtype=dtype).out
    np.testing.assert_array_equal(
        tifffile.imread("out.tif"), plane(values).astype(dtype), strict=True
    )


@pytest.mark.parametrize("dtype", ["int16", "float32"])
def test_signed_values_are_clipped_but_not_scaled_for_a_png(dtype):
    write_tiff(Path("in.tif"), values := noise(1, "int16"))
    assert "clipped" in run("in.tif", "out.png", channels=1, dtype=dtype).err
    np.testing.assert_array_equal(shown("out.png"), values.clip(0))


@pytest.mark.parametrize("stored", ["int16", "int32", "float32"])
def test_opaque_measurements_stay_opaque(stored):
    write_tiff(Path("in.tif"), noise(3).astype(stored))
    run("in.tif", "out.png", channels=4)
    assert shown("out.png")[..., 3].min() == 255


def test_measurements_that_a_kernel_cannot_take_are_refused():
    for stored, message in [("int16", "uint8 can't take"), ("float32", "holds floats")]:
        write_tiff(Path("in.tif"), noise(1, stored))
        assert message in run("in.tif", "out.tif", channels=1, dtype="uint8", status=2).err


def test_floats_up_to_one_never_become_a_black_picture():
    write_tiff(Path("in.tif"), noise(3) / np.float32(255))
    assert "--range 0 1" in run("in.tif", "out.png", status=2).err
    for options, fields in [(["--range", 0, 1], {}), ([], {"range": [0, 1]})]:
        run("in.tif", "out.png", *options, **fields)
        assert_same_picture(shown("out.png"), noise(3))
    write_tiff(Path("in.tif"), noise(3).astype(np.float32))
    run("in.tif", "out.png")
    assert_same_picture(shown("out.png"), noise(3))


def test_float_colour_becomes_grey_without_rounding():
    write_tiff(Path("in.tif"), colour := noise(3, "float32"))
    run("in.tif", "out.npy", channels=1)
    np.testing.assert_allclose(plane(np.load("out.npy")), colour @ [0.299, 0.587, 0.114], atol=2e-5)


def square(hidden=0, colour=255):
    picture = np.full((24, 32, 4), hidden, np.uint8)
    picture[..., 3] = 0
    picture[8:16, 8:20] = colour, colour, colour, 255
    return picture


def box(side, channels=3, op="conv2d", **fields):
    weight = np.full((channels, 1, side, side), fields.pop("gain", 1) / side**2).tolist()
    return {
        "op": op,
        "filters": channels,
        "groups": channels,
        "weight": weight,
        "bias": False,
    } | fields


@pytest.mark.parametrize("channels", [3, 4])
@pytest.mark.parametrize("output", ["out.png", "out.bmp"])
def test_hidden_colour_never_shows(channels, output):
    write_png(Path("in.png"), square())
    ops = [{"op": "upsample", "scale": 2}, box(7, channels)]
    run("in.png", output, channels=channels, ops=ops)
    result = shown(output, "RGBA")
    assert result[result[..., 3] > 0, :3].min() == 255


def test_hidden_pixels_take_the_colour_of_their_own_neighbours():
    picture = np.zeros((64, 128, 4), np.uint8)
    picture[24:32, 56:64], picture[24:32, 90:100] = (255, 0, 0, 255), (0, 0, 255, 255)
    write_png(Path("in.png"), picture)
    run("in.png", "out.png", ops=[{"op": "upsample", "scale": 2}, box(7)])
    red = shown("out.png")[:, :150]
    assert (red[red[..., 3] > 0, :3] == (255, 0, 0)).all()


def test_an_array_gets_the_files_own_values():
    write_png(Path("in.png"), square(hidden=9))
    run("in.png", "out.npy", channels=4)
    np.testing.assert_array_equal(np.load("out.npy"), square(hidden=9))


def centre(weights):
    return [np.average(axis, weights=weights) for axis in np.indices(weights.shape)]


ONE_TAP = [[[[0, 0, 0, 0, 0], [0, 0, 0, 0, 1], [0, 0, 0, 0, 0]]]]
GEOMETRIES = {
    "valid": [box(5, 1)],
    "uneven padding": [box(3, 1, padding=[[4, 0], [0, 3]], dilation=[1, 2])],
    "stride": [box(4, 1, stride=2, padding="same_lower"), box(3, 1, stride=[1, 2], padding="same")],
    "crop": [box(1, 1) | {"weight": ONE_TAP}],
    "shift": [{"op": "filter2d", "weight": [[1, 0, 0, 0]]}],
    "transposed": [box(4, 1, "conv_transpose2d", gain=4, stride=2, padding=[[3, 0], [0, 2]])],
    "shuffles": [
        {"op": "pixel_unshuffle", "scale": 2},
        box(3, 4, padding=[[2, 0], [0, 1]]),
        {"op": "pixel_shuffle", "scale": 2},
    ],
}


@pytest.mark.parametrize("ops", quick_first(2, GEOMETRIES.values()), ids=GEOMETRIES)
def test_the_mask_stays_on_the_picture(ops):
    """The same square goes once as alpha, and once through the kernel itself."""
    write_png(Path("masked.png"), square()[..., 2:])
    write_png(Path("plain.png"), square()[..., 3:])
    run("masked.png", "masked.tif", channels=1, ops=ops)
    run("plain.png", "plain.npy", channels=1, ops=ops)
    mask, picture = shown("masked.tif")[..., 1], plane(np.load("plain.npy"))
    np.testing.assert_allclose(centre(mask), centre(picture), atol=0.02)
    np.testing.assert_allclose(mask.sum(), picture.sum(), rtol=0.01)


def test_a_kernel_that_repeats_pixels_repeats_the_mask():
    write_png(Path("in.png"), noise(4))
    run("in.png", "out.png", ops=[{"op": "upsample", "scale": [2, 3]}])
    assert_same_picture(shown("out.png"), noise(4).repeat(2, 0).repeat(3, 1))


@pytest.mark.parametrize(
    ("source", "output"), [("in.png", "out.png"), ("in.tif", "out.tif"), ("in.png", "out.npy")]
)
def test_memory_stays_well_under_twice_the_result(source, output):
    picture = np.tile(noise(4), (30, 20, 1))
    write_pillow(Path("in.png"), picture, compress_level=0)
    write_tiff(Path("in.tif"), picture[..., :3].astype(np.float32))
    ops = [{"op": "upsample", "scale": [2, 3]}]
    run(source, "warm.npy", ops=ops)
    result_bytes = np.load("warm.npy", mmap_mode="r").nbytes
    tracemalloc.start()
    try:
        run(source, output, ops=ops)
        assert tracemalloc.get_traced_memory()[1] < 1.5 * result_bytes
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("suffix", ["png", "tif", "bmp", "npy"])
def test_pipes_are_read_and_written(suffix):
    np.save("file.npy", noise(3))
    if suffix != "npy":
        write_pillow(Path(f"file.{suffix}"), noise(3))
    source, output = Path("in.npy" if suffix == "npy" else "in"), Path("out.tif")
    os.mkfifo(source), os.mkfifo(output)
    content, received = Path(f"file.{suffix}").read_bytes(), []
    threading.Thread(target=source.write_bytes, args=[content], daemon=True).start()
    reader = threading.Thread(target=lambda: received.append(output.read_bytes()), daemon=True)
    reader.start()
    run(source, output)
    reader.join()
    assert_same_picture(imagecodecs.tiff_decode(received[0]), noise(3))


@pytest.mark.parametrize("name", ["png.jpg", "what?x=1.null", "é <UDIM>", os.fsdecode(b"\xff.png")])
def test_any_name_will_do(name):
    (folder := Path(name)).mkdir()
    write_png(folder / name, noise(3, "uint16"))
    run(folder / name, folder / "out.tif")
    assert_same_picture(tifffile.imread(folder / "out.tif"), noise(3, "uint16"))


@pytest.mark.parametrize(
    "suffix", ["gif", "jpg", "webp", "tga", "sgi", "pcx", "avif", "png", "tif"]
)
def test_a_formats_longest_side_is_written_and_a_longer_refused(suffix):
    longest = FORMATS[f".{suffix}"].longest_side
    np.save("in.npy", np.ones((1, longest, 1), np.float32))
    run("in.npy", f"out.{suffix}", channels=1)
    assert shown(f"out.{suffix}").shape[:2] == (1, longest)
    np.save("in.npy", np.ones((1, longest + 1, 1), np.float32))
    assert f"at most {longest:,}" in run("in.npy", f"no.{suffix}", channels=1, status=2).err


@pytest.mark.parametrize("suffix", ["png", "tif", "jpg", "jp2", "ppm", "sgi", "bmp", "webp", "qoi"])
def test_a_cut_file_is_refused(suffix):
    write_pillow(path := Path(f"in.{suffix}"), noise(3))
    content = path.read_bytes()
    for size in (20, len(content) * 3 // 4):
        path.write_bytes(content[:size])
        assert path.name in run(path, "out.png", status=2).err
    assert not Path("out.png").exists()


@pytest.mark.parametrize("side", [4000, 60_000])
def test_a_file_that_claims_more_pixels_than_it_has_is_refused(side):
    header = struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0)
    with Path("in.png").open("wb") as file:
        png.write_chunks(file, [(b"IHDR", header), (b"IDAT", zlib.compress(bytes(99))), (b"IEND",)])
    Path("in.pgm").write_bytes(b"P5 %d %d 255\n" % (side, side) + bytes(99))
    for name, form in [("in.jpg", ">HH"), ("in.bmp", "<II")]:
        write_pillow(path := Path(name), noise(1))
        old = struct.pack(form, *((18, 35) if name == "in.jpg" else (35, 18)))
        path.write_bytes(path.read_bytes().replace(old, struct.pack(form, side, side), 1))
    write_tiff(Path("in.tif"), noise(1))
    with tifffile.TiffFile("in.tif", mode="r+") as file:
        for tag in ("ImageWidth", "ImageLength"):
            file.pages[0].tags[tag].overwrite(side)
    for name in ("in.png", "in.pgm", "in.jpg", "in.bmp", "in.tif"):
        assert f"can't read {name}" in run(name, "out.png", channels=1, status=2).err


def test_depth_that_would_be_lost_in_reading_is_refused():
    write_tiff(Path("in.tif"), noise(3, "uint16"), compression="zstd")
    assert "Deflate" in run("in.tif", "out.png", status=2).err
    Path("in.jp2").write_bytes(imagecodecs.jpeg2k_encode(noise(2, "uint16")))
    assert "can't read in.jp2" in run("in.jp2", "out.png", status=2).err


@pytest.mark.parametrize(
    ("dtype", "options", "remedy"),
    [
        ("float64", {"tile": (16, 16)}, "in strips"),
        ("int16", {"compression": "zstd", "byteorder": ">"}, "Deflate"),
        ("float32", {"compression": "lzma", "byteorder": ">"}, "Deflate"),
    ],
)
def test_a_tiff_that_the_libraries_misread_is_refused(dtype, options, remedy):
    write_tiff(Path("in.tif"), noise(1, dtype), **options)
    assert remedy in run("in.tif", "out.tif", status=2).err


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_inks_with_alpha_are_not_taken_for_rgb(dtype):
    write_tiff(Path("in.tif"), noise(5, dtype), photometric="separated", extrasamples=[2])
    assert "as RGB" in run("in.tif", "out.tif", status=2).err


@pytest.mark.parametrize("dtype", ["int8", "int16"])
def test_a_signed_jpeg_2000_is_refused(dtype):
    Path("in.jp2").write_bytes(imagecodecs.jpeg2k_encode(plane(noise(1, dtype))))
    assert "signed" in run("in.jp2", "out.tif", status=2).err


@pytest.mark.parametrize(("side", "dtype"), [(1, "uint8"), (31, "uint8"), (32, "uint16")])
def test_a_small_jpeg_2000_is_sound(side, dtype):
    picture = np.tile(noise(3), (2, 1, 1))[:side]
    write_tiff(Path("in.tif"), picture * np.uint16(257))
    assert dtype in run("in.tif", "out.jp2").out
    expected = picture * np.array(np.iinfo(dtype).max // 255, dtype)
    assert_same_picture(imagecodecs.jpeg2k_decode(Path("out.jp2").read_bytes()), expected)


@pytest.mark.parametrize("suffix", ["png", "tif", "jp2", "ppm", "sgi", "jpg", "npy"])
def test_a_full_disk_leaves_the_old_file(suffix):
    write_png(Path("in.png"), np.tile(noise(3), (2, 1, 1)))
    run("in.png", output := Path(f"out.{suffix}"))
    size, limits = output.stat().st_size, resource.getrlimit(resource.RLIMIT_FSIZE)
    output.write_text("old")
    resource.setrlimit(resource.RLIMIT_FSIZE, (size - 10, limits[1]))
    try:
        message = run("in.png", output, status=2).err
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert f"can't write {output}: File too large" in message
    assert output.read_text() == "old" and not list(Path().glob(".convgen*"))


@pytest.mark.parametrize("suffix", ["tif", "gif"])
def test_further_frames_get_a_note(suffix):
    write_pillow(
        Path(f"in.{suffix}"), noise(1), save_all=True, append_images=[Image.new("L", (35, 18))]
    )
    assert "several frames" in run(f"in.{suffix}", "out.png", channels=1).err
    assert_same_picture(shown("out.png"), noise(1))


@pytest.mark.parametrize(("bits", "dtype"), [(8, np.uint8), (10, np.uint16), (12, np.uint16)])
def test_a_deep_avif_gets_a_note(bits, dtype):
    pixels = np.full((8, 8, 3), 1 << bits - 1, dtype)
    Path("in.avif").write_bytes(imagecodecs.avif_encode(pixels, bitspersample=bits))
    assert ("is read in 8 bits" in run("in.avif", "out.png").err) == (bits > 8)
    assert_same_picture(shown("out.png"), np.full((8, 8, 3), 128, np.uint8), tolerance=1)
