import json
import re
from dataclasses import replace

import pytest

from convgen.bench import timing
from convgen.bench.limits import Limits
from convgen.cli import bench
from support import ROOT, SPECS, cli
from support.specs import BLUR, saved


@pytest.mark.parametrize("spec", SPECS, ids=lambda path: path.stem)
def test_explain_shows_all_that_its_json_holds(spec):
    text, plan = cli("explain", spec).out, json.loads(cli("explain", spec, "--json").out)
    assert all(key in text for stage in plan["stages"] for key in stage if key != "ops")
    assert all(op["name"] in text for op in plan["ops"])
    assert not re.search(r"[{}]|None|\[\[", text)


def test_explain_shows_each_stage_of_a_transposed_convolution(tmp_path):
    op = {"op": "conv_transpose2d", "filters": 2, "kernel": 3, "stride": 2}
    spec = saved(tmp_path, BLUR, input={"shape": [8, "H", "W"], "layout": "CHW"}, ops=[op])
    taps = re.findall(r"taps +(\d, \d)", cli("explain", spec).out)
    assert taps == ["2, 2", "2, 1", "1, 2", "1, 1"]


def test_explain_shows_caffes_offsets():
    assert re.search(r"col_offset +1354752", cli("explain", ROOT / "specs/caffe_224.yaml").out)


def test_bench_counts_the_work(tmp_path):
    options = "--shape", "66x130", "--seconds", 0.001, "--threads", 1, "--json"
    (result,) = json.loads(cli("bench", saved(tmp_path, BLUR), *options).out)["results"]
    giga = 1e9 * result["seconds"]
    assert result["gflops"] * giga == pytest.approx(64 * 128 * 9 * 2)
    assert result["gigabytes_per_second"] * giga == pytest.approx((66 * 130 + 64 * 128) * 4)
    assert result["share_of_limit"] > 0


@pytest.mark.parametrize(
    ("times", "noise", "status"),
    [
        ([1.09], 0, 0),
        ([0.5], 0, 0),
        ([1.3], 0.2, 0),
        ([2, 1], 0, 0),
        ([1.2, 1.2, 1.2], 0.01, 1),
        ([2, 2, 2], 5, 1),
    ],
)
def test_a_slowdown_fails_if_it_lasts_and_is_beyond_the_noise(
    tmp_path, monkeypatch, times, noise, status
):
    clock = iter([1, *times])

    def measure(*arguments):
        return replace(timing.measure(*arguments), seconds=next(clock), noise=noise)

    monkeypatch.setattr(timing, "measure_limits", lambda *_: Limits(1e9, 1e-6))
    monkeypatch.setattr(bench, "measure", measure)
    command, baseline = ["bench", saved(tmp_path, BLUR), "--seconds", 0.001], tmp_path / "b.json"
    cli(*command, "--shape", "9x9", "--save", baseline)
    command += ["--baseline", baseline]
    output = cli(*command, "--shape", "9x9", "--save", baseline, status=status).out
    assert f"{times[-1] - 1:+.0%}" in output
    assert json.loads(baseline.read_text())["results"][0]["seconds"] == (1 if status else times[-1])
    clock = iter([1])
    assert "has no blur" in cli(*command, "--shape", "8x8", status=2).err
