import numpy as np
import png
import pytest
from PIL import Image

import convgen
from support import ROOT, cli
from support.specs import BLUR, SCALE, saved

RGB = np.random.default_rng(0).integers(0, 256, (4, 6, 3), np.uint8)
DEEP = np.random.default_rng(0).integers(0, 65536, (4, 6, 3), np.uint16)


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def doubler(tmp_path):
    """A spec that repeats each pixel, so that all else comes from reading and writing."""

    def make(channels=3, dtype="uint8", layout="HWC", **fields):
        shape = [channels if axis == "C" else axis for axis in layout]
        source = {"shape": shape, "layout": layout, "dtype": dtype, **fields}
        spec = {"name": "double", "input": source, "ops": [{"op": "upsample", "scale": 2}]}
        return saved(tmp_path, spec)

    return make


def run(spec, source, output="out.png", *options, status=0):
    return cli("run", spec, source, "-o", output, "--target", "portable", *options, status=status)


def halved(path="out.png"):
    with Image.open(path) as image:
        return np.asarray(image)[::2, ::2]


def test_the_photo_gives_the_kernels_own_values():
    spec, photo = ROOT / "specs/lines.yaml", ROOT / "specs/photo.jpg"
    cli("run", spec, photo, "-o", "new/lines.npy")
    with Image.open(photo) as image:
        expected = convgen.reference(spec, np.asarray(image))
    np.testing.assert_array_equal(np.load("new/lines.npy"), expected, strict=True)
    assert "clipped" in cli("run", spec, photo, "-o", "lines.png").err
    assert "clipped" not in cli("run", spec, photo, "-o", "lines.png", "--normalize").err
    with Image.open("lines.png") as image:
        stretched = (expected - expected.min()) / np.ptp(expected) * 255
        np.testing.assert_allclose(np.asarray(image)[..., :2], stretched, atol=0.501)


@pytest.mark.parametrize("mode", ["RGB", "L", "P", "1", "CMYK"])
def test_modes_become_rgb(doubler, mode):
    image = Image.fromarray(RGB).convert(mode)
    image.save("in.tif")
    run(doubler(), "in.tif")
    np.testing.assert_array_equal(halved(), image.convert("RGB"))


def test_colour_becomes_grey_with_a_note(doubler):
    Image.fromarray(RGB).save("in.png")
    assert "grey" in run(doubler(layout="HW"), "in.png").err
    np.testing.assert_array_equal(halved(), Image.fromarray(RGB).convert("L"))


def test_alpha_goes_round_a_kernel_that_does_not_take_it(doubler):
    rgba = np.dstack([RGB, np.full((4, 6), 77, np.uint8)])
    Image.fromarray(rgba).save("in.png")
    for channels in (3, 4):
        run(doubler(channels), "in.png")
        np.testing.assert_array_equal(halved(), rgba)
    assert "no transparency" in run(doubler(), "in.png", "out.JPG").err


@pytest.mark.parametrize("black_and_white", [(0, 255), (0, 1), (-1, 1)])
def test_range_is_black_and_white_to_a_float_kernel(doubler, black_and_white):
    spec = doubler(dtype="float32", layout="NCHW", range=list(black_and_white))
    Image.fromarray(RGB).save("in.png")
    run(spec, "in.png", "out.npy")
    expected = np.interp(RGB, (0, 255), black_and_white).transpose(2, 0, 1)
    np.testing.assert_allclose(np.load("out.npy")[0, :, ::2, ::2], expected, atol=1e-7)
    run(spec, "in.png")
    np.testing.assert_array_equal(halved(), RGB)


def test_an_unknown_range_is_not_guessed(doubler, tmp_path):
    spec = doubler(dtype="float32", range="unknown")
    Image.fromarray(RGB).save("in.png")
    np.save("in.npy", RGB / np.float32(255))
    for source, output in [("in.png", "out.npy"), ("in.npy", "out.png")]:
        message = run(spec, source, output, status=2).err
        assert "--range 0 1" in message and "range: [0, 1]" in message
        assert not (tmp_path / output).exists()
    run(spec, "in.npy", "out.npy")
    run(spec, "in.npy", "out.png", "--range", "0", "1")
    np.testing.assert_array_equal(halved(), RGB)
    assert "greater white" in run(spec, "in.png", "out.png", "--range", "1", "1", status=2).err


def test_sixteen_bits_are_kept(doubler, tmp_path):
    png.from_array(DEEP.reshape(4, -1), "RGB;16").save("in.png")
    run(doubler(dtype="float32", layout="NCHW"), "in.png")
    rows = png.Reader(bytes=(tmp_path / "out.png").read_bytes()).read()[2]
    np.testing.assert_array_equal(np.array(list(rows)).reshape(8, 12, 3)[::2, ::2], DEEP)
    Image.fromarray(DEEP[..., 0]).save("grey.png")
    run(doubler(dtype="uint16", layout="HW"), "grey.png", "out.tif")
    np.testing.assert_array_equal(halved("out.tif"), DEEP[..., 0], strict=True)
    assert "8 bits" in run(doubler(dtype="uint16", layout="HW"), "grey.png", "out.bmp").err


def test_white_stays_white_between_depths(doubler):
    Image.fromarray(DEEP[..., 0]).save("deep.png")
    run(doubler(layout="HW"), "deep.png")
    np.testing.assert_array_equal(halved(), np.rint(DEEP[..., 0] / 257))
    Image.fromarray(RGB[..., 0]).save("in.png")
    run(doubler(dtype="uint16", layout="HW"), "in.png")
    np.testing.assert_array_equal(halved(), RGB[..., 0].astype(int) * 257)


@pytest.mark.parametrize(
    ("source", "output", "message"),
    [
        ("text.png", "out.png", "not an image"),
        ("cut.png", "out.png", "can't read cut.png"),
        ("text.npy", "out.png", "not a sound .npy"),
        ("pickled.npy", "out.png", "not a sound .npy"),
        ("wide.npy", "out.png", "expected an input of float32"),
        ("small.npy", "out.png", "of shape [2, 2], does not suit"),
        ("in.png", "out.xyz", "end it in .png"),
    ],
)
def test_bad_files_leave_the_output_alone(tmp_path, source, output, message):
    Image.fromarray(RGB).save("in.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "in.png").read_bytes()[:70])
    for name in ("text.png", "text.npy", output):
        (tmp_path / name).write_text("text")
    np.save("pickled.npy", np.array([{}]))
    np.save("wide.npy", np.ones((4, 4)))
    np.save("small.npy", np.ones((2, 2), np.float32))
    assert message in run(saved(tmp_path, BLUR), source, output, status=2).err
    assert (tmp_path / output).read_text() == "text"


def test_missing_weights_are_named(tmp_path):
    assert "missing weights: a.weight" in run(saved(tmp_path, SCALE), "in.png", status=2).err


def test_a_replaced_output_keeps_its_permissions(doubler, tmp_path):
    np.save("in.npy", RGB)
    (output := tmp_path / "out.png").touch(0o600)
    run(doubler(), "in.npy")
    np.testing.assert_array_equal(halved(), RGB)
    assert output.stat().st_mode & 0o777 == 0o600


def test_a_damaged_array_header_and_a_link_to_itself(doubler, tmp_path):
    np.save(path := tmp_path / "in.npy", RGB)
    path.write_bytes(path.read_bytes().replace(b"3)", b"3(", 1))
    assert "not a sound .npy" in run(doubler(), path, status=2).err
    (tmp_path / "loop").symlink_to("loop")
    assert "can't read the spec" in run("loop", path, status=2).err
