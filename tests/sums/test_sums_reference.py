"""The reference of reduce, norm, softmax and linear: against PyTorch, and in pieces."""

import tracemalloc

import numpy as np
import pytest

from convgen.graph import resolve
from convgen.ops import load
from convgen.reference import evaluation, reference
from convgen.verify import samples
from support.convolutions import conv, spec_of

RNG = np.random.default_rng(0)
X = RNG.standard_normal((2, 6, 4, 5)) * 3 + 1
TERMS = {"weight": RNG.standard_normal(6), "bias": RNG.standard_normal(6)}
MATRIX = {"weight": RNG.standard_normal((6, 120)), "bias": TERMS["bias"]}


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_agrees_with_pytorch(layout):
    torch = pytest.importorskip("torch")
    functional, x = torch.nn.functional, torch.from_numpy(X)
    terms, matrix = ({k: torch.from_numpy(v) for k, v in d.items()} for d in (TERMS, MATRIX))
    norm = {"op": "norm", "weight": True, "bias": True}
    by_pixel = functional.layer_norm(x.permute(0, 2, 3, 1), [6], **terms).permute(0, 3, 1, 2)
    folds = {"mean": torch.mean, "sum": torch.sum, "max": torch.amax, "min": torch.amin}
    cases = [
        ({"op": "softmax"}, {}, x.softmax(1)),
        ({"op": "norm"}, {}, functional.instance_norm(x)),
        (
            norm | {"groups": 2, "epsilon": 0.1},
            TERMS,
            functional.group_norm(x, 2, **terms, eps=0.1),
        ),
        (norm | {"over": "channels"}, TERMS, by_pixel),
        (norm | {"op": "linear", "filters": 6}, MATRIX, functional.linear(x.flatten(1), **matrix)),
        *(
            ({"op": "reduce", "kind": kind, "over": over}, {}, fold(x, axes, keepdim=True))
            for kind, fold in folds.items()
            for over, axes in {"space": (2, 3), "channels": (1,), "both": (1, 2, 3)}.items()
        ),
    ]
    order = ["NCHW".index(axis) for axis in layout]
    for op, weights, y in cases:
        spec = load(spec_of([op], 6, 4, 5, layout=layout, dtype="float64"))
        expected = y.numpy().transpose(order) if y.ndim == 4 else y.numpy()
        actual = reference(spec, X.transpose(order), weights)
        np.testing.assert_allclose(
            actual, expected, atol=1e-12, rtol=0, err_msg=str(op), strict=True
        )


def run(spec, shape, elements=None):
    x = np.random.default_rng(0).standard_normal(shape)
    arrays = samples.random_weights(resolve(spec), np.random.default_rng(1))
    tracemalloc.start()
    try:
        outputs = evaluation.evaluate(spec, [x], arrays, piece_elements=elements)
        return outputs, tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("elements", [1, 300])
def test_pieces_change_nothing(elements):
    ops = [
        conv(4, 3, name="features"),
        {"op": "norm", "groups": 2, "name": "normal"},
        {"op": "reduce"},
        {"op": "linear", "filters": 4, "name": "gate"},
        {"op": "multiply", "from": ["normal", "gate"]},
        conv(4, 3),
        {"op": "softmax", "name": "shares"},
        {"op": "add", "from": ["shares", "features"], "name": "end"},
    ]
    spec = load(spec_of(ops, 3, dtype="float64") | {"outputs": ["end", "gate", "features"]})
    whole, cut = (run(spec, (2, 13, 9, 3), each)[0] for each in (None, elements))
    for actual, expected in zip(cut, whole, strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-13, rtol=0)


def test_the_source_of_a_reduction_is_never_whole():
    spec = load(spec_of([conv(32, 1), {"op": "reduce"}], 1, dtype="float64"))
    whole_bytes = 256 * 256 * 32 * 8
    assert run(spec, (1, 256, 256, 1), 1 << 15)[1] < whole_bytes / 8
