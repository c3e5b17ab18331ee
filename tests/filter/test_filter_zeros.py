"""In a float filter a zero weight is no tap, so it carries no NaN or infinity."""

import numpy as np
import pytest

import convgen
from support import TARGETS, Checked
from support.filters import filter_spec
from support.marks import thorough

GAPPED = np.array([1, 0, 2, 3, 0, 0, 5, 1, 0])
KERNELS = [
    np.outer(GAPPED, GAPPED + 1),
    np.outer(GAPPED + 1, GAPPED),
    np.outer(GAPPED + 1, GAPPED + 1),
    np.eye(9) - np.eye(9)[::-1],
    np.eye(9) + 1,
    np.full((9, 9), -0.0),
]


def assert_only_taps_carry(run, weights):
    """Under a lone NaN or infinity the result is the mirrored kernel times it, and else 0."""
    for poison in (np.nan, np.inf):
        x = np.zeros((25, 70, 1), np.float32)
        x[12, 40] = poison
        expected = np.zeros((25, 70))
        for (row, column), weight in np.ndenumerate(weights):
            if weight:
                place = 12 + len(weights) // 2 - row, 40 + len(weights[0]) // 2 - column
                expected[place] = weight * poison
        np.testing.assert_array_equal(run(x), expected)


def test_listed_zeros():
    kernels = [np.outer([1, 2, 0, 3, 1], [1, 4, 6]), KERNELS[0], KERNELS[3], KERNELS[5]]
    ops = [{"name": f"f{n}", "from": "input", "weight": w} for n, w in enumerate(kernels)]
    spec = filter_spec("float32", *ops, {"op": "concat", "from": [op["name"] for op in ops]})
    first = convgen.explain(spec, target="avx2")["stages"][0]
    assert (first["fused"], first["instructions"]) == (True, ["f32", "f32"])
    kernel = convgen.compile(spec)
    for plane, weights in enumerate(kernels):
        assert_only_taps_carry(lambda x, plane=plane: kernel(x)[..., plane], weights)


@pytest.mark.parametrize(("target", "size"), [(TARGETS[0], 9), thorough(TARGETS[-1], 3)])
def test_bound_zeros(target, size):
    kernel = convgen.compile(filter_spec("float32", {"kernel": size}), target=target)
    for weights in (each[:size, :size] for each in KERNELS):
        bound = kernel.bind(weight=weights)
        assert_only_taps_carry(lambda x, bound=bound: bound(x)[..., 0], weights)


def test_sparse_weights_of_any_pattern():
    """With a stride's phases, and with pairs of taps that move by a tap for every other pixel."""
    rng = np.random.default_rng(0)
    for dtype, stride in (("float32", [1, 2]), ("int16", 1)):
        op = {"name": "f", "kernel": [11, 8], "stride": stride, "algorithm": "direct"}
        kernel = Checked(filter_spec(dtype, op))
        assert kernel.plan.stages[0].core.methods[-1].passes[0].sparse
        checkers = np.indices((11, 8)).sum(axis=0) % 2
        for mask in (checkers, checkers[:, :1], *(rng.random((11, 8)) < p for p in (0.1, 0.8))):
            kernel.random((9, 70, 1), {"f.weight": mask * rng.integers(-3, 4, (11, 8))})
