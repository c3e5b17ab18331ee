"""A released version always writes the same C.

A version is released once the changelog has a heading that is its number alone. Until then, its
heading says more, as in `## 0.2.0 (unreleased)`, and its C may change freely.
"""

import hashlib
import re

import pytest

import convgen
from convgen.targets import TARGETS
from support import ROOT, SPECS

C_DIGESTS = {
    "0.1.0": "50e3747dc35bf2e7",
}
RELEASES = re.findall(r"^## (\d+\.\d+\.\d+) *$", (ROOT / "CHANGELOG.md").read_text("utf-8"), re.M)


def c_digest():
    """Of the C of specs/ for every target, and of the templates, for what no spec reaches."""
    templates = [path for suffix in ("h", "j2") for path in ROOT.glob(f"templates/**/*.{suffix}")]
    texts = [path.read_text("utf-8") for path in sorted(templates) if path.parent.name != "host"]
    for spec in SPECS:
        for target in TARGETS:
            texts += convgen.generate(spec, target).values()
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()[:16]


def numbers(version):
    return tuple(map(int, version.split(".")))


def test_the_version_is_the_latest():
    assert numbers(convgen.__version__) >= max(map(numbers, RELEASES))


def test_the_c_of_each_release_is_recorded():
    assert set(C_DIGESTS) == set(RELEASES), f"to release this tree, record {c_digest()!r}"


@pytest.mark.skipif(convgen.__version__ not in RELEASES, reason="this version is not released yet")
def test_a_released_version_writes_the_c_that_it_was_released_with():
    assert c_digest() == C_DIGESTS[convgen.__version__], "raise VERSION in codegen/version.py"
