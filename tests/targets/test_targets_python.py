"""Kernels, modules and commands with several targets."""

import json
import pickle
import shutil
import sys

import numpy as np
import pytest

import convgen
from convgen import api
from convgen.toolchain import host
from support import cli, execute, python
from support.specs import BLUR, SCALE, saved

pytestmark = pytest.mark.skipif("avx2" not in host.runnable_targets(), reason="needs AVX2")
FLEET = ["portable", "neon", "avx2"]
OPTIONS = [word for target in FLEET for word in ("--target", target)]
X = np.ones((1, 2, 1, 1), np.float32)
USE = (
    "import scale; k = scale.kernel.bind(weight=[2, 3]); print(k.target, k([[[[1]], [[1]]]]).sum())"
)


@pytest.fixture(autouse=True)
def spec(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return saved(tmp_path / "specs", SCALE)


def test_a_kernel_runs_the_best_and_is_cached_and_pickled(monkeypatch):
    kernel = convgen.compile(SCALE, target=iter(FLEET)).bind(weight=[2, 3])
    assert kernel.signature.targets == ("avx2", "portable")
    monkeypatch.delattr(api, "make_plan")
    assert convgen.compile(SCALE, target=FLEET[::-1]).target == "avx2"
    copy = pickle.loads(pickle.dumps(kernel))
    assert copy.signature == kernel.signature
    assert (copy.target, copy(X).sum()) == (kernel.target, kernel(X).sum()) == ("avx2", 5)


def test_a_cpu_with_none_of_the_targets_is_told_of_the_least(monkeypatch):
    monkeypatch.setattr(host, "__cpu_features__", {})
    with pytest.raises(convgen.BuildError, match="even the target avx2, which needs avx2, fma"):
        convgen.compile(SCALE, target=["avx512", "avx2", "neon"])


def test_a_module_holds_the_targets_of_its_architecture(spec):
    finished = cli("build", spec, *OPTIONS)
    assert "for avx2, neon, portable" in finished.out and "only its C has neon" in finished.err
    assert python(USE, cwd="build") == "avx2 5.0\n"


@pytest.mark.thorough
def test_a_module_chooses_where_it_is_imported(spec):
    qemu = shutil.which("qemu-x86_64") or pytest.skip("qemu-x86_64 is not installed")

    def on(cpu, code=USE):
        return execute(qemu, "-cpu", cpu, sys.executable, "-c", code, cwd="build").splitlines()[0]

    cli("build", spec, *OPTIONS)
    assert on("SandyBridge") == "portable 5.0"
    cli("build", spec, "--target", "avx512", "--target", "avx2")
    assert on("Haswell") == "avx2 5.0"
    refused = on("SandyBridge", "try: import scale\nexcept ImportError as error: print(error)")
    assert refused.startswith("scale needs avx2, fma")


def test_a_folder_keeps_its_targets_and_a_new_kernel_joins_them(spec, tmp_path):
    cli("generate", spec, *OPTIONS)
    saved(spec.parent, BLUR)
    assert cli("generate", "specs").out.count("for avx2, neon, portable") == 2
    cli("generate", "specs", "--check")
    cli("generate", "specs", "--check", "--target", "avx2", status=1)
    part = tmp_path / "build/scale/convgen-scale.neon.h"
    part.write_text(part.read_text() + "int extra;\n")
    assert (
        "changed: build/scale/convgen-scale.neon.h"
        in cli("generate", spec, "--check", status=1).out
    )

    note = cli("generate", spec, "--target", "avx2").err
    assert "again with --target avx2 --target neon --target portable" in note
    assert {path.name for path in part.parent.iterdir()} == set(convgen.generate(spec, "avx2"))


def test_explain_gives_the_plan_that_runs_and_then_the_others(spec):
    plan = json.loads(cli("explain", spec, "--json", *OPTIONS).out)
    alone = [json.loads(cli("explain", spec, "--json", "--target", t).out) for t in FLEET[::-1]]
    assert plan == alone[0] | {"other_targets": alone[1:]}
    assert plan == json.loads(json.dumps(convgen.explain(spec, FLEET)))
    text = cli("explain", spec, *OPTIONS).out
    assert [line.split()[-1] for line in text.splitlines() if "openmp on" in line] == FLEET[::-1]


@pytest.mark.thorough
def test_bench_compares_each_target_that_runs_with_its_own_c(spec):
    cli("generate", spec, *OPTIONS)
    quick = "--shape", "N=1,H=8,W=8", "--seconds", 0.001, "--tolerance", 10_000, "--json"
    finished = cli("bench", spec, "--sources", "build", *OPTIONS, *quick)
    results = json.loads(finished.out)["results"]
    assert [each["target"] for each in results if "verdict" in each] == ["avx2", "portable"]
    assert "not timed for neon" in finished.err
