"""`run` on folders."""

import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from PIL import Image

from support import cli
from support.specs import INVERT, saved

RNG = np.random.default_rng(0)


@pytest.fixture
def spec(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").mkdir()
    return saved(tmp_path, INVERT)


def picture(name, height=5):
    pixels = RNG.integers(0, 256, (height, 7, 3), np.uint8)
    np.save(name, pixels) if name.endswith(".npy") else Image.fromarray(pixels).save(name)
    return pixels


def read(name):
    return np.load(name) if name.endswith(".npy") else np.asarray(Image.open(name))


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize("threads", [1, 3])
def test_each_file_keeps_its_name_and_one_bad_file_stops_no_other(spec, tmp_path, threads):
    good = ["a.png", "a.tif", "b.BMP", "c.npy", "d.e.png"]
    given = {name: picture(f"in/{name}", 4 + index) for index, name in enumerate(good)}
    for name in ("bad.png", "notes.txt", ".hidden.png"):
        (tmp_path / "in" / name).write_text("no picture")
    np.save("in/flat.npy", np.zeros(3, np.uint8))
    done = cli("run", spec, "in", "-o", "out", "--threads", threads, status=2)
    assert done.out == "wrote 5 of 7 files to out\n"
    assert all(name in done.err for name in ("bad.png", "flat.npy", "left out of in: notes.txt"))
    assert names(tmp_path / "out") == good
    for name, pixels in given.items():
        np.testing.assert_array_equal(read(f"out/{name}"), 255 - pixels)


def test_another_format_never_lets_one_result_replace_another(spec, tmp_path):
    pixels, *_ = map(picture, ("in/a.png", "in/b.png", "in/b.tif"))
    done = cli("run", spec, "in", "-o", "out", "--format", "npy", status=2)
    assert "in/b.png and in/b.tif share a name" in done.err
    assert names(tmp_path / "out") == ["a.npy"]
    np.testing.assert_array_equal(read("out/a.npy"), 255 - pixels)


def test_several_inputs_are_matched_by_name_and_a_file_serves_all(spec, tmp_path):
    inputs = dict.fromkeys("xyz", INVERT["input"])
    ops = [{"op": "maximum", "from": list("xyz")}]
    spec = saved(tmp_path, {"name": "brightest", "inputs": inputs, "ops": ops})
    (tmp_path / "more").mkdir()
    pictures = list(map(picture, ("in/a.png", "more/a.npy", "all.png", "in/b.png")))
    done = cli("run", spec, "in", "more", "all.png", "-o", "out", status=2)
    assert "more has no file to go with in/b.png" in done.err
    np.testing.assert_array_equal(read("out/a.png"), np.max(pictures[:3], axis=0))


def test_a_note_is_given_once_for_all_files(spec, tmp_path):
    for name in "abc":
        Image.new("RGBA", (4, 4), (1, 2, 3, 4)).save(f"in/{name}.png")
    assert cli("run", spec, "in", "-o", "out", "--format", "jpg").err.count("laid on white") == 1


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("in -o in/../in", "would replace the files"),
        ("in -o out.png", "-o names one too"),
        ("in/a.png in/a.png -o out", "for many, name their folder"),
        ("in -o out.mp4", "not a video as out.mp4"),
        ("in -o out --format doc", "can't tell what to write"),
        ("in -o out --crf 3", "for a video"),
        ("in/a.png -o b.png --format png", "for a folder"),
        ("empty -o out", "holds no image"),
    ],
)
def test_mistakes(spec, tmp_path, words, message):
    picture("in/a.png")
    (tmp_path / "empty").mkdir()
    assert message in cli("run", spec, *words.split(), status=2).err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("stop", "paths"),
    [
        (signal.SIGINT, ("in", "out")),
        pytest.param(signal.SIGTERM, ("in/a.png", "out/a.png"), marks=pytest.mark.thorough),
        pytest.param(signal.SIGHUP, ("in", "out"), marks=pytest.mark.thorough),
    ],
)
def test_an_interruption_waits_for_no_encoder_and_leaves_no_draft(spec, tmp_path, stop, paths):
    picture("in/a.png"), picture("in/b.png")
    stuck = f"""
import signal, threading
from convgen.cli import images, main
signal.signal({stop.value}, signal.SIG_DFL)  # a shell may have had it ignored
images.write = lambda _, draft, **__: (draft.write_text("half"), threading.Event().wait())
main(["run", "{spec.name}", "{paths[0]}", "-o", "{paths[1]}"])
"""
    with subprocess.Popen([sys.executable, "-c", stuck], stderr=subprocess.PIPE) as run:
        while run.poll() is None and not any(p.read_text() for p in tmp_path.glob("out/.*")):
            time.sleep(0.02)
        run.send_signal(stop)
        assert (run.wait(timeout=60), run.stderr.read()) == (128 + stop, b"")
    assert names(tmp_path / "out") == []


def test_an_interruption_leaves_no_copy_of_a_pipe(spec, tmp_path):
    (tmp_path / "scratch").mkdir()
    os.mkfifo("in.png")
    command = [sys.executable, "-m", "convgen", "run", spec, "in.png", "-o", "out.png"]
    settings = os.environ | {"TMPDIR": str(tmp_path / "scratch")}
    with subprocess.Popen(command, env=settings) as run, (tmp_path / "in.png").open("wb"):
        assert len(list((tmp_path / "scratch").iterdir())) == 1
        run.terminate()
        assert run.wait(timeout=60) == 128 + signal.SIGTERM
    assert not list((tmp_path / "scratch").iterdir())


def test_a_classifiers_scores_go_to_npy_files(spec, tmp_path):
    picture("in/a.png")
    ops = [{"op": "cast", "dtype": "float32"}, {"op": "reduce", "kind": "max"}]
    ops.append({"op": "linear", "filters": 1, "weight": [[1, 1, 1]]})
    cli("run", saved(tmp_path, INVERT, name="scores", ops=ops), "in", "-o", "out")
    brightest = np.asarray(Image.open("in/a.png")).max(axis=(0, 1))
    assert np.load("out/a.npy").ravel().tolist() == [brightest.sum()]


def test_a_spec_of_one_size_says_how_to_take_others(spec, tmp_path):
    picture("in/a.png")
    fixed = saved(tmp_path, INVERT, input=INVERT["input"] | {"shape": [99, 99, 3]})
    assert "model with dynamic ones" in cli("run", fixed, "in", "-o", "out", status=2).err


def test_a_format_that_is_only_read_asks_for_another(spec):
    picture("in/a.png")
    Image.new("1", (8, 8)).save("in/b.xbm")
    done = cli("run", spec, "in", "-o", "out", status=2)
    assert "add --format png" in done.err and "wrote 1 of 2" in done.out
    assert "wrote 2 files" in cli("run", spec, "in", "-o", "out", "--format", "png").out
