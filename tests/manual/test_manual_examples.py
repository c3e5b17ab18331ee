"""Runs each page's examples from top to bottom, in a folder that holds specs/ and examples/.

- python: a page's blocks are one script.
- sh: the lines that start with `convgen `.
- yaml: a whole spec must plan. If its first line is `# NAME.yaml`, it is saved under that name.

`<!-- not run -->` on the line before a block leaves it out.
"""

import re
import shlex
import shutil
import sys

import pytest

import convgen
from support import ROOT, cli, execute

BLOCK = re.compile(r"^(<!-- not run -->\n)?```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def examples(page):
    blocks = BLOCK.findall(page.read_text("utf-8"))
    return [(kind, text) for skipped, kind, text in blocks if not skipped]


PAGES = [page for page in [*ROOT.glob("README.md"), *ROOT.glob("docs/*.md")] if examples(page)]


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    for folder in ("specs", "examples"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    monkeypatch.chdir(tmp_path)
    script = ""
    for kind, text in examples(page):
        if kind == "python":
            script += text
        elif kind == "sh":
            for line in re.findall("^convgen (.*)", text.replace("\\\n", ""), re.MULTILINE):
                command, _, redirection = line.partition(" > ")
                printed = cli(*shlex.split(command, comments=True)).out
                if redirection:
                    (tmp_path / redirection.split()[0]).write_text(printed)
        elif kind == "yaml" and re.search("^input:.*^ops:", text, re.MULTILINE | re.DOTALL):
            named = re.match(r"# (\w+\.yaml)\n", text)
            path = tmp_path / (named[1] if named else "example.yaml")
            path.write_text(text)
            assert convgen.explain(path)["ops"]
    if script:
        (tmp_path / "page.py").write_text(script)
        execute(sys.executable, "page.py")


def test_links_lead_to_files():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/*.md")]:
        for link in re.findall(r"\]\(([^):#]+)(?:#[^)]*)?\)", page.read_text("utf-8")):
            assert (page.parent / link).exists(), f"{page.name} links to {link}"
