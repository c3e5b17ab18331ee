"""Inputs that are more than their numbers."""

from collections import deque

import numpy as np
import pytest

import convgen
from support.specs import SCALE

X = np.arange(48, dtype=np.float32).reshape(2, 2, 3, 4)
Y = X * np.float32([2, 3])[:, None, None]
MASKED = np.ma.masked_equal(np.where(X == 30, np.float32(-9999), X), -9999)


class FileVariable:
    def __array__(self, dtype=None, copy=None):
        return MASKED


@pytest.fixture
def kernel():
    """It has seen X's shape, so later calls try the quick way first."""
    kernel = convgen.compile(SCALE).bind(weight=[2, 3])
    kernel(X)
    return kernel


@pytest.fixture(params=["kernel", "reference"])
def run(request, kernel):
    if request.param == "kernel":
        return kernel
    return lambda x: convgen.reference(SCALE, x, {"weight": [2, 3]})


@pytest.mark.parametrize(
    "x",
    [
        MASKED,
        [X[0], MASKED[1]],
        deque(MASKED),
        [tuple(image) for image in MASKED],
        [[[[1.0, np.ma.masked]], [[3.0, 4.0]]]],
        FileVariable(),
        [FileVariable()],
    ],
)
def test_masked_values_are_refused(run, x):
    with pytest.raises(ValueError, match=r"masked values.*\.filled"):
        run(x)


@pytest.mark.parametrize("x", [np.ma.array(X), np.ma.masked_less(X, 0), list(np.ma.array(X))])
def test_a_mask_that_hides_nothing_loses_nothing(run, x):
    np.testing.assert_array_equal(run(x), Y, strict=True)


def test_results_are_not_written_under_a_mask(kernel):
    with pytest.raises(ValueError, match="out has masked values"):
        kernel(X, out=MASKED.copy())


def test_a_gradient_is_never_cut(run):
    torch = pytest.importorskip("torch")
    leaf = torch.tensor(X, requires_grad=True)
    for x in (leaf, leaf * 1, torch.nn.Parameter(leaf), [X[0], leaf[1]]):
        with pytest.raises(ValueError, match=r"requires a gradient.*no_grad.*detach"):
            run(x)
        for gradients_off in (torch.no_grad, torch.inference_mode):
            with gradients_off():
                np.testing.assert_array_equal(run(x), Y)
    np.testing.assert_array_equal(run(leaf.detach()), Y)


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
def test_nor_is_a_forward_one(run):
    torch = pytest.importorskip("torch")
    forward = torch.autograd.forward_ad
    with forward.dual_level(), pytest.raises(ValueError, match="requires a gradient"):
        run(forward.make_dual(torch.tensor(X), torch.ones(X.shape)))


def test_a_dask_array_is_judged_by_what_it_computes(run):
    da = pytest.importorskip("dask.array")
    np.testing.assert_array_equal(run(da.from_array(X)), Y)
    with pytest.raises(ValueError, match="masked values"):
        run(da.from_array(MASKED))


@pytest.mark.parametrize("weight", [np.ma.masked_less([2, -9999], 0), [2, np.ma.masked]])
def test_masked_weights_are_refused(kernel, weight):
    with pytest.raises(ValueError, match=r"a\.weight has masked values"):
        kernel.bind(weight=weight)
    with pytest.raises(ValueError, match=r"a\.weight has masked values"):
        convgen.reference(SCALE, X, {"weight": weight})
    with pytest.raises(convgen.SpecError, match=r"masked|number"):
        convgen.explain(SCALE | {"ops": [{"op": "affine", "weight": weight}]})


def test_a_models_parameters_are_copied_as_they_are(kernel):
    torch = pytest.importorskip("torch")
    weight = torch.nn.Parameter(torch.tensor([2.0, 3.0]))
    for given in (weight, list(weight)):
        np.testing.assert_array_equal(kernel.bind(weight=given)(X), Y)
