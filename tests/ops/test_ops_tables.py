"""An op is its module, its reference and its importer entry. None may be missing."""

import re

import pytest

from convgen.ops import OPS
from convgen.ops.activation import FUNCTIONS
from convgen.reference import evaluation, pointwise
from support import ROOT


def test_every_op_and_activation_has_a_reference():
    assert evaluation.OPS.keys() == OPS.keys()
    assert pointwise.ACTIVATIONS.keys() == FUNCTIONS.keys()


@pytest.mark.parametrize("name", [*OPS, *FUNCTIONS])
def test_the_manual_names_it(name):
    assert re.search(rf"`\{{?{name}[`:]", (ROOT / "docs/spec.md").read_text())
