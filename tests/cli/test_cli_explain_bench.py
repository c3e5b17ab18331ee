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
