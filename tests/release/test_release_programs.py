"""Programs that follow the manual of 0.1.0 still work, and the files that it wrote still open."""

import ctypes
import json
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import convgen
from convgen.bench.baseline import read_baseline
from support import cli, execute
from support.from_c import library, pointer
from support.manual import run_examples
from support.marks import quick_if

RELEASE = Path(__file__).with_name("0.1.0")
PAGES = sorted(RELEASE.glob("manual/*.md"))
SAVED = RELEASE / "saved"
LAYER = SAVED / "layer.yaml", "--shape", "1x2x32x32", "--threads", 1, "--seconds", 0.001, "--json"


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "page",
    quick_if(lambda page: page.stem in ("README", "python"), PAGES),
    ids=lambda page: page.name,
)
def test_the_manuals_examples(page):
    run_examples(page, RELEASE)


@pytest.mark.thorough
def test_the_c_example():
    spec, example = RELEASE / "specs/espcn.yaml", RELEASE / "examples/c/upscale.c"
    cli("generate", spec)
    flags = "-O1", "-Wall", "-Wextra", "-Werror", "-Ibuild/espcn"
    execute("cc", *flags, example, "build/espcn/espcn.c", "-o", "build/upscale")
    with Image.open(RELEASE / "specs/photo.jpg") as photo:
        small = photo.resize((30, 20))
    small.save("photo.ppm")
    execute("build/upscale", "build/espcn/espcn.weights", "photo.ppm", "large.ppm", 2)
    with Image.open("large.ppm") as large:
        expected = convgen.reference(spec, np.asarray(small))
        np.testing.assert_allclose(np.asarray(large, int), expected, atol=1)


def assert_is_the_releases_output(y):
    expected = np.load(SAVED / "y.npy")
    np.testing.assert_allclose(y, expected, rtol=0, atol=1e-5 * abs(expected).max(), strict=True)


def test_its_npz_gives_the_same_output_and_the_same_weights_file():
    assert_is_the_releases_output(convgen.reference(SAVED / "mixed.yaml", np.load(SAVED / "x.npy")))
    cli("generate", SAVED / "mixed.yaml")
    assert Path("build/mixed/mixed.weights").read_bytes() == (SAVED / "mixed.weights").read_bytes()


def test_todays_c_takes_its_weights_file(tmp_path):
    source = '#include "mixed.c"\nconst size_t struct_bytes = sizeof(mixed_weights);\n'
    c = library(tmp_path, convgen.generate(SAVED / "mixed.yaml"), source)
    weights, x = np.fromfile(SAVED / "mixed.weights", np.uint8), np.load(SAVED / "x.npy")
    assert ctypes.c_size_t.in_dll(c, "struct_bytes").value == weights.size
    sizes, dense = [ctypes.c_int64(size) for size in (1, *x.shape[:2])], ctypes.c_size_t(0)
    y = np.zeros_like(np.load(SAVED / "y.npy"))
    packed = np.empty(c.mixed_packed_bytes(), np.uint8)
    workspace = np.empty(c.mixed_workspace_bytes(*sizes, 1), np.uint8)
    assert c.mixed_pack(pointer(weights), pointer(packed)) == 0
    assert c.mixed_run(*map(pointer, (packed, x, y, workspace)), *sizes, 1, dense, dense) == 0
    assert_is_the_releases_output(y)


def test_its_baseline_opens_whole_and_is_compared():
    baseline = SAVED / "baseline.json"
    (written,) = json.loads(baseline.read_text())["results"]
    (read,) = json.loads(json.dumps([asdict(old) for old in read_baseline(baseline).results]))
    assert read.items() >= written.items()
    options = "--target", "portable", "--baseline", baseline, "--tolerance", 1e9  # on any machine
    (result,) = json.loads(cli("bench", *LAYER, *options).out)["results"]
    assert result["change"] == pytest.approx(result["seconds"] / written["seconds"] - 1)


def test_bench_times_its_c():
    options = "--sources", SAVED / "generated", "--tolerance", 1e9
    (result,) = json.loads(cli("bench", *LAYER, *options).out)["results"]
    assert (result["target"], result["verdict"]) == ("portable", "no slower")
