"""The planner's weaves, run by an interpreter: no compiler, so many patterns and every target."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from convgen.plan.move.weave import Pattern, plan_weaves
from convgen.targets import TARGETS


def interpret(weave, inputs):
    """Streams are arrays of bytes. An access outside them fails on its index."""
    count = len(inputs[0]) // weave.input_bytes[0]
    outputs = [np.full(count * size, -1) for size in weave.output_bytes]
    blocks = [(weave.lead, 0)] * bool(weave.lead) + [(weave, count - weave.records)]
    for block, first in blocks:
        sides = (inputs, weave.input_bytes), (outputs, weave.output_bytes)
        do_block(block, *([s[first * n :] for s, n in zip(*x, strict=True)] for x in sides))
    return outputs


def do_block(weave, inputs, outputs):
    vectors = {}
    for each in weave.instructions:
        if each.kind == "mix":
            both = np.concatenate([vectors[each.mix.first], vectors[each.mix.second]])
            vectors[each.vector] = both[list(each.mix.lanes)]
            continue
        starts = [each.offset] + [each.upper_offset] * bool(each.upper_offset)
        places = np.add.outer(starts, range(weave.vector_bytes // len(starts))).ravel()
        if each.kind == "load":
            vectors[each.vector] = inputs[each.stream][places].reshape(-1, weave.lane_bytes)
        else:
            outputs[each.stream][places] = vectors[each.vector].ravel()


@st.composite
def rearrangements(draw):
    inputs, outputs = (draw(st.lists(st.integers(1, 10), min_size=1, max_size=5)) for _ in "io")
    order = draw(st.tuples(*[st.integers(0, sum(inputs) - 1)] * sum(outputs)))
    run = draw(st.sampled_from([1, 1, 2, 3, 4]))  # elements that move together
    order = [k * run + n for k in order for n in range(run)]
    return [n * run for n in inputs], [n * run for n in outputs], order


@settings(max_examples=150)
@given(
    rearrangements(),
    st.sampled_from([1, 2, 4, 8]),
    st.none() | st.integers(1, 100),
    st.sampled_from(list(TARGETS.values())),
)
def test_a_weave_carries_out_its_pattern(rearrangement, size, count, target):
    check_weaves(*rearrangement, size, count, target)


@pytest.mark.parametrize("inverse", [False, True])
def test_odd_runs_of_bytes_take_short_blocks_on_avx2(inverse):
    order = np.arange(27).reshape(3, 3, 3).transpose(1, 2, 0).ravel()
    pattern = ([9] * 3, [27], np.argsort(order)) if inverse else ([27], [9] * 3, order)
    (weave,) = check_weaves(*pattern, 1, 300, TARGETS["avx2"])
    assert weave.lead.records == 2


def check_weaves(inputs, outputs, order, size, count, target):
    weaves = plan_weaves(Pattern.of(size, inputs, outputs, order), count, target)
    assert weaves or count or sum(outputs) > 16 * min(inputs + outputs)
    for weave in weaves:
        assert weave.records <= (count or weave.records)
        length = weave.lead.records + 1 if weave.lead else weave.records
        records = np.arange(length * sum(inputs) * size).reshape(length, -1, size)
        streams = [part.ravel() for part in np.split(records, np.cumsum(inputs)[:-1], axis=1)]
        expected = np.split(records[:, order], np.cumsum(outputs)[:-1], axis=1)
        for actual, wanted in zip(interpret(weave, streams), expected, strict=True):
            np.testing.assert_array_equal(actual, wanted.ravel())
    return weaves


@pytest.mark.parametrize(("streams", "shuffles"), [(1, 0), (2, 2), (3, 6), (4, 8), (16, 64)])
@pytest.mark.parametrize("inverse", [False, True])
def test_a_transposition_takes_n_log_n_shuffles(streams, shuffles, inverse):
    pattern = Pattern.of(4, [1] * streams, [streams], range(streams))
    (weave,) = plan_weaves(pattern.inverse() if inverse else pattern, 64, TARGETS["avx512"])
    assert weave.describe()["stores"] == streams
    assert weave.describe()["shuffles"] <= shuffles
