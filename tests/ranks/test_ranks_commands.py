"""verify, bench and explain on signals and volumes."""

import json

import numpy as np
import pytest

from convgen.graph import resolve
from convgen.ops import load
from convgen.plan import make_plan
from convgen.plan.estimates import estimated_workspace
from convgen.toolchain.host import find_target
from convgen.verify import samples
from support import cli
from support.convolutions import conv, of_rank, spec_of
from support.from_c import plant_in_run
from support.specs import saved

ranks = pytest.mark.parametrize("rank", [1, 3])


def network(rank):
    ops = [
        conv(8, 3, rank, name="first", stride=2, algorithm="im2col"),
        {"op": "max_pool", "name": "pool", "kernel": 2, "stride": 1, "padding": "same"},
    ]
    return spec_of(ops, 2, layout=of_rank("NCHW", rank))


@ranks
@pytest.mark.parametrize("stride", [1, 2])
def test_the_largest_sample_has_several_bands(rank, stride):
    ops = [conv(16, 3, rank, stride=stride), conv(16, 3, rank), conv(1, 3, rank)]
    spec = load(spec_of(ops, 1, layout=of_rank("NCHW", rank)))
    plan = make_plan(resolve(spec), find_target("avx2"))
    shapes = samples.sample_shapes(spec, plan)[-1]
    first, *others = resolve(spec, shapes).nodes[0].output.extents
    [segment] = plan.schedule.segments
    assert first >= 3 * max(segment.band_pixels / np.prod(others), segment.unit_rows)
    banded, whole = estimated_workspace(plan, plan.graph.sizes_for(shapes))
    assert banded < whole / 2


@ranks
def test_verify_names_the_place_of_a_fault(tmp_path, rank):
    op = {"op": "affine", "weight": 2}
    spec = saved(tmp_path, spec_of([op], 1, layout=of_rank("HW", rank)))
    cli("generate", spec, "-o", tmp_path, "--target", "portable")
    assert "6 sizes" in cli("verify", spec, "--sources", tmp_path).out
    plant_in_run(tmp_path / "k/k.c", after="output[0] += 1;")
    report = cli("verify", spec, "--sources", tmp_path, status=1).out
    assert {1: "at [W=0]", 3: "at [D=0, H=0, W=0]"}[rank] in report


@pytest.mark.thorough
@ranks
def test_verify_gives_one_convolution_hard_data(tmp_path, rank):
    spec = saved(tmp_path, spec_of([conv(4, 3, rank)], 2, layout=of_rank("NHWC", rank)))
    assert "6 sizes, error" in cli("verify", spec).out


@pytest.mark.thorough
@pytest.mark.parametrize(("rank", "extents"), [(1, [16_000]), (3, [64, 64, 64])])
def test_bench_times_the_whole_and_each_stage(tmp_path, rank, extents):
    spec, options = saved(tmp_path, network(rank)), ("--seconds", 0.001, "--threads", 1, "--json")
    [whole] = json.loads(cli("bench", spec, *options).out)["results"]
    assert whole["shape"] == [1, 2, *extents]
    flops = 2 * 8 * 2 * 3**rank * np.prod(extents) / 2**rank
    assert whole["gflops"] * whole["seconds"] * 1e9 == pytest.approx(flops)
    [parts] = json.loads(cli("bench", spec, "--stages", *options).out)["results"]
    assert {name for stage in parts["stages"] for name in stage["ops"]} == {"first", "pool"}


@ranks
def test_explain_speaks_of_the_specs_own_ops_and_axes(tmp_path, rank):
    spec, shape = saved(tmp_path, network(rank)), "x".join(["1", "2", *["10"] * rank])
    summary = cli("explain", spec, "--shape", shape).out
    assert f"conv{rank}d" in summary and "max_pool" in summary and "copy" not in summary
    assert "Caffe's quantities" in summary
    assert "Words" in cli("explain", spec, "--details").out
    plan = json.loads(cli("explain", spec, "--shape", shape, "--json").out)
    caffe = plan["ops"][0]["caffe"]
    assert (caffe["num_axes"], caffe["kernel_dim"]) == (2 + rank, 2 * 3**rank)
    assert caffe["col_buffer_shape"] == [2 * 3**rank, *[5] * rank]


def test_explain_shows_a_volumes_passes_as_its_filter(tmp_path):
    op = {"op": "filter3d", "weight": {"gaussian": [1, 2, 3]}}
    spec = saved(tmp_path, spec_of([op], 1, layout="DHW", dtype="uint16"))
    summary = cli("explain", spec).out
    assert "depth_weights" in summary and "copy" not in summary
    [shown] = json.loads(cli("explain", spec, "--json").out)["ops"]
    assert [len(shown[f"{way}_weights"]) for way in ("depth", "column", "row")] == [9, 17, 25]
