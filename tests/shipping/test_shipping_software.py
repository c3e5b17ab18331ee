"""AVX-512 C on machines that lack it."""

import re
import shlex

import numpy as np
import pytest
import yaml

import convgen
from convgen.targets import TARGETS
from convgen.toolchain import host, software
from convgen.toolchain.compiler import find_compiler
from convgen.toolchain.objects import host_sources
from convgen.verify import Failure
from support import ROOT, Checked, cli, execute
from support.commands import tool
from support.filters import filter_spec
from support.specs import SCALE, saved

VNNI = TARGETS["avx512_vnni"]
HAS_HARDWARE = not host.lacking(VNNI)
(HEADER,) = host_sources(software.HEADER).values()
INSTRUCTIONS = re.findall(r"^SOFT_FUNCTION (\w+) (\w+)\((.*?)\)", HEADER, re.MULTILINE)
# Its partial vectors end at an inaccessible page.
FLOATS = {
    "name": "floats",
    "input": {"shape": [1, 9, 21, 3], "layout": "NHWC"},
    "ops": [{"op": "conv2d", "filters": 19, "kernel": 3, "activation": "tanh"}],
}
BYTES = filter_spec("uint8", {"weight": [[1, -2, 3], [4, 120, 60], [70, 8, -9]], "qbits": 8})
SHAPES = [(FLOATS, None), (BYTES, (11, 150, 1))]


@pytest.fixture
def lesser_cpu(monkeypatch):
    monkeypatch.setattr(host, "__cpu_features__", {})


def replacing(old, new):
    def edit(files):
        assert any(old in text for text in files.values())
        files.update({name: text.replace(old, new) for name, text in files.items()})

    return edit


def test_every_instruction_in_the_templates_has_a_software_form():
    # The filters' header has branches for other targets, so it is read as it is rendered.
    others = ("avx2.h", "neon.h.j2", "x86.h.j2", software.HEADER)
    paths = [path for path in (ROOT / "templates").rglob("*") if path.name not in others]
    texts = [path.read_text() for path in paths if path.suffix in (".c", ".h", ".j2")]
    for target in filter(software.covers, TARGETS.values()):
        texts += convgen.generate(BYTES, target.name).values()
    text = software.rewritten({"all": "\n".join(texts)})["all"]
    used = set(re.findall(r"\b(_mm\d*_\w+|__builtin_ia32_\w+)\(", text))
    used |= {f"_mm512_{name}" for name in re.findall(r"(?<!define )CG_X86\((\w+)", text)}
    assert used == {name for _, name, _ in INSTRUCTIONS}
    assert not re.findall(r'__asm__.*"[=+]?[vxk]".*', text)


def test_an_instruction_without_a_software_form_does_not_compile(lesser_cpu):
    edit = replacing("return _mm512_set1", "_mm_lfence(); return _mm512_set1")
    with pytest.raises(convgen.BuildError, match="_mm_lfence"):
        Checked(FLOATS, "avx512", edit=edit)


def operand(number, parameter):
    kind = parameter.rpartition(" ")[0]
    if "*" in parameter:
        return "(void *)pool[3]"
    return "PICKS" if kind == "int" else f"*({kind} *)pool[{number}]"


def exercise(result, name, parameters):
    """Lines of instructions.c's calls.h."""
    operands = [operand(*pair) for pair in enumerate(parameters.split(", ")) if pair[1] != "void"]
    call = f"{name}({', '.join(operands)});"
    if result != "void":
        call = f"*({result} *)pool[3] = {call}"
    if "fmadd" in name:
        call += f" SAME_NANS({'double' if name.endswith('pd') else 'float'})"
    picks = ["0x1b", "0x44", "0xd2", "0xee"] if "PICKS" in call else [""]
    return "".join(f'TRY("{name}", {call.replace("PICKS", pick)})\n' for pick in picks)


@pytest.mark.skipif(not HAS_HARDWARE, reason="needs a CPU with AVX-512 VNNI to compare with")
def test_each_instruction_gives_the_hardwares_bits():
    calls = "".join(exercise(*instruction) for instruction in INSTRUCTIONS)
    source = (ROOT / "tests/shipping/instructions.c").read_text()
    files = {"instructions.c": source, "calls.h": calls}

    def digests(compiler, files):
        compiled = compiler.compile("instructions.c", files, "-fno-strict-aliasing")
        return execute(compiler.program("instructions", [compiled])).splitlines()

    real = digests(find_compiler().with_flags(*(f"-m{name}" for name in VNNI.features)), files)
    assert len(real) == calls.count("TRY")
    assert digests(software.compiler_for(find_compiler()), software.rewritten(files)) == real


@pytest.mark.parametrize(("spec", "shape"), SHAPES, ids=["floats", "bytes"])
@pytest.mark.parametrize(("machine", "cpu"), [("aarch64", "cortex-a53"), ("x86_64", "Nehalem")])
@pytest.mark.thorough
def test_kernels_give_the_same_bits_on_other_cpus(spec, shape, machine, cpu, monkeypatch):
    """They are compared with the hardware's where this CPU has it."""
    qemu, gcc = tool(f"qemu-{machine}"), tool(f"{machine}-linux-gnu-gcc")
    expected = Checked(spec, VNNI.name).random(shape)
    monkeypatch.setattr(host, "__cpu_features__", {})
    monkeypatch.setenv("CC", f"{gcc} -static")
    kernel = Checked(spec, VNNI.name)
    kernel.checker.command = [qemu, "-cpu", cpu, *kernel.checker.command]
    np.testing.assert_array_equal(kernel.random(shape).view("u1"), expected.view("u1"))


@pytest.mark.parametrize(
    ("case", "old", "new", "message"),
    [
        (0, "_storeu_ps(to, cg_first_lanes(count)", "_storeu_ps(to, 0xffff", "outside its buffers"),
        (0, "_fmadd_ps(a, b, c)", "_fmadd_ps(a, c, b)", "unlike the reference"),
        (1, "vpdpbusd", "vpdpwssd", "unlike the reference"),
    ],
)
def test_a_planted_fault_is_found(lesser_cpu, case, old, new, message):
    spec, shape = SHAPES[case]
    with pytest.raises(Failure, match=message):
        Checked(spec, VNNI.name, edit=replacing(old, new)).random(shape)


def test_emulation_can_be_forced_on_committed_c(tmp_path):
    spec = saved(tmp_path, FLOATS)
    cli("generate", spec, "-o", tmp_path, "--target", "avx512")
    header = tmp_path / "floats/convgen-simd-avx512.h"
    # A fault that only the software form has.
    fault = "#ifdef SOFT_FUNCTION\n#define _mm512_fmadd_ps(a, b, c) (c)\n#endif\n"
    header.write_text(header.read_text().replace("typedef float", fault + "typedef float", 1))
    report = cli("verify", spec, "--sources", tmp_path, "--emulate", status=1).out
    assert "FAILED  floats (avx512 in software)" in report
    assert report.rstrip().endswith("--emulate")


def test_the_example_workflow_checks_avx512_c_on_a_lesser_runner(lesser_cpu, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved(tmp_path / "specs", SCALE, input={"shape": [1, 2, 3, 21], "layout": "NCHW"})
    cli("generate", "specs", "-o", "generated", "--target", VNNI.name)
    workflow = yaml.safe_load((ROOT / "examples/ci/kernels.yml").read_text())
    steps = workflow["jobs"]["check"]["steps"]
    commands = [step["run"] for step in steps if "committed C" in step.get("name", "")]
    _, verified = (cli(*shlex.split(command)[1:]).out for command in commands)
    assert verified.startswith("ok      scale (avx512_vnni in software)")
