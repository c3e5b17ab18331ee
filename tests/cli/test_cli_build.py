import json
import os
import pathlib
import re
import shutil
import sys
import warnings

import _cffi_backend
import numpy as np
import pytest

import convgen
from convgen.toolchain import host
from support import TARGETS, cli, execute, python
from support.marks import thorough
from support.specs import BLUR, SCALE, saved

SUM = "import scale; print(scale.kernel([[[[1]], [[1]]]]).sum())"
FOREIGN = "neon" if host.MACHINE == "x86_64" else "avx2"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved(tmp_path / "specs", BLUR)
    saved(tmp_path / "specs", SCALE, weights="w.npz")
    set_weights(2, 3)


def set_weights(*values):
    np.savez("specs/w.npz", **{"a.weight": values})


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_module_needs_only_numpy_and_cffi_and_pickles_across_builds(tmp_path):
    cli("build", "specs")
    packages = tmp_path / "packages"
    packages.mkdir()
    for path in pathlib.Path(np.__file__).parents[1].glob("numpy*"):
        (packages / path.name).symlink_to(path)
    shutil.copy(_cffi_backend.__file__, packages)
    bare = {"PYTHONPATH": f"{packages}:build", "PATH": ""}
    dump = "import pickle, blur; pickle.dump(scale.kernel.bind(weight=4), open('k', 'wb'))"
    assert python(f"{SUM}; {dump}", "-S", **bare) == "5.0\n"

    set_weights(3, 4)
    cli("build", "specs")
    load = "import pickle; print(pickle.load(open('k', 'rb'))([[[[1]], [[1]]]]).sum())"
    assert python(f"{SUM}; {load}", "-S", **bare) == "7.0\n8.0\n"
    assert len(list(tmp_path.glob("build/scale/_[0-9a-f]*"))) == 1


def test_a_damaged_module_says_so_and_the_next_build_mends_it(tmp_path):
    cli("build", "specs/scale.yaml")
    (extension,) = tmp_path.glob("build/scale/*/*.so")
    os.truncate(extension, 5000)
    code = "try: import scale\nexcept ImportError as error: print(error)"
    assert "damaged; build scale again" in python(code, cwd="build")
    cli("build", "specs/scale.yaml")
    assert python(SUM, cwd="build") == "5.0\n"


def test_a_build_that_fails_changes_nothing(tmp_path, monkeypatch):
    cli("build", "specs/scale.yaml")
    before = snapshot(tmp_path / "build")
    set_weights(3, 4)

    def fill_the_disk(path, content, write=pathlib.Path.write_bytes):
        if b"def _open" in content:
            write(path, content[:10])
            raise OSError(28, "No space left on device")
        return write(path, content)

    monkeypatch.setattr(pathlib.Path, "write_bytes", fill_the_disk)
    assert "No space left" in cli("build", "specs/scale.yaml", status=2).err
    monkeypatch.setenv("CC", "false")
    cli("build", "specs/scale.yaml", status=2)
    assert snapshot(tmp_path / "build") == before


@pytest.mark.parametrize("last", [thorough("weights.npz"), "scale/__init__.py"])
def test_a_build_that_is_killed_leaves_the_previous_module(last):
    cli("build", "specs/scale.yaml")
    set_weights(3, 4)
    python(f"""
        import os, pathlib, convgen.cli
        def replace(source, target):
            os._exit(0) if str(target).endswith({last!r}) else os.replace(source, target)
            return target
        pathlib.Path.replace = replace
        convgen.cli.main(["build", "specs/scale.yaml"])
    """)
    assert python(SUM, cwd="build") == "5.0\n"


def test_users_files_are_neither_removed_nor_replaced(tmp_path):
    folder = tmp_path / "build/scale"
    folder.mkdir(parents=True)
    (folder / "scale.c").write_text("mine")
    assert "did not write" in cli("generate", "specs/scale.yaml", status=2).err
    (folder / "scale.c").rename(folder / "main.c")
    cli("build", "specs/scale.yaml")
    (payload,) = folder.glob("_[0-9a-f]*")
    mine = [folder / "main.c", folder / "copy.c", folder / "convgen-mine.h", payload / "notes.py"]
    for path in mine[2:]:
        path.write_text("mine")
    shutil.copy(folder / "scale.c", mine[1])
    set_weights(3, 4)
    cli("build", "specs/scale.yaml")
    assert all(path.exists() for path in mine)
    (folder / "__init__.py").write_text("mine")
    assert "did not write" in cli("build", "specs/scale.yaml", status=2).err


def test_generate_writes_the_c_and_the_weights_without_a_compiler(tmp_path, monkeypatch):
    monkeypatch.setenv("CC", "absent")
    cli("generate", "specs", "--target", "avx2")
    cli("generate", "specs", "--target", "neon")
    texts = convgen.generate("specs/scale.yaml", target="neon")
    wanted = {name: text.encode() for name, text in texts.items()}
    wanted["scale.weights"] = np.float32([2, 3]).tobytes()
    assert {p.name: data for p, data in snapshot(tmp_path / "build/scale").items()} == wanted


def test_check_finds_changed_missing_and_left_over_files(tmp_path):
    assert "missing: build/blur/blur.c" in cli("generate", "specs", "--check", status=1).out
    assert not (tmp_path / "build").exists()
    cli("generate", "specs", "--target", "portable")
    source = tmp_path / "build/blur/blur.c"
    source.write_bytes(source.read_bytes().replace(b"\n", b"\r\n"))
    (source.parent / "main.c").write_text("mine")
    assert "up to date" in cli("generate", "specs", "--check").out
    cli("generate", "specs", "--check", "--target", "avx2", status=1)

    source.write_text(source.read_text() + "int extra;\n")
    shutil.copytree("build/blur", "build/gone")
    (source.parent / "blur.h").rename(source.parent / "old.h")
    set_weights(3, 4)
    before = snapshot(tmp_path)
    lines = cli("generate", "specs", "--check", status=1).out.splitlines()
    assert snapshot(tmp_path) == before
    assert set(lines) >= {
        "changed: build/blur/blur.c",
        "-int extra;",
        "missing: build/blur/blur.h",
        "left over: build/blur/old.h",
        "changed: build/scale/scale.weights",
        "left over: build/gone",
    }


def test_awkward_names_stay_inside_the_folder_and_shadow_nothing(tmp_path):
    names = ["layer1.weight", "3x3-blur", "int", "numpy", "../x", "a*/b"]
    for number, name in enumerate(names):
        spec = saved(tmp_path / str(number), SCALE, name=name)
        cli("build", spec, "-o", "out/deep", "--target", "portable")
    assert list(tmp_path.glob("out/*")) == [tmp_path / "out/deep"]
    modules = [path.name for path in tmp_path.glob("out/deep/*")]
    assert len(modules) == len(names)
    uses = (
        f"import {m}; assert {m}.kernel.bind(weight=2)([[[[1]], [[1]]]]).sum() == 4"
        for m in modules
    )
    python("\n".join(uses), cwd="out/deep")


def test_every_mistake_is_reported_before_anything_is_written(tmp_path):
    (tmp_path / "specs/empty.yml").write_text("")
    (tmp_path / "specs/typo.yaml").write_text("input: {shape: [4, 4]}\nops: [{op: conv}]")
    errors = cli("build", "specs", status=2).err
    assert "empty.yml" in errors and "typo.yaml:2" in errors
    assert not (tmp_path / "build").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("build absent.yaml", "absent.yaml"),
        ("build .", "holds no .yaml"),
        ("build specs --target avx", "did you mean 'avx2'"),
        ("generate specs -o specs/w.npz", "choose another -o"),
        ("generate specs twin", "would both be written to"),
        ("explain specs/blur.yaml --shape H=two", "can't read --shape"),
        ("explain specs/blur.yaml --shape H=4,H=5", "two values"),
        ("explain specs --shape Q=4", "no extent named Q"),
        ("explain specs/blur.yaml --shape 2x2", "op"),
        ("verify specs --expect y.npy", "needs --input"),
        ("run specs/blur.yaml absent.png -o y.png", "absent.png"),
        ("bench specs --baseline specs/blur.yaml", "not a baseline"),
        ("frobnicate", "No such command"),
    ],
)
def test_bad_input_exits_with_2(tmp_path, arguments, message):
    saved(tmp_path / "twin", BLUR, name="Blur")
    assert message in cli(*arguments.split(), status=2).err


def test_a_module_for_another_architecture_is_refused():
    assert "convgen generate" in cli("build", "specs", "--target", FOREIGN, status=2).err


@pytest.mark.parametrize("shape", [["H=8,W=9"], ["H=8", "--shape", "W = 9"], ["8x9"], ["[8, 9]"]])
def test_the_forms_of_shape(shape):
    plan = json.loads(cli("explain", "specs/blur.yaml", "--json", "--shape", *shape).out)
    assert plan["ops"][0]["output_shape"] == [6, 7]


def test_shape_gives_each_spec_the_names_that_it_has():
    plans = json.loads(cli("explain", "specs", "--json", "--shape", "N=5,H=8").out)
    assert [plan["input_shape"] for plan in plans] == [[8, None], [5, 2, 8, None]]


def test_schema_and_version():
    assert "ops" in json.loads(cli("schema").out)["properties"]
    assert execute(sys.executable, "-m", "convgen", "--version").split()[1] == convgen.__version__


def targets():
    """Of each kernel in build/, by the first lines of all its files."""
    return {
        folder.name: {
            target
            for path in folder.glob("*.*")
            for target in re.findall(r"for target (\w+)\.", path.read_text("latin-1")[:80])
        }
        for folder in pathlib.Path("build").iterdir()
    }


@pytest.mark.parametrize("command", ["generate", "build"])
def test_updating_keeps_the_recorded_target(command):
    assert not cli("generate", "specs/scale.yaml", "--target", "portable").err
    pathlib.Path("build/scale/scale.c").unlink()
    assert "without --check" in cli("generate", "specs/scale.yaml", "--check", status=1).err
    assert "for portable" in cli(command, "specs/scale.yaml").out
    assert targets() == {"scale": {"portable"}}
    assert "was for portable" in cli(command, "specs/scale.yaml", "--target", "native").err
    assert targets() == {"scale": {TARGETS[0]}}


def test_each_kernel_keeps_its_own_target_and_a_new_one_joins_those_that_agree(tmp_path):
    cli("generate", "specs/blur.yaml", "--target", "portable")
    cli("generate", "specs")
    assert targets() == {"blur": {"portable"}, "scale": {"portable"}}
    cli("generate", "specs/blur.yaml", "--target", "neon")
    saved(tmp_path / "specs", BLUR | {"name": "third"})
    cli("generate", "specs")
    assert targets() == {"blur": {"neon"}, "scale": {"portable"}, "third": {TARGETS[0]}}


def test_a_recorded_target_that_wont_do_is_named_and_nothing_is_written(tmp_path):
    cli("generate", "specs/blur.yaml", "--target", "portable")
    cli("generate", "specs/scale.yaml", "--target", FOREIGN)
    before = snapshot(tmp_path)
    error = cli("build", "specs", status=2).err
    assert f"build/scale is for {FOREIGN}" in error and "--target" in error
    assert snapshot(tmp_path) == before
    source = tmp_path / "build/scale/scale.c"
    source.write_text(source.read_text().replace(FOREIGN, "future", 1))
    assert "build/scale is for future" in cli("generate", "specs", status=2).err


@pytest.mark.parametrize(
    ("category", "shown"),
    [(RuntimeWarning, "note: mind\n"), (DeprecationWarning, ""), (FutureWarning, "")],
)
def test_a_warning_is_a_note_unless_it_is_a_deprecation(monkeypatch, category, shown):
    def warning_app(*_, **__):
        warnings.warn("mind", category, stacklevel=1)
        sys.exit(0)

    monkeypatch.setattr("convgen.cli.app", warning_app)
    assert cli().err == shown
