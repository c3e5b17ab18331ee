"""Runs a page's examples from top to bottom, in a folder that holds specs/ and examples/.

- python: a page's blocks share their variables.
- sh: every line but those that install convgen, or run its tests or benchmarks.
- yaml: a whole spec must plan. If its first line is `# NAME.yaml`, it is saved under that name.
- c: is saved under the name in its first line's comment.

`<!-- not run -->` on the line before a block leaves it out.
"""

import os
import re
import shlex
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

import convgen

from .commands import cli, execute, python

BLOCK = re.compile(r"^(<!-- not run -->\n)?```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
SET_UP = "scripts/", "pip ", "python -m benchmarks"
NO_TIMED_VERDICT = "--seconds", "0.01", "--tolerance", "1e9"


def examples(page):
    blocks = BLOCK.findall(page.read_text("utf-8"))
    return [(kind, text) for skipped, kind, text in blocks if not skipped]


def run_examples(page, root):
    """In the current folder, with copies of the specs/ and examples/ of `root`."""
    for folder in ("specs", "examples"):
        shutil.copytree(root / folder, folder)
    script = "".join(text for kind, text in examples(page) if kind == "python")
    for package in ("torch", "onnxruntime"):
        if re.search(f"^(import|from) {package}", script, re.MULTILINE) and not find_spec(package):
            pytest.skip(f"{package} is not installed")
    if script:  # which may import modules that it has built
        code = f"from support.manual import Path, run_blocks; run_blocks(Path({str(page)!r}))"
        python(code, PYTHONPATH=Path(__file__).parents[1])
    else:
        run_blocks(page)


def run_blocks(page):
    variables = {"__name__": "__main__"}
    for kind, text in examples(page):
        if kind == "python":
            exec(compile(text, page.name, "exec"), variables)
        elif kind == "sh":
            for line in text.replace("\\\n", "").splitlines():
                _run_line(line)
        elif kind == "c":
            Path(re.match(r"/\* (\w+\.c) \*/", text)[1]).write_text(text)
        elif kind == "yaml" and re.search("^inputs?:.*^ops:", text, re.MULTILINE | re.DOTALL):
            named = re.match(r"# (\w+\.yaml)\n", text)
            path = Path(named[1] if named else "example.yaml")
            path.write_text(text)
            assert convgen.explain(path)["ops"]


def shell(script):
    """With this Python and its convgen first on the path. Returns what was printed."""
    path = os.pathsep.join((str(Path(sys.executable).parent), os.environ["PATH"]))
    return execute("sh", "-ec", script, PATH=path)


def _run_line(line):
    if line.startswith("convgen "):
        command, _, redirection = line.partition(" > ")
        words = shlex.split(command, comments=True)[1:]
        printed = cli(*words, *NO_TIMED_VERDICT * (words[0] == "bench")).out
        if redirection:
            Path(redirection.split()[0]).write_text(printed)
    elif line and not line.startswith(SET_UP):
        shell(line)
