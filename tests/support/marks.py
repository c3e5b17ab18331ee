"""Which of a test's cases scripts/test runs. It leaves the others to `-m thorough`."""

import pytest


def thorough(*values, **options):
    return pytest.param(*values, marks=pytest.mark.thorough, **options)


def quick_if(is_quick, cases):
    """Cases for `parametrize`. Each is one value, or a tuple of the values that `is_quick` gets."""
    tuples = (case if isinstance(case, tuple) else (case,) for case in cases)
    return [(pytest.param if is_quick(*values) else thorough)(*values) for values in tuples]


def quick_first(count, cases):
    cases = list(cases)
    return quick_if(lambda *_: True, cases[:count]) + quick_if(lambda *_: False, cases[count:])
