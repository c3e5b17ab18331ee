import json
import re

import pytest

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


@pytest.mark.parametrize("threads", [1, 2])
def test_bench_times_each_stage(tmp_path, threads):
    ops = [BLUR["ops"][0] | {"name": "blur"}, {"op": "upsample", "name": "larger", "scale": 2}]
    options = saved(tmp_path, BLUR, ops=ops), "--stages", "--shape", "514x514", "--seconds", 0.001
    (result,) = json.loads(cli("bench", *options, "--threads", threads, "--json").out)["results"]
    blur, larger = result["stages"]
    assert (blur["ops"], larger["ops"]) == (["blur"], ["larger"])
    assert blur["gflops"] * 1e9 * blur["seconds"] == pytest.approx(512 * 512 * 9 * 2)
    assert larger["seconds"] > 0 and larger["gflops"] is None
    assert re.search(r"larger +.*\d%.*\n all +\d", cli("bench", *options, "--threads", threads).out)


def test_bench_saves_no_baseline_of_stages(tmp_path):
    saving = "--stages", "--save", tmp_path / "baseline.json"
    assert "nothing to save" in cli("bench", saved(tmp_path, BLUR), *saving, status=2).err
