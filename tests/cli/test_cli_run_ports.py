"""`run` with several inputs and outputs."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageCms

from convgen import Error, files
from convgen.cli import applying
from support import cli
from support.specs import saved

RNG = np.random.default_rng(0)
RGB, STAMP = RNG.integers(0, 256, (4, 6, 3), np.uint8), RNG.integers(0, 256, (5, 3, 3), np.uint8)
MASK = RNG.integers(0, 2, (4, 6), np.uint8)
MASKED = RGB * MASK[..., None]
INPUTS = {
    "image": {"shape": [1, 3, "H", "W"], "layout": "NCHW", "range": [0, 2]},
    "mask": {"shape": ["H", "W"], "range": [0, 1]},
    "stamp": {"shape": [None, None, 3], "layout": "HWC", "dtype": "uint8"},
}
SPEC = {
    "name": "ports",
    "inputs": INPUTS,
    "ops": [
        {"op": "multiply", "name": "masked", "from": ["mask", "image"]},
        {"op": "slice", "name": "cut", "from": "stamp", "height": [2, None]},
    ],
    "outputs": ["masked", "cut"],
}
FILES = "image.png", "mask.png", "stamp.png"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved(tmp_path, SPEC)
    for name, pixels in zip(FILES, (RGB, MASK * 255, STAMP), strict=True):
        Image.fromarray(pixels).save(name)


def run(inputs, outputs, *options, status=0):
    named = [word for path in outputs for word in ("-o", path)]
    return cli("run", "ports.yaml", *inputs, *named, "--target=portable", *options, status=status)


def pixels(path):
    with Image.open(path) as image:
        return np.asarray(image)


def test_each_file_has_its_own_layout_dtype_and_range():
    lines = run(FILES, ["a.png", "b.npy"]).out.splitlines()
    assert lines == ["wrote a.png: 4x6 RGB, uint8", "wrote b.npy: 1x3x3x3 uint8"]
    np.testing.assert_array_equal(pixels("a.png"), MASKED)
    np.testing.assert_array_equal(np.load("b.npy")[0], STAMP[2:].transpose(2, 0, 1), strict=True)
    np.save("mask.npy", MASK)
    run(["image.png", "mask.npy", "stamp.png"], ["a.npy", "b.png"])
    np.testing.assert_allclose(np.load("a.npy")[0], MASKED.transpose(2, 0, 1) / 127.5, rtol=1e-6)
    np.testing.assert_array_equal(pixels("b.png"), STAMP[2:])


def test_the_range_option_is_for_inputs_that_have_none(tmp_path):
    saved(tmp_path, SPEC, inputs=INPUTS | {"image": INPUTS["image"] | {"range": "unknown"}})
    assert "black and white are in `image`" in run(FILES, ["a.npy", "b.npy"], status=2).err
    run(FILES, ["a.npy", "b.npy"], "--range", 0, 510)
    np.testing.assert_array_equal(np.load("a.npy")[0], MASKED.transpose(2, 0, 1) * 2.0)
    saved(tmp_path, SPEC, inputs=INPUTS | {"stamp": INPUTS["stamp"] | {"range": [0, 1]}})
    assert "all have one" in run(FILES, ["a.npy", "b.npy"], "--range", 0, 1, status=2).err


def test_an_output_takes_transparency_and_profile_from_its_own_input():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    image, stamp = (
        np.dstack([x, RNG.integers(1, 256, x.shape[:2], np.uint8)]) for x in (RGB, STAMP)
    )
    Image.fromarray(image).save("image.png")
    Image.fromarray(stamp).save("stamp.png", icc_profile=profile)
    run(FILES, ["a.png", "b.png"])
    np.testing.assert_array_equal(pixels("a.png"), np.dstack([MASKED, image[..., 3]]))
    np.testing.assert_array_equal(pixels("b.png"), stamp[2:])
    with Image.open("a.png") as a, Image.open("b.png") as b:
        assert (a.info.get("icc_profile"), b.info.get("icc_profile")) == (None, profile)


def test_a_mask_that_is_painted_on_nothing_keeps_its_black():
    Image.fromarray(np.dstack([MASK, MASK]) * 255).save("mask.png")
    assert "transparency of mask.png is ignored" in run(FILES, ["a.png", "b.png"]).err
    np.testing.assert_array_equal(pixels("a.png"), MASKED)


def test_an_array_keeps_the_hidden_colour_that_an_image_beside_it_loses(tmp_path):
    ops = [{"op": "upsample", "name": name, "from": "stamp", "scale": 1} for name in "ab"]
    saved(tmp_path, SPEC, inputs={"stamp": INPUTS["stamp"]}, ops=ops, outputs=["a", "b"])
    stamp = np.dstack([STAMP, np.zeros((5, 3), np.uint8)])
    stamp[0, 0, 3] = 255
    Image.fromarray(stamp).save("stamp.png")
    run(["stamp.png"], ["a.png", "b.npy"])
    assert (pixels("a.png")[..., :3] == STAMP[0, 0]).all()
    np.testing.assert_array_equal(np.load("b.npy"), STAMP)


@pytest.mark.parametrize(
    ("inputs", "outputs", "message"),
    [
        (FILES[:2], ["a.png", "b.png"], "3 inputs, in this order: image, mask, stamp"),
        (FILES, ["a.png"], "2 outputs, in this order: masked, cut; but it got a.png"),
        ([*FILES, "b.png"], ["a.png"], "but it got image.png, mask.png, stamp.png, b.png"),
        (FILES, ["a.png", "new/../a.png"], "would hold two outputs"),
        (["image.png", "stamp.png", "stamp.png"], ["a.png", "b.png"], "height of mask must be 4"),
        (FILES, ["a.png", "b.xyz"], "can't tell what to write to b.xyz"),
        (FILES, ["a.png", "mask.png/b.png"], "can't write mask.png/b.png"),
        (FILES, ["mask.png/b.png", "a.png"], "can't write mask.png/b.png"),
    ],
)
def test_a_mistake_writes_nothing(inputs, outputs, message):
    Path("a.png").write_text("old")
    before = sorted(Path().iterdir())
    assert message in run(inputs, outputs, status=2).err
    assert (Path("a.png").read_text(), sorted(Path().iterdir())) == ("old", before)


@pytest.mark.parametrize("outputs", [["a.png", "b.npy"], ["b.npy", "a.png"]])
def test_a_full_disk_writes_nothing(monkeypatch, outputs):
    def fail(*_, **__):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(applying, "write_array", fail)
    before = sorted(Path().iterdir())
    finished = run(FILES, outputs, status=2)
    assert "can't write b.npy: No space" in finished.err
    assert (finished.out, sorted(Path().iterdir())) == ("", before)


@pytest.mark.parametrize("has_links", [True, False])
def test_a_last_rename_that_fails_takes_back_the_others(tmp_path, monkeypatch, has_links):
    def refuse(*_):
        raise PermissionError(1, "Operation not permitted")

    (folder := tmp_path / "results").mkdir()
    old, new, last = paths = [folder / name for name in ("old", "new", "last")]
    old.write_text("before")
    replace = Path.replace
    monkeypatch.setattr(Path, "replace", lambda a, b: (refuse if b == last else replace)(a, b))
    if not has_links:
        monkeypatch.setattr(Path, "hardlink_to", refuse)
    with (
        pytest.raises(Error, match=r"can't write .*last"),
        files.drafted(dict.fromkeys(paths, "")) as drafts,
    ):
        for draft in drafts.values():
            draft.write_text("after")
    with pytest.raises(Error, match=r"can't write .*last"):
        files.write_files(dict.fromkeys([new, old, last], b"after"))
    assert {path: path.read_text() for path in folder.iterdir()} == {old: "before"}
