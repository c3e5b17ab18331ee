"""One C library that holds several targets."""

import random
import re
from itertools import cycle

import numpy as np
import pytest

import convgen
from convgen.c_scope import scope_of
from convgen.targets import TARGETS
from convgen.toolchain import host
from support import ROOT, SPECS, cli, execute
from support.commands import tool
from support.convolutions import random_convolution, spec_of
from support.graphs import random_graph
from support.specs import saved

STRICT = "-Wall", "-Wextra", "-Werror"
# They take turns, as one clash would show under most of them.
COMPILERS = "gcc -std=c11 -fopenmp", "clang -xc++", "aarch64-linux-gnu-gcc", "g++ -xc++"
# Its packed weights and its workspace differ from one target to the next.
LAYER = {
    "name": "layer",
    "input": {"shape": [1, 4, 5, 2], "layout": "NHWC"},
    "ops": [
        {"op": "conv2d", "filters": 20, "weight": np.arange(40.0).reshape(20, 2, 1, 1).tolist()}
    ],
}
X = np.arange(40, dtype=np.float32).reshape(1, 4, 5, 2)
MAIN = r"""
#include <stdio.h>
#include <stdlib.h>
#include "layer.h"

int main(void)
{
    float x[40], y[400] = {0};
    for (int i = 0; i < 40; i++)
        x[i] = i;
    void *packed = calloc(1, layer_packed_bytes());
    void *work = malloc(layer_workspace_bytes(1, 4, 5, 1));
    const int packing = layer_pack(NULL, packed);
    const int running = layer_run(packed, x, y, work, 1, 4, 5, 1, 0, 0);
    y[399] = 0;
    const int rows = layer_run_rows(packed, x, y, work, 1, 4, 5, 1, 0, 0, 3, 1);
    if (layer_missing_instructions())
        printf("%d%d%d %s", packing, running, rows, layer_missing_instructions());
    else
        printf("%s %zu", layer_target(), layer_packed_bytes());
    for (int i = 0; !running && i < 400; i++)
        printf(" %.0f", y[i]);
}
"""


def options(*targets):
    return [word for target in targets for word in ("--target", target)]


def written(folder, spec, targets):
    for name, text in (files := convgen.generate(spec, targets)).items():
        (folder / name).write_text(text)
    (source,) = (name for name in files if name.endswith(".c"))
    return folder / source


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    """program(machine, *flags) is MAIN with one library for two architectures, by `cc *.c`."""
    folder, made = tmp_path_factory.mktemp("library"), {}
    written(folder, LAYER, ["avx2", "neon", "portable", "neon_dot", "avx512"])
    (folder / "main.c").write_text(MAIN)

    def make(machine, *flags):
        if (machine, flags) not in made:
            path, gcc = folder / f"program{len(made)}", tool(f"{machine}-linux-gnu-gcc")
            execute(gcc, *STRICT, *flags, "-static", *folder.glob("*.c"), "-o", path)
            made[machine, flags] = path
        return made[machine, flags]

    return make


def assert_ran(target, printed):
    name, packed_bytes, *y = printed.split()
    assert name == target
    assert int(packed_bytes) == convgen.explain(LAYER, target)["packed_bytes"]
    np.testing.assert_array_equal(np.float32(y), convgen.reference(LAYER, X).ravel())


@pytest.mark.parametrize(
    ("machine", "cpu", "target"),
    [
        ("x86_64", "Haswell", "avx2"),
        ("x86_64", "Haswell,-fma", "portable"),
        ("x86_64", "Haswell,-xsave", "portable"),  # a system that does not save AVX's registers
        ("x86_64", "Nehalem", "portable"),
        ("aarch64", "cortex-a76", "neon_dot"),
        ("aarch64", "cortex-a53", "neon"),
    ],
)
def test_each_cpu_runs_the_best_target_that_it_can(program, machine, cpu, target):
    printed = execute(tool(f"qemu-{machine}"), "-cpu", cpu, program(machine))
    assert_ran(target, re.sub("qemu-.*", "", printed))


def test_this_cpu_chooses_as_python_does(program):
    held = ["avx2", "neon", "portable", "neon_dot", "avx512"]
    assert_ran(convgen.explain(LAYER, held)["target"], execute(program(host.MACHINE)))


def test_a_cpu_with_none_of_the_targets_gets_a_status(program):
    without_portable = program("x86_64", "-DCONVGEN_WITH_AVX512", "-DCONVGEN_WITH_AVX2")
    assert execute(tool("qemu-x86_64"), "-cpu", "Nehalem", without_portable) == "111 avx2, fma"


def test_an_architecture_with_none_of_the_targets_does_not_compile(tmp_path):
    source = written(tmp_path, LAYER, ["avx2", "avx512"])
    with pytest.raises(AssertionError, match="none of which suits this architecture"):
        execute(tool("aarch64-linux-gnu-gcc"), "-E", source, "-o", tmp_path / "out")


def test_it_keeps_no_state_and_exports_only_the_entry_points(tmp_path):
    source = written(tmp_path, LAYER, ["native", "portable", "avx2", "neon"])
    execute(tool("gcc"), *STRICT, "-fopenmp", "-fno-pie", "-c", source, "-o", tmp_path / "k.o")
    symbols = [line.split()[-2:] for line in execute("nm", tmp_path / "k.o").splitlines()]
    assert {kind for kind, _ in symbols} <= set("TtrU")
    declared = re.findall(r"\b(layer_\w+)\(", source.with_suffix(".h").read_text())
    assert {name for kind, name in symbols if kind == "T"} == set(declared)


def assert_compiles(source, *compilers):
    for compiler, *flags in map(str.split, compilers):
        execute(tool(compiler), *STRICT, *flags, "-fsyntax-only", source)


@pytest.mark.parametrize("spec", ["espcn", "pva_3x3_uint8", "shuffle_pytorch"])
def test_the_targets_names_do_not_clash(spec, tmp_path):
    assert_compiles(written(tmp_path, ROOT / f"specs/{spec}.yaml", TARGETS), "clang -std=c11")


def test_the_names_that_c_declares():
    scope = scope_of(
        [
            r"""
        #define WIDE(x) \
            int hidden;
        enum { FIRST = sizeof(int), LAST };
        typedef float lanes __attribute__((vector_size(16))), row[4]; /* int comment; */
        typedef struct tag { int field; } record;
        typedef void (*callback)(int parameter);
        static const char *const text = "int quoted;", table[] = {NULL};
        CG_INLINE size_t function(size_t a) { const int local = WIDE(a); return local; }
    """
        ]
    )
    assert scope.macros == ["WIDE"]
    assert " ".join(scope.names) == "FIRST LAST callback function lanes record row table tag text"


def other_specs():
    for layout in ("NCHW", "NHWC"):
        ops = [
            {"op": "max_pool", "kernel": 2},
            {"op": "resize", "scale": 2, "mode": "cubic"},
            {"op": "norm"},
            {"op": "norm", "over": "channels"},
            {"op": "activation", "activation": "gelu"},
            {"op": "reduce", "kind": "mean", "over": "space"},
            {"op": "linear", "filters": 10},
            {"op": "softmax"},
        ]
        yield {"input": {"shape": [1, 16, 16, 16], "layout": layout}, "ops": ops}
    for seed in range(5):
        rng = random.Random(seed)
        yield random_graph(rng, rng.choice(["NCHW", "NHWC"]), ports=True)
        op, channels = random_convolution(rng, rng.choice(["direct", "winograd", "im2col"]))
        yield spec_of([op], channels)


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("spec", "compiler"), list(zip([*other_specs(), *SPECS], cycle(COMPILERS)))
)
def test_no_names_clash(spec, compiler, tmp_path):
    assert_compiles(written(tmp_path, spec, TARGETS), compiler)


def test_the_order_of_targets_and_repeats_change_nothing():
    assert convgen.generate(LAYER, ["avx2", "AVX2"]) == convgen.generate(LAYER, "avx2")
    assert convgen.generate(LAYER, ["neon", "avx2"]) == convgen.generate(LAYER, ("avx2", "neon"))
    with pytest.raises(convgen.BuildError, match="list of targets is empty"):
        convgen.generate(LAYER, [])


def test_verify_finds_a_fault_in_one_target_and_blames_no_other(tmp_path, monkeypatch):
    monkeypatch.setattr(host, "__cpu_features__", {})
    spec = saved(tmp_path, LAYER)
    cli("generate", spec, "-o", tmp_path, *options("avx512", "portable"))
    header = tmp_path / "layer/convgen-simd-portable.h"
    header.write_text(header.read_text().replace("a * b + c", "a * b + c + 1"))
    first, second, repeat = cli("verify", spec, "--sources", tmp_path, status=1).out.splitlines()
    assert first.startswith("ok      layer (avx512 in software)")
    assert second.startswith("FAILED  layer (portable)")
    assert "--target portable --seed" in repeat
    error = cli("verify", spec, "--sources", tmp_path, "--target", "avx2", status=2).err
    assert "is for avx512, portable, and not for avx2" in error


@pytest.mark.thorough
def test_verify_checks_every_target_of_two_architectures(tmp_path):
    tool("qemu-aarch64"), tool("qemu-x86_64"), tool("aarch64-linux-gnu-gcc")
    lines = cli("verify", saved(tmp_path, LAYER), *options(*TARGETS)).out.splitlines()
    assert [re.match(r"ok +layer \((\w+)", line)[1] for line in lines] == list(TARGETS)
