"""The manual's links lead somewhere, and it names what the product has and nothing else."""

import json
import re
from itertools import chain

import pytest
import typer

import convgen
from convgen.cli import app
from convgen.targets import TARGETS
from support import ROOT, cli
from support.manual import BLOCK

PATTERNS = "*.md", "docs/*.md", "examples/*/*.md", "benchmarks/*.md"
PAGES = sorted(chain.from_iterable(map(ROOT.glob, PATTERNS)))
COMMANDS = typer.main.get_command(app).commands


def prose(page):
    return BLOCK.sub("", page.read_text("utf-8"))


def anchors(page):
    headings = re.findall("^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings}


def words_in_code(*names):
    spans = (re.findall("`(.*?)`", prose(ROOT / "docs" / name)) for name in names)
    return set(re.findall(r"[\w-]+", " ".join(chain.from_iterable(spans))))


def source_text():
    return "".join(path.read_text("utf-8") for path in ROOT.glob("codegen/**/*.py"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_to_files_and_headings(page):
    for path, anchor in re.findall(r"\]\(([^):#]*)(?:#([^)]*))?\)", prose(page)):
        linked = page.parent / path if path else page
        assert linked.exists(), path
        assert not anchor or anchor in anchors(linked), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\]\(docs/(\w+\.md)", prose(ROOT / "README.md")))
    assert listed == {page.name for page in ROOT.glob("docs/*.md")}


def test_the_files_that_the_manual_and_the_source_name_exist():
    text = "".join(map(prose, ROOT.glob("docs/*.md")))
    paths = re.findall(r"`(\w+/[\w/.]*\.(?:py|h|j2|yaml))`", text)
    folders = ROOT, ROOT / "codegen", ROOT / "templates"
    for path in paths + re.findall(r"\bdocs/\w+\.md", source_text()):
        assert any((folder / path).exists() for folder in folders), path


def test_each_command_has_the_options_that_its_section_lists():
    text = prose(ROOT / "docs/cli.md")
    shared, *sections = re.split("^## ", text[text.index("| Option |") :], flags=re.MULTILINE)

    def options(section):
        first_cells = re.findall(r"^\| (`-.*?) \|", section, re.MULTILINE)
        return set(re.findall(r"`(-[\w-]+)", " ".join(first_cells)))

    assert set(COMMANDS) | set(TARGETS) <= words_in_code("cli.md")
    for section in sections:
        names = re.findall("`(.*?)`", section.splitlines()[0])
        offered = {word for name in names for each in COMMANDS[name].params for word in each.opts}
        assert {word for word in offered if word[0] == "-"} - options(shared) == options(section)


@pytest.mark.parametrize("name", COMMANDS)
def test_no_option_has_two_meanings(name):
    words = [word for each in COMMANDS[name].params for word in each.opts]
    assert len(words) == len(set(words))


def test_every_field_of_a_spec_is_named():
    schema = json.loads(cli("schema").out)
    fields = {name for part in (schema, *schema["$defs"].values()) for name in part["properties"]}
    assert fields <= words_in_code("spec.md", "ops.md", "quantization.md", "pva.md")


def test_every_public_name_and_environment_variable_is_named():
    members = {name for name in vars(convgen.Kernel) if not name.startswith("_")}
    variables = set(re.findall(r'environ\.get\("(\w+)"', source_text()))
    assert {*convgen.__all__, *members, *variables} <= words_in_code("python.md")
