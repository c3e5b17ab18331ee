"""The generated C, as part of someone else's project."""

from itertools import cycle

import numpy as np
import pytest
from PIL import Image

import convgen
from convgen.targets import TARGETS as ALL_TARGETS
from convgen.toolchain import host
from convgen.toolchain.compiler import compiler_at, threaded
from support import ROOT, SPECS, cli, execute
from support.commands import tool
from support.convolutions import conv, spec_of
from support.marks import quick_if, thorough
from support.specs import BLUR, SCALE, saved

STRICT = "-Wall", "-Wextra", "-Werror"
COMPILABLE = [name for name, t in ALL_TARGETS.items() if t.machine in (None, host.MACHINE)]
FOREIGN = ("aarch64", "neon") if host.MACHINE == "x86_64" else ("x86_64", "avx2")
UNLIKE_SPECS = "gaussian.yaml", "lines.yaml", "shuffle_pytorch.yaml"
# Targets take turns, as every pair would take too long.
each_spec_on_some_target = pytest.mark.parametrize(
    ("spec", "target"),
    quick_if(
        lambda spec, _: spec in UNLIKE_SPECS, zip((path.name for path in SPECS), cycle(COMPILABLE))
    ),
)


def generated(spec, folder, *options):
    cli("generate", spec, "-o", folder, *options)
    return folder / spec.stem / f"{spec.stem}.c"


@each_spec_on_some_target
def test_gcc_has_no_warnings_and_only_the_entry_points_are_exported(spec, target, tmp_path):
    source = generated(ROOT / "specs" / spec, tmp_path, "--target", target)
    flags = "-O2", "-std=c11", "-fopenmp", "-fno-pie", "-Wstack-usage=32768"
    execute(tool("gcc"), *STRICT, *flags, "-c", source, "-o", tmp_path / "kernel.o")
    execute(tool("g++"), *STRICT, "-fsyntax-only", "-xc++", source)
    for *_, kind, name in map(str.split, execute("nm", tmp_path / "kernel.o").splitlines()):
        assert kind in "Ttr" or kind == "U", f"{name} is mutable"
        assert kind != "T" or name.startswith(f"{source.stem}_")
        assert "alloc" not in name


def test_gcc_has_no_warnings_where_all_tensors_are_ports(tmp_path):
    inputs = {"a": {"shape": ["H", "W"]}, "b": {"shape": ["P", "Q"]}}
    ops = [{"op": "affine", "name": f"{name}2", "from": name, "weight": 2} for name in inputs]
    spec = {"name": "k", "inputs": inputs, "ops": ops, "outputs": ["a2", "b2"]}
    source = generated(saved(tmp_path, spec), tmp_path)
    execute(tool("gcc"), *STRICT, "-O2", "-c", source, cwd=tmp_path)


@each_spec_on_some_target
def test_clang_has_no_warnings(spec, target, tmp_path):
    source = generated(ROOT / "specs" / spec, tmp_path, "--target", target)
    openmp = [flag for flag in threaded(compiler_at(tool("clang"))).flags if flag == "-fopenmp"]
    execute("clang", *STRICT, "-fsyntax-only", "-std=c11", source)
    execute("clang", *STRICT, "-fsyntax-only", "-xc++", *openmp, source)


@pytest.mark.parametrize("spec", ["sharpen", thorough("espcn")])
def test_clang_compiles_the_arm_dot_product_without_flags(spec, tmp_path):
    tool("aarch64-linux-gnu-gcc")  # for its C library's headers
    source = generated(ROOT / f"specs/{spec}.yaml", tmp_path, "--target", "neon_dot")
    execute(tool("clang"), *STRICT, "--target=aarch64-linux-gnu", "-c", source, cwd=tmp_path)


@pytest.mark.parametrize(
    ("target", "flags"),
    [
        *(("neon_dot", f"-mcpu={cpu}") for cpu in ("cortex-a78ae", "neoverse-n1", "a64fx")),
        *(("neon_dot", f"-march={arch}") for arch in ("armv8-a+crypto", "armv8.4-a", "armv9-a")),
        ("avx2", "-march=x86-64-v4 -masm=intel"),
        ("avx512_vnni", "-march=haswell -mno-avx"),
    ],
)
def test_gcc_compiles_under_the_users_cpu_flags(target, flags, tmp_path):
    gcc = tool(f"{ALL_TARGETS[target].machine}-linux-gnu-gcc")
    source = generated(ROOT / "specs/gaussian.yaml", tmp_path, "--target", target)
    execute(gcc, *STRICT, "-Og", *flags.split(), "-c", source, cwd=tmp_path)


@pytest.mark.thorough
def test_the_other_architecture(tmp_path):
    machine, target = FOREIGN
    tool(f"qemu-{machine}"), tool(f"{machine}-linux-gnu-gcc")
    options = "--target", target, "--shape", "H=20", "--sanitize"
    assert "under QEMU" in cli("verify", saved(tmp_path, BLUR), *options).out


def test_two_kernels_in_one_cpp_program(tmp_path):
    sources = [generated(saved(tmp_path, spec), tmp_path) for spec in (BLUR, SCALE)]
    (tmp_path / "main.cpp").write_text("""
        #include <cstdio>
        #include <vector>
        #include "blur/blur.h"
        #include "scale/scale.h"
        int main() {
            std::vector<float> x(18, 1.0f), y(18);
            const scale_weights weights = {{2, 3}};
            std::vector<char> a(scale_packed_bytes()), b(blur_packed_bytes());
            std::vector<char> work(scale_workspace_bytes(1, 3, 3, 1)
                + blur_workspace_bytes(1, 6, 3, 1));
            if (scale_pack(&weights, a.data()) || blur_pack(nullptr, b.data())
                || scale_run(a.data(), x.data(), y.data(), work.data(), 1, 3, 3, 1, 0, 0)
                || blur_run(b.data(), y.data(), x.data(), work.data(), 1, 6, 3, 1, 0, 0))
                return 1;
            std::printf("%g %g %g %g", x[0], x[1], x[2], x[3]);
        }
    """)
    execute(
        tool("g++"),
        *STRICT,
        "-O2",
        "main.cpp",
        "-xc",
        sources[0],
        "-xc++",
        sources[1],
        cwd=tmp_path,
    )
    assert execute(tmp_path / "a.out") == "32 36 44 48"


@pytest.mark.parametrize("builder", ["cc", thorough("cmake")])
def test_the_example_program(builder, tmp_path):
    spec, example = ROOT / "specs/espcn.yaml", ROOT / "examples/c"
    source = generated(spec, tmp_path)
    if builder == "cc":
        inputs = f"-I{source.parent}", example / "upscale.c", source
        execute("cc", *STRICT, "-O2", *inputs, "-o", tmp_path / "upscale")
    else:
        execute(tool("cmake"), example, f"-DKERNEL_DIR={source.parent}", cwd=tmp_path)
        execute("cmake", "--build", tmp_path)
    with Image.open(ROOT / "specs/photo.jpg") as photo:
        small = photo.resize((75, 50))
    small.save(tmp_path / "in.ppm")
    execute("./upscale", source.with_suffix(".weights"), "in.ppm", "out.ppm", 2, cwd=tmp_path)
    with Image.open(tmp_path / "out.ppm") as large:
        expected = convgen.reference(spec, np.asarray(small))
        np.testing.assert_allclose(np.asarray(large, int), expected, atol=1)


@pytest.mark.thorough
def test_the_example_with_its_own_threads(tmp_path):
    spec = ROOT / "specs/espcn.yaml"
    source = generated(spec, tmp_path)
    inputs = f"-I{source.parent}", ROOT / "examples/c/pool.c", source
    flags = "-O2", "-ffp-contract=off", "-pthread"
    execute("cc", *STRICT, *flags, *inputs, "-o", tmp_path / "pool")
    with Image.open(ROOT / "specs/photo.jpg") as photo:
        photo.save(tmp_path / "in.ppm")
        expected = convgen.compile(spec)(np.asarray(photo))
    execute("./pool", source.with_suffix(".weights"), "in.ppm", "out.ppm", 5, cwd=tmp_path)
    with Image.open(tmp_path / "out.ppm") as large:
        np.testing.assert_array_equal(np.asarray(large), expected)


@pytest.mark.parametrize(
    ("name", "target"), [("lines", "avx2"), ("shuffle_pytorch", "neon"), ("caffe_224", "avx512")]
)
def test_golden_c(golden, name, target):
    files = convgen.generate(ROOT / f"specs/{name}.yaml", target)
    golden(f"{name}.{target}.c", files[f"{name}.c"])


def test_golden_c_of_winograd(golden):
    spec = spec_of([conv(8, algorithm="winograd", activation="relu")], 8, 4, 4, 1)
    golden("winograd.portable.c", convgen.generate(spec, "portable")["k.c"])


def test_golden_c_of_a_network(golden):
    ops = [
        conv(8, 1, name="expand", activation="relu"),
        conv(8, groups=8, name="depthwise"),
        {"op": "add", "name": "skip", "from": ["depthwise", "expand"]},
        {"op": "upsample", "name": "enlarge", "scale": 2},
    ]
    golden("network.avx2.c", convgen.generate(spec_of(ops, 3), "avx2")["k.c"])
