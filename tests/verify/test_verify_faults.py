"""Faults planted in generated C must be caught."""

import shlex
from xml.etree import ElementTree

import numpy as np
import pytest

import convgen
from convgen.toolchain import host
from convgen.verify.comparing import first_difference
from support import Checked, cli
from support.from_c import plant_in_run
from support.specs import BLUR, SCALE, saved

ARGUMENTS = "packed, input, output, workspace, batch, height, width, threads, 0, output_pitch"
QUICK_TO_COMPILE = [{"op": "affine", "weight": 2}]
BEFORE_RUN = {
    "a wrong offset": ("if (width > 9) ports[0].data = input + 1;", "first difference|crashed"),
    "a dropped tail": (
        f"if (height > 9) return blur_run_rows({ARGUMENTS}, 0, height - 3);",
        "first difference is at",
    ),
    "an over-read": ("(void)((volatile const float *)input)[height * width];", "outside its"),
    "an under-read": ("(void)((volatile const float *)input)[-1];", "outside its buffers"),
    "an overrun": ("((char *)workspace)[-1] = 0;", "before the start of the workspace"),
    "a written input": ("*(volatile float *)input = 0;", "outside its buffers"),
    "an ignored pitch": ("ports[0].pitch = 0;", "padded rows, unlike the run"),
    "filled padding": ("if (output_pitch && height > 3) output[width] = 0;", "between the output"),
}


@pytest.fixture(autouse=True)
def spec(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return saved(tmp_path, BLUR)


def plant(spec, statement):
    cli("generate", spec, "--target", "portable")
    plant_in_run(spec.parent / "build/blur/blur.c", before=statement)


def test_a_row_range_that_writes_a_row_too_many(spec):
    cli("generate", spec, "--target", "portable")
    source = spec.parent / "build/blur/blur.c"
    source.write_text(source.read_text().replace("{first_row, ", "{cg_max(first_row - 1, 0), "))
    assert "for a range of the output" in cli("verify", spec, "--sources", "build", status=1).out


@pytest.mark.parametrize("fault", BEFORE_RUN)
def test_planted_faults(spec, fault):
    statement, findings = BEFORE_RUN[fault]
    plant(saved(spec.parent, BLUR, ops=QUICK_TO_COMPILE), statement)
    assert statement in cli("generate", spec, "--check", status=1).out
    report = cli("verify", spec, "--sources", "build", "--junit", "r.xml", status=1).out
    assert any(finding in report for finding in findings.split("|")), report

    command = shlex.split(report.partition("repeat with: convgen")[2])
    assert cli(*command, status=1).out == report
    suite = ElementTree.parse("r.xml").find("testsuite")
    assert suite.get("failures") == "1" and suite.find("testcase/failure").text in report


@pytest.mark.parametrize(
    ("statement", "finding"),
    [
        ("(void)((volatile const float *)input)[height * width];", "heap-buffer-overflow"),
        ("{ volatile int most = INT32_MAX; most += threads; }", "signed integer overflow"),
    ],
)
def test_the_sanitizers_name_the_line(spec, statement, finding):
    saved(spec.parent, BLUR, ops=QUICK_TO_COMPILE)
    plant(spec, statement.replace("(void)", "volatile float read = "))
    report = cli("verify", spec, "--sources", "build", "--sanitize", status=1).out
    assert finding in report and "blur.c:" in report


def test_a_users_own_reference(spec):
    x = np.random.default_rng(0).random((6, 7), np.float32)
    y = convgen.reference(BLUR, x).astype(float)
    np.save("x.npy", x)
    options = "--input", "x.npy", "--expect", "y.npy", "--target", "portable"
    np.save("y.npy", y)
    assert cli("verify", spec, *options).out.startswith("ok")
    y[2, 3] += 0.01
    np.save("y.npy", y)
    assert "first difference is at [H=2, W=3]" in cli("verify", spec, *options, status=1).out
    np.save("y.npy", y.T)
    assert "shape [4, 5], expected [5, 4]" in cli("verify", spec, *options, status=1).out
    assert "real weights" in cli("verify", saved(spec.parent, SCALE), *options, status=2).err


def test_another_architecture_says_what_to_install(spec, monkeypatch):
    monkeypatch.setenv("PATH", "")
    other = "neon" if host.MACHINE == "x86_64" else "avx2"
    errors = cli("verify", spec, "--target", other, "--junit", "r.xml", status=2).err
    assert "apt install qemu-user gcc-" in errors
    assert ElementTree.parse("r.xml").find("testsuite").get("errors") == "1"


@pytest.mark.parametrize(
    ("actual", "expected", "allowed", "differs"),
    [
        (1.0, 1.4, 0.5, False),
        (1.0, 1.6, 0.5, True),
        (np.nan, 1.0, 0.5, True),
        (1.0, np.nan, 0.5, True),
        (np.nan, np.nan, 0.5, False),
        (np.inf, np.inf, 0.5, False),
        (np.inf, -np.inf, 0.5, True),
        (0.0, -0.0, 0, True),
        (np.uint8(0), np.uint8(255), 1, True),
        (2**62, 2**62 + 1, 0, True),
    ],
)
def test_what_counts_as_a_difference(actual, expected, allowed, differs):
    found = first_difference(np.array([[actual]]), np.array([[expected]]), allowed, "HW")
    assert (found is not None) == differs


def test_ties_in_an_inner_cast_are_allowed_for():
    ops = [
        {"op": "affine", "weight": 0.1},
        {"op": "cast", "dtype": "int16", "scale": 5},
        {"op": "cast", "dtype": "float32", "scale": 100},
    ]
    x = np.arange(-500, 500, dtype=np.float32)[None]
    y = Checked({"input": {"shape": ["H", "W"]}, "ops": ops}, "portable")(x)
    assert np.abs(y - 50 * x).max() == 50


def test_a_report_sent_to_an_open_log_is_added_to_it(spec, tmp_path):
    with (tmp_path / "log").open("w") as log:
        print("earlier", file=log, flush=True)
        cli("verify", spec, "--target", "portable", "--junit", f"/dev/fd/{log.fileno()}")
    assert (tmp_path / "log").read_text().startswith("earlier\n<?xml")


def test_a_pixel_less_its_own_blur_passes_and_a_fault_there_does_not(spec):
    blur = {"op": "filter2d", "weight": [[1 / 9] * 3] * 3, "border": "replicate"}
    saved(spec.parent, BLUR, ops=[blur, {"op": "subtract", "from": ["input", "op0"]}])
    assert cli("verify", spec, "--target", "portable").out.startswith("ok")
    plant(spec, "if (width == 1) { *output = 0.001f; return 0; }")
    assert "input [1, 1]" in cli("verify", spec, "--sources", "build", status=1).out
