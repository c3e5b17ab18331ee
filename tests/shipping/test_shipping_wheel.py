import shutil
import sys

import pytest

from support import ROOT, execute, python


@pytest.mark.thorough
def test_a_wheel_holds_every_file_and_works_outside_the_checkout(tmp_path):
    # From a copy, as setuptools ships whatever an earlier build left behind.
    tree, site = tmp_path / "tree", tmp_path / "site"
    for folder in ("codegen", "templates"):
        shutil.copytree(ROOT / folder, tree / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for path in (ROOT / "pyproject.toml", *ROOT.glob("README*"), *ROOT.glob("LICENSE*")):
        shutil.copy(path, tree)
    pip, offline = (sys.executable, "-m", "pip"), ("--no-deps", "--no-index")
    execute(*pip, "wheel", *offline, "--no-build-isolation", tree, cwd=tmp_path)
    execute(*pip, "install", *offline, "--no-compile", "--target", site, *tmp_path.glob("*.whl"))

    for folder, package in (("codegen", "convgen"), ("templates", "convgen/templates")):
        files = (p.relative_to(tree / folder) for p in (tree / folder).rglob("*") if p.is_file())
        assert [path for path in files if not (site / package / path).exists()] == []
    shutil.rmtree(tree)

    outside = {"cwd": tmp_path, "PYTHONPATH": site}
    assert str(site) in python("import convgen.templates as t; print(t.__file__)", **outside)
    spec, photo = ROOT / "specs/lines.yaml", ROOT / "specs/photo.jpg"
    for command in (["build", spec], ["verify", spec], ["run", spec, photo, "-o", "lines.npy"]):
        execute(site / "bin/convgen", *command, **outside)
    assert (tmp_path / "lines.npy").exists() and (tmp_path / "build/lines/lines.c").exists()
