"""The manual's examples run."""

import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from convgen.toolchain import host
from support import EMULATED, ROOT
from support.commands import tool
from support.manual import examples, run_examples
from support.marks import quick_if

PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if examples(page)]
SLOW_PAGES = "ci", "dask", "files", "filters", "onnx", "pytorch", "quantization"
MODEL = """<ir_version: 9, opset_import: ["": 19]>
    net (float[1, 3, H, W] input) => (float[1, 2, H, W] y)
    <float[2, 3, 1, 1] w = {1, 2, 3, -3, 2, 1}> { a = Conv(input, w) y = Relu(a) }"""


def write_a_model():
    onnx = pytest.importorskip("onnx")
    onnx.save(onnx.parser.parse_model(MODEL), "model.onnx")


def write_media():
    av = pytest.importorskip("av")
    picture = Image.linear_gradient("L").resize((48, 32))
    Path("frames").mkdir()
    picture.save("frames/first.jpg")
    picture.save("stack.tif", save_all=True, append_images=[picture] * 3)
    np.save("sound.npy", np.ones(100, np.float32))
    with av.open("in.mp4", "w") as container:
        video = container.add_stream("libx264", 25, width=48, height=32)
        container.mux([*video.encode(av.VideoFrame.from_image(picture)), *video.encode()])


def require_arm():
    if "neon" not in (*EMULATED, *host.runnable_targets()):
        pytest.skip("QEMU or the cross compiler is not installed")


WHAT_THE_READER_HAS = {"quantization": write_a_model, "files": write_media, "ci": require_arm}


@pytest.mark.parametrize(
    "page", quick_if(lambda page: page.stem not in SLOW_PAGES, PAGES), ids=lambda page: page.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    assert "<!-- not run -->" not in page.read_text("utf-8")
    monkeypatch.chdir(tmp_path)
    if prepare := WHAT_THE_READER_HAS.get(page.stem):
        prepare()
    run_examples(page, ROOT)


@pytest.mark.thorough
def test_the_commands_of_the_c_example_run(tmp_path, monkeypatch):
    tool("cmake")
    monkeypatch.chdir(tmp_path)
    run_examples(ROOT / "examples/c/README.md", ROOT)
    with Image.open("specs/photo.jpg") as photo, Image.open("build/large.ppm") as large:
        assert large.size == (2 * photo.width, 2 * photo.height)


def test_the_readmes_one_liners_are_examples_of_the_pages_that_they_link_to():
    rows = re.findall(r"^\| \[.*\]\((.*)\) \| `(.*?)` \|", PAGES[0].read_text("utf-8"), re.M)
    assert rows
    for page, line in rows:
        assert any(line in text for _, text in examples(ROOT / page)), line
