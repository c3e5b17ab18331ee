import json
import os
import re
import subprocess
import sys
from functools import partial

import pytest

import convgen
from support import ROOT, SPECS, cli
from support.specs import BLUR, saved


@pytest.mark.parametrize("spec", SPECS, ids=lambda path: path.stem)
def test_explain_shows_all_that_its_json_holds(spec):
    text = cli("explain", spec, "--details").out
    plan = json.loads(cli("explain", spec, "--json").out)
    assert all(key in text for stage in plan["stages"] for key in stage if key != "ops")
    assert all(op["name"] in text for op in plan["ops"])
    assert not re.search(r"[{}]|None|\[\[", text)


def test_explain_shows_each_stage_of_a_transposed_convolution(tmp_path):
    op = {"op": "conv_transpose2d", "filters": 2, "kernel": 3, "stride": 2, "algorithm": "im2col"}
    spec = saved(tmp_path, BLUR, input={"shape": [8, "H", "W"], "layout": "CHW"}, ops=[op])
    taps = re.findall(r"taps +(\d, \d)", cli("explain", spec, "--details").out)
    assert taps == ["2, 2", "2, 1", "1, 2", "1, 1"]


def test_explain_shows_caffes_offsets():
    assert re.search(r"col_offset +1354752", cli("explain", ROOT / "specs/caffe_224.yaml").out)


def test_explain_opens_with_time_fusions_and_memory():
    spec = ROOT / "specs/espcn.yaml"
    text, details = (cli("explain", spec, *more).out for more in ([], ["--details"]))
    summary = text.rpartition("\n--details")[0]
    assert details.startswith(summary) and len(text.splitlines()) < 30
    shares = [int(share) for share in re.findall(r"(\d+)% ", text)]
    assert shares == sorted(shares, reverse=True) and sum(shares) == pytest.approx(100, abs=2)
    assert "figures are for 540x960x3" in text and "conv2d + pixel_shuffle + cast" in text
    assert re.search(r"input +1\.6 MB.*\n output +6\.2 MB", text)
    assert "kept_rows" not in text and re.search(r"(?s)\nWords\n.*kept_rows", details)
    assert "superbank" not in details
    assert re.search(r"\n winograd: .*fewer multiplications", text) and "im2col:" not in text


def test_explain_claims_no_fusion_where_there_is_none():
    text = cli("explain", ROOT / "specs/gaussian_3d.yaml").out
    assert "No two ops share a stage" in text and "never reach memory" not in text


@pytest.mark.parametrize("height", [540, 2160])
def test_explain_is_near_the_workspace_that_the_kernel_takes(height):
    spec, shape = ROOT / "specs/espcn.yaml", (height, 2 * height, 3)
    text = cli("explain", spec, "--shape", f"{height}x{2 * height}x3").out
    stated = float(re.search(r"workspace +about ([\d.]+) MB", text)[1]) * 1e6
    assert stated == pytest.approx(convgen.compile(spec).workspace_bytes(shape, threads=1), rel=0.1)


def test_explain_shows_the_integers_of_fractions_unasked(tmp_path):
    ops = [{"op": "filter2d", "weight": [[0.25, 0.5, 0.25]]}]
    text = cli(
        "explain", saved(tmp_path, BLUR, input={"shape": [9, 9], "dtype": "u8"}, ops=ops)
    ).out
    assert re.search(r"qbits +2\b", text) and re.search(r"weights +1 2 1", text)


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


@pytest.mark.thorough
def test_bench_times_the_stages_of_threads_that_wait_for_a_cpu(tmp_path):
    def seconds(threads):
        words = ["bench", saved(tmp_path, BLUR), "--stages", "--json", "--threads", str(threads)]
        on_one_cpu = partial(os.sched_setaffinity, 0, [min(os.sched_getaffinity(0))])
        text = subprocess.check_output(
            [sys.executable, "-m", "convgen", *words], preexec_fn=on_one_cpu
        )
        return json.loads(text)["results"][0]["stages"][0]["seconds"]

    assert seconds(4) > seconds(1) / 5


def test_bench_saves_no_baseline_of_stages(tmp_path):
    saving = "--stages", "--save", tmp_path / "baseline.json"
    assert "nothing to save" in cli("bench", saved(tmp_path, BLUR), *saving, status=2).err
