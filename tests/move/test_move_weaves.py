"""The planner's weaves, run by an interpreter: no compiler, so many patterns and every target."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from convgen.plan.move.weave import Pattern, plan_weaves
from convgen.targets import TARGETS


def interpret(weave, inputs):
    """Streams are arrays of bytes. An access outside the block fails on its index."""
    outputs = [np.full(weave.records * size, -1) for size in weave.output_bytes]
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
    return outputs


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
    inputs, outputs, order = rearrangement
    weaves = plan_weaves(Pattern.of(size, inputs, outputs, order), count, target)
    assert weaves or count or sum(outputs) > 16 * min(inputs + outputs)
    for weave in weaves:
        assert weave.records <= (count or weave.records)
        records = np.arange(weave.records * sum(inputs) * size).reshape(weave.records, -1, size)
        streams = [part.ravel() for part in np.split(records, np.cumsum(inputs)[:-1], axis=1)]
        expected = np.split(records[:, order], np.cumsum(outputs)[:-1], axis=1)
        for actual, wanted in zip(interpret(weave, streams), expected, strict=True):
            np.testing.assert_array_equal(actual, wanted.ravel())


@pytest.mark.parametrize(("streams", "shuffles"), [(1, 0), (2, 2), (3, 6), (4, 8), (16, 64)])
@pytest.mark.parametrize("inverse", [False, True])
def test_a_transposition_takes_n_log_n_shuffles(streams, shuffles, inverse):
    pattern = Pattern.of(4, [1] * streams, [streams], range(streams))
    (weave,) = plan_weaves(pattern.inverse() if inverse else pattern, 64, TARGETS["avx512"])
    assert weave.describe()["stores"] == streams
    assert weave.describe()["shuffles"] <= shuffles
