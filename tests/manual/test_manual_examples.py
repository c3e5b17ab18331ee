"""The manual's examples run, and its links lead somewhere."""

import re

import pytest

from support import ROOT
from support.manual import examples, run_examples
from support.marks import quick_if

PAGES = [page for page in [*ROOT.glob("README.md"), *ROOT.glob("docs/*.md")] if examples(page)]
SLOW_PAGES = "ci.md", "filters.md", "pytorch.md"


@pytest.mark.parametrize(
    "page",
    quick_if(lambda page: page.name not in SLOW_PAGES, sorted(PAGES)),
    ids=lambda page: page.name,
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples(page, ROOT)


def test_links_lead_to_files():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/*.md")]:
        for link in re.findall(r"\]\(([^):#]+)(?:#[^)]*)?\)", page.read_text("utf-8")):
            assert (page.parent / link).exists(), f"{page.name} links to {link}"
