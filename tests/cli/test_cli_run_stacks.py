"""`run` on signals and volumes."""

import numpy as np
import pytest
import tifffile
from PIL import Image

from support import cli
from support.specs import saved

STACK = np.random.default_rng(0).integers(0, 250, (5, 6, 7))


@pytest.fixture
def shallower(tmp_path, monkeypatch):
    """A spec that drops the first slice, so that all else comes from reading and writing."""
    monkeypatch.chdir(tmp_path)

    def make(dtype="uint16", layout="DHW", channels=1):
        shape = [channels if axis == "C" else axis for axis in layout]
        source = {"shape": shape, "layout": layout, "dtype": dtype}
        op = {"op": "slice", "depth" if "D" in layout else "length": [1, None]}
        return saved(tmp_path, {"name": "shallower", "input": source, "ops": [op]})

    return make


def write(pages, name="in.tif", **options):
    tifffile.imwrite(name, pages, **{"photometric": "minisblack"} | options)
    return name


@pytest.mark.parametrize(
    ("dtype", "kernels", "options"),
    [
        ("uint16", "uint16", {}),
        ("uint16", "uint16", {"imagej": True, "metadata": {"axes": "ZYX"}, "byteorder": ">"}),
        ("uint16", "uint16", {"ome": True, "metadata": {"axes": "ZYX"}, "bigtiff": True}),
        ("uint16", "uint16", {"compression": "lzw", "tile": (16, 16)}),
        ("uint16", "uint16", {"compression": "zstd"}),
        ("uint16", "float32", {}),
        ("uint8", "float32", {}),
        ("float32", "float32", {}),
    ],
)
def test_a_stack_keeps_its_depth_and_its_type(shallower, dtype, kernels, options):
    pages = (STACK * {"uint8": 1, "uint16": 257, "float32": -0.5}[dtype]).astype(dtype)
    done = cli("run", shallower(kernels), write(pages, **options), "-o", "out.tif")
    assert (done.out, done.err) == (f"wrote out.tif: 4 pages of 6x7 grey, {dtype}\n", "")
    np.testing.assert_array_equal(tifffile.imread("out.tif"), pages[1:], strict=True)


@pytest.mark.thorough
def test_colours_and_pages_that_are_no_multiple_of_a_band(shallower):
    pages = np.random.default_rng(0).integers(0, 256, (4, 150, 400, 3), np.uint8)
    spec = shallower("uint8", "NCDHW", 3)
    cli("run", spec, write(pages, photometric="rgb"), "-o", "out.tif")
    np.testing.assert_array_equal(tifffile.imread("out.tif"), pages[1:])
    cli("run", spec, "in.tif", "-o", "out.npy")
    np.testing.assert_array_equal(np.load("out.npy")[0], pages[1:].transpose(3, 0, 1, 2))


UM = "um", "um"
IMAGEJ = {"axes": "ZYX", "spacing": 1.5, "unit": "um"}
OME = {"axes": "ZYX", "PhysicalSizeX": 0.25, "PhysicalSizeY": 0.5, "PhysicalSizeZ": 1.5}


@pytest.mark.parametrize(
    ("options", "spacing", "units"),
    [
        ({"imagej": True, "metadata": IMAGEJ, "resolution": (4, 2)}, 3, UM),
        ({"imagej": True, "metadata": {"unit": "um", "axes": "ZYX"}, "resolution": (4, 2)}, 2, UM),
        ({"ome": True, "metadata": OME | {"PhysicalSizeZUnit": "mm"}}, 3, ("um", "mm")),
        ({"resolution": (4, 2), "resolutionunit": "CENTIMETER"}, None, ("cm", None)),
    ],
)
def test_the_voxels_keep_their_size_through_strides(shallower, tmp_path, options, spacing, units):
    source = {"shape": list("DHW"), "layout": "DHW", "dtype": "uint16"}
    op = {"op": "filter3d", "weight": [[[1]]], "stride": [2, 1, 4]}
    spec = saved(tmp_path, {"name": "thinner", "input": source, "ops": [op]})
    cli("run", spec, write(STACK.astype(np.uint16), **options), "-o", "out.tif")
    with tifffile.TiffFile("out.tif") as result:
        np.testing.assert_array_equal(result.asarray(), STACK[::2, :, ::4])
        assert result.pages[0].resolution == (1, 2)
        stated = result.imagej_metadata
    assert tuple(map(stated.get, ("spacing", "unit", "zunit"))) == (spacing, *units)


def test_a_signal_is_a_npy_file(shallower):
    np.save("in.npy", np.arange(9, dtype=np.int16))
    spec = shallower("int16", "W")
    assert cli("run", spec, "in.npy", "-o", "out.npy").out == "wrote out.npy: 8 int16\n"
    assert np.load("out.npy").tolist() == list(range(1, 9))
    assert "is a signal" in cli("run", spec, "in.npy", "-o", "out.png", status=2).err
    assert "end it in .npy" in cli("run", spec, "in.npy", "-o", "out.wav", status=2).err
    image = write(STACK.astype(np.int16))
    assert "takes a signal" in cli("run", spec, image, "-o", "out.npy", status=2).err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("in.tif -o out.png", "the output is a volume; write a .tif"),
        ("in.tif -o out.nii", "end it in .tif or .npy"),
        ("in.tif -o out.mp4", "a video needs a kernel of images"),
        ("flat.png -o out.tif", "flat.png is no TIFF"),
        ("uneven.tif -o out.tif", "page 1 is 6x7x1 uint16, but page 6 is 3x7x1 uint16"),
        ("cut.tif -o out.tif", "can't read cut.tif"),
        ("imagej.tif -o out.tif", "channels or times"),
        ("ome.tif -o out.tif", "channels or times"),
        ("shaped.tif -o out.tif", "channels or times"),
        ("one.tif -o out.tif", "has 1 of the 5 pages"),
    ],
)
def test_what_is_no_volume_is_refused(shallower, tmp_path, words, message):
    pages, spec = STACK.astype(np.uint16), shallower()
    write(pages)
    Image.fromarray(pages[0]).save("flat.png")
    write(pages[0, :3], write(pages, "uneven.tif"), append=True)
    whole = (tmp_path / write(pages, "cut.tif", compression="zlib", metadata=None)).read_bytes()
    (tmp_path / "cut.tif").write_bytes(whole[: len(whole) * 2 // 3])
    two = np.stack([pages, pages], axis=1)
    write(two, "imagej.tif", imagej=True)
    write(two, "ome.tif", ome=True)
    write(two, "shaped.tif")
    write(pages, "one.tif", truncate=True)
    assert message in cli("run", spec, *words.split(), status=2).err
    assert not list(tmp_path.glob("out.*"))
