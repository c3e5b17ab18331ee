"""Expressions agree with Python's integers, and equal sizes compare equal."""

import operator

from hypothesis import given
from hypothesis import strategies as st

from convgen.expression import evaluate, greatest, least, symbol

ANY, POSITIVE = st.integers(-9, 9), st.integers(1, 12)
STEPS = st.one_of(
    st.tuples(st.sampled_from([operator.add, operator.mul, least, greatest]), ANY),
    st.tuples(st.sampled_from([operator.floordiv, operator.mod]), POSITIVE),
)


@given(st.lists(STEPS, max_size=6), st.lists(STEPS, max_size=6), st.integers(1, 500))
def test_any_arithmetic(first, second, size):
    def worked_out(value):
        start = value
        for function, number in first:
            value = function(value, number)
        value -= start
        for function, number in second:
            value = function(value, number)
        return value

    assert evaluate(worked_out(symbol("h")), {"h": size}) == worked_out(size)


def test_one_form():
    h = symbol("h")
    assert ((h + 1) // 2 + 1) // 2 == (h + 3) // 4
    assert (h * 6 - 2) // 2 + 1 == h * 3
    assert (h + 7) // 8 * 8 % 4 == h - h == 0
    assert str((h - 3) // 2 * 2) == "(h + 1) / 2 * 2 - 4"
