"""Runs a page's examples from top to bottom, in a folder that holds specs/ and examples/.

- python: a page's blocks are one script.
- sh: the lines that start with `convgen `.
- yaml: a whole spec must plan. If its first line is `# NAME.yaml`, it is saved under that name.

A script that imports torch is skipped without it.
`<!-- not run -->` on the line before a block leaves it out.
"""

import re
import shlex
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

import convgen

from .commands import cli, execute

BLOCK = re.compile(r"^(<!-- not run -->\n)?```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def examples(page):
    blocks = BLOCK.findall(page.read_text("utf-8"))
    return [(kind, text) for skipped, kind, text in blocks if not skipped]


def run_examples(page, root):
    """In the current folder, with copies of the specs/ and examples/ of `root`."""
    here = Path.cwd()
    for folder in ("specs", "examples"):
        shutil.copytree(root / folder, here / folder)
    script = ""
    for kind, text in examples(page):
        if kind == "python":
            script += text
        elif kind == "sh":
            for line in re.findall("^convgen (.*)", text.replace("\\\n", ""), re.MULTILINE):
                command, _, redirection = line.partition(" > ")
                printed = cli(*shlex.split(command, comments=True)).out
                if redirection:
                    (here / redirection.split()[0]).write_text(printed)
        elif kind == "yaml" and re.search("^input:.*^ops:", text, re.MULTILINE | re.DOTALL):
            named = re.match(r"# (\w+\.yaml)\n", text)
            path = here / (named[1] if named else "example.yaml")
            path.write_text(text)
            assert convgen.explain(path)["ops"]
    if "import torch" in script and not find_spec("torch"):
        pytest.skip("PyTorch is not installed")
    if script:
        (here / "page.py").write_text(script)
        execute(sys.executable, "page.py")
