"""When `bench` calls a kernel slower. The clocks here are made up, so no test depends on time."""

import itertools
import json
import random
import shutil
import timeit
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import convgen
from convgen.bench import load, paired, timing
from convgen.bench.library import Incomparable, Library, aligned_bytes
from convgen.bench.limits import Limits
from convgen.bench.verdict import Comparison, Verdict
from convgen.cli import bench
from convgen.toolchain import host
from support import cli
from support.specs import BLUR, SCALE, saved

QUICKLY = "--seconds", 0.001, "--threads", 1
STEADY = {"noise": 0.01, "least_seconds": None, "limited_by": "memory", "share_of_limit": 1}
FOREIGN = "neon" if host.MACHINE == "x86_64" else "avx2"
PORTS = {
    "name": "ports",
    "inputs": {
        "image": {"shape": ["H", "W", 3], "layout": "HWC", "dtype": "uint8"},
        "mask": {"shape": ["H", "W"], "dtype": "uint8"},
        "other": {"shape": [None, 4], "dtype": "uint8"},
    },
    "ops": [
        {"op": "multiply", "from": ["image", "mask"]},
        {"op": "slice", "name": "corner", "height": [0, 3], "width": [-4, None]},
    ],
    "outputs": ["corner", "other"],
}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(timing, "measure_limits", lambda *_: Limits(1e9, 1e-6))
    monkeypatch.setitem(timing.DEFAULT_EXTENTS, 2, (1, 9, 9))
    saved(tmp_path, BLUR), saved(tmp_path, SCALE)


def taking(seconds, **fields):
    return STEADY | {"seconds": seconds, "gigabytes_per_second": 1} | fields


@pytest.mark.parametrize(
    ("old", "attempts", "verdict", "doubt"),
    [
        (taking(1), [taking(1.09)], "no slower", ""),
        (taking(1), [taking(0.5)], "no slower", ""),
        (taking(1), [taking(2), taking(1)], "no slower", ""),
        (taking(1), [taking(1.05, least_seconds=0.5)], "no slower", ""),
        (taking(1), [taking(1.2)] * 3, "slower", ""),
        (taking(1), [taking(2, noise=5)] * 3, "slower", ""),
        (taking(1), [taking(3, least_seconds=1.5)] * 3, "slower", ""),
        (taking(1, least_seconds=0.5), [taking(1.2)] * 3, "slower", ""),
        (taking(1), [taking(1.3, noise=0.2)] * 3, "can't tell", "rounds differ"),
        (taking(1), [taking(4, least_seconds=0.5)] * 3, "can't tell", "machine is busy"),
        (taking(1), [taking(1.3), taking(1.3), taking(1.4, noise=1)], "can't tell", "rounds"),
        (taking(1), [taking(1.4, gigabytes_per_second=0.7)] * 3, "can't tell", "limit has fallen"),
        (taking(1, least_seconds=0.4), [taking(0.9)], "can't tell", "baseline was timed on a busy"),
    ],
)
def test_against_a_baseline(monkeypatch, old, attempts, verdict, doubt):
    clock = iter([old, *attempts])
    monkeypatch.setattr(bench, "measure", lambda *a: replace(timing.measure(*a), **next(clock)))
    command = "bench", "blur.yaml", *QUICKLY, "--save", "b.json"
    assert ("was busy" in cli(*command).err) == bool(old["least_seconds"])
    finished = cli(*command, "--baseline", "b.json", status=int(verdict == "slower"))
    last = attempts[-1]["seconds"]
    assert next(clock, None) is None
    assert f"{last - 1:+.0%}" in finished.out and f"  {verdict}" in finished.out
    assert ("can't tell" in finished.err) == bool(doubt) and doubt in finished.err
    kept = json.loads(Path("b.json").read_text())["results"][0]["seconds"]
    assert kept == (1 if last > 1.1 else last)


def test_a_baseline_of_other_work_is_an_error():
    cli("bench", "blur.yaml", *QUICKLY, "--save", "b.json")
    options = *QUICKLY, "--baseline", "b.json"
    assert "has no scale" in cli("bench", "scale.yaml", *options, status=2).err
    assert "not both" in cli("bench", "blur.yaml", *options, "--sources", ".", status=2).err


@pytest.mark.parametrize(
    ("own", "machine", "cpus", "expected"),
    [(1, 1, 2, 0), (1, 2, 2, 1), (1, 2, 11, 0.1), (0.5, 0.5, 8, 0.5), (0.25, 0, 0, 0.75)],
)
def test_the_load_is_time_spent_waiting_or_taken_by_others(
    monkeypatch, own, machine, cpus, expected
):
    now = 0
    clocks = SimpleNamespace(
        perf_counter=lambda: now, thread_time=lambda: now * own, process_time=lambda: now * own
    )
    monkeypatch.setattr(load, "time", clocks)
    monkeypatch.setattr(
        load, "_working_seconds", lambda: dict.fromkeys(range(cpus), now * machine / max(cpus, 1))
    )
    meter = load.LoadMeter()
    now = 1
    assert meter.load(threads=1) == pytest.approx(expected)


def busy_machine(seed):
    """Runs work in slices of 3 ms between other programs', at a speed that drifts by half."""
    rng, state = random.Random(seed), SimpleNamespace(slice=0.003, slowness=1)

    def run(work):
        state.slowness = min(max(state.slowness + rng.gauss(0, 0.01), 1), 1.5)
        seconds = work * state.slowness
        state.slice -= seconds
        while state.slice < 0:
            seconds += rng.choice([0.003, 0.006])
            state.slice += 0.003
        return seconds

    return run


@pytest.mark.parametrize("call", [0.0004, 0.0015, 0.003, 0.02, 0.3])
@pytest.mark.parametrize(("factor", "verdict"), [(1, "no slower"), (1.25, "slower")])
def test_taking_turns_sees_through_a_busy_machine(call, factor, verdict):
    verdicts = [
        paired.race(partial(run, call), partial(run, call * factor), 0.5, 0.1).verdict
        for run in map(busy_machine, range(20))
    ]
    assert set(verdicts) <= {verdict, "can't tell"} and verdicts.count(verdict) >= 18


def test_taking_turns_says_when_it_cant_tell():
    rng = random.Random(0)
    found = paired.race(partial(rng.uniform, 1, 3), partial(rng.uniform, 1.1, 3.3), 0.5, 0.1)
    assert found.verdict == "can't tell" and "--seconds" in found.doubt


@pytest.mark.parametrize(("saving", "change", "status"), [(0, 0, 0), (0.2, 0.25, 1), (-1, -0.5, 0)])
def test_the_c_in_the_folder_is_what_the_new_c_is_held_to(monkeypatch, saving, change, status):
    cli("generate", "blur.yaml", "--target", "portable")
    source, tally = Path("build/blur/blur.c"), Path("tally")
    source.write_text(
        source.read_text().replace("\nint blur_run(", "\nstatic int inner(")
        + """
        #include <stdio.h>
        int blur_run(const void *p, const float *x, float *y, void *work,
            int64_t n, int64_t h, int64_t w, int threads, size_t from, size_t to)
        {
            FILE *tally = fopen("tally", "a");
            fputc('|', tally);
            fclose(tally);
            return inner(p, x, y, work, n, h, w, threads, from, to);
        }"""
    )
    ticks = itertools.count()
    timer = partial(timeit.Timer, timer=lambda: next(ticks) - saving * tally.stat().st_size)
    monkeypatch.setattr(paired, "timeit", SimpleNamespace(Timer=timer))
    finished = cli("bench", "blur.yaml", *QUICKLY, "--sources", "build", "--json", status=status)
    (result,) = json.loads(finished.out)["results"]
    assert (result["target"], result["change"]) == ("portable", pytest.approx(change))
    assert ("slower than build" in finished.err) == bool(status)


@pytest.mark.parametrize(("busy", "verdict"), [(0, "no slower"), (1, "can't tell")])
def test_waiting_threads_hide_no_slowdown(monkeypatch, busy, verdict):
    races = iter([Comparison(0, Verdict.NO_SLOWER), Comparison(0.25, Verdict.SLOWER)])
    monkeypatch.setattr(paired, "race", lambda *_: next(races))
    monkeypatch.setattr(load.LoadMeter, "load", lambda *_: busy)
    cli("generate", "scale.yaml", "--target", "portable")
    options = "--seconds", 0.001, "--threads", 2, "--sources", "build"
    assert verdict in cli("bench", "scale.yaml", *options).out


def test_a_library_packs_and_runs_the_kernel():
    library = Library("scale", convgen.generate(SCALE, "portable"))
    x = np.arange(24, dtype=np.float32).reshape(2, 2, 2, 3)
    _, output = buffers = list(map(aligned_bytes, library.buffer_bytes([x], 1)))
    library.caller(np.array([([2, 3],)], library.weights_dtype), [x], buffers, 1)
    expected = convgen.reference(SCALE, x, {"weight": [2, 3]})
    np.testing.assert_array_equal(output.view(np.float32), expected.ravel())


def test_a_library_of_several_inputs_and_outputs():
    library, rng = Library("ports", convgen.generate(PORTS, "portable")), np.random.default_rng(0)
    shapes = [(5, 7, 3), (5, 7), (2, 4)]
    inputs = [rng.integers(0, 9, shape, np.uint8) for shape in shapes]
    _, *outputs = buffers = list(map(aligned_bytes, library.buffer_bytes(inputs, 1)))
    library.caller(np.zeros(1, library.weights_dtype), inputs, buffers, 1)
    for output, expected in zip(outputs, convgen.reference(PORTS, *inputs), strict=True):
        np.testing.assert_array_equal(output, expected.ravel())
    with pytest.raises(Incomparable, match="the height of mask must be 5"):
        library.buffer_bytes([inputs[0], inputs[1][:4], inputs[2]], 1)


@pytest.mark.thorough
def test_old_c_may_have_fewer_outputs_but_not_fewer_inputs(tmp_path):
    cli("generate", saved(tmp_path / "old", PORTS, outputs=["corner"]), "--target", "portable")
    options = *QUICKLY, "--sources", "build", "--tolerance", 1e9
    assert "no slower" in cli("bench", saved(tmp_path, PORTS), *options).out
    cli("generate", saved(tmp_path / "old", BLUR, name="ports"), "--target", "portable")
    message = cli("bench", "ports.yaml", *options, status=2).err
    assert "takes 1-channel float32 in HW, not 3-channel uint8 in HWC and 1-channel" in message


def test_old_c_may_have_other_weights_and_outputs(tmp_path):
    ops = [{"op": "conv2d", "filters": 5, "kernel": 1, "bias": True}]
    cli("generate", saved(tmp_path / "old", SCALE, ops=ops), "--target", "portable")
    command = "bench", "scale.yaml", "blur.yaml", *QUICKLY, "--sources", "build", "--tolerance", 1e9
    finished = cli(*command)
    assert "no slower" in finished.out and "can't compare with build/blur" in finished.err
    Path("build/scale/scale.weights").write_bytes(bytes(59))
    assert "has 59 bytes, and its C takes 60" in cli(*command, status=2).err


@pytest.mark.parametrize(
    ("fields", "target", "reason"),
    [
        ({"input": {"shape": ["H", "W", 2], "layout": "HWC"}}, "portable", "takes 2-channel"),
        ({"input": {"shape": [1, 2, 5, 5], "layout": "NCHW"}}, "portable", "must be 5"),
        ({}, FOREIGN, f"it is for {FOREIGN}"),
    ],
)
def test_c_that_cant_do_the_work_is_not_timed(tmp_path, fields, target, reason):
    cli("generate", saved(tmp_path / "old", SCALE, **fields), "--target", target)
    command = "bench", "scale.yaml", *QUICKLY, "--sources", "build"
    assert reason in cli(*command, status=2).err
    shutil.rmtree("build")
    assert "no such folder" in cli(*command, status=2).err
