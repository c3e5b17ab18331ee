"""Kernels with several inputs and outputs."""

import pickle

import numpy as np
import pytest

import convgen

SPEC = {
    "name": "ports",
    "inputs": {
        "image": {"shape": ["N", 3, "H", "W"], "layout": "NCHW"},
        "mask": {"shape": ["H", "W"], "dtype": "uint8"},
        "coarse": {"shape": ["N", None, None, 3], "layout": "NHWC"},
    },
    "ops": [
        {"op": "cast", "name": "weights", "from": "mask", "dtype": "float32"},
        {"op": "multiply", "name": "masked", "from": ["image", "weights"]},
        {"op": "slice", "name": "small", "height": [0, None, 2], "width": [0, None, 2]},
        {"op": "add", "name": "sum", "from": ["small", "coarse"]},
    ],
    "outputs": ["masked", "sum"],
}


@pytest.fixture(scope="module")
def kernel():
    return convgen.compile(SPEC)


@pytest.fixture
def inputs():
    rng = np.random.default_rng(0)
    image, coarse = (rng.random(shape, np.float32) for shape in [(2, 3, 5, 8), (2, 3, 4, 3)])
    return image, rng.integers(0, 3, (5, 8), np.uint8), coarse


def test_a_call_gives_a_tuple(kernel, inputs):
    image, mask, coarse = inputs
    masked = image * mask
    expected = masked, masked[..., ::2, ::2] + coarse.transpose(0, 3, 1, 2)
    out = tuple(map(np.empty_like, expected))
    out = tuple(map(np.ascontiguousarray, out))
    for outputs in (
        kernel(*inputs),
        kernel(*inputs, out=out, threads=2),
        pickle.loads(pickle.dumps(kernel))(*inputs),
        convgen.reference(SPEC, *inputs),
    ):
        assert isinstance(outputs, tuple)
        for y, wanted in zip(outputs, expected, strict=True):
            np.testing.assert_allclose(y, wanted, rtol=1e-6, strict=True)
    assert kernel(*inputs, out=out)[1] is out[1]
    assert kernel.output_shape(*(x.shape for x in inputs)) == ((2, 3, 5, 8), (2, 3, 3, 4))
    assert kernel.workspace_bytes(*(x.shape for x in inputs), threads=1) > 0


def test_mistakes_in_a_call(kernel, inputs):
    image, mask, coarse = inputs
    with pytest.raises(TypeError, match=r"takes 3 inputs \(image, mask, coarse\), not 1"):
        kernel(image)
    with pytest.raises(ValueError, match="the width of mask must be 8"):
        kernel(image, mask[:, 1:], coarse)
    with pytest.raises(TypeError, match="expected mask of uint8; this float64 one"):
        kernel(image, mask / 2, coarse)
    with pytest.raises(ValueError, match="the batch of coarse must be 2"):
        kernel(image, mask, coarse[:1])
    with pytest.raises(ValueError, match="small and coarse of one height"):
        kernel(image, mask, coarse[:, 1:])
    with pytest.raises(TypeError, match=r"a tuple of 2 arrays \(masked, sum\)"):
        kernel(*inputs, out=image.copy())
    first = image.copy()
    with pytest.raises(ValueError, match="overlap"):
        kernel(*inputs, out=(first, first.ravel()[:72].reshape(2, 3, 3, 4)))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"outputs": ["maskd"]}, "did you mean 'masked'"),
        ({"outputs": ["sum", "sum"]}, "listed twice"),
        ({"input": {"shape": [2, 2]}}, "stands in place of `input`"),
        ({"inputs": [{"shape": [2, 2]}]}, "inputs by name"),
        ({"inputs": dict(sorted(SPEC["inputs"].items(), reverse=True))}, "put this one first"),
        ({"inputs": SPEC["inputs"] | {"sum": {"shape": [2, 2]}}}, "already names an input"),
    ],
)
def test_mistakes_in_a_spec(change, message):
    with pytest.raises(convgen.SpecError, match=message):
        convgen.explain(SPEC | change)


def test_a_refusal_says_which_sizes_would_do():
    ops = [
        {"op": "slice", "height": [0, None, 8], "width": [0, None, 8]},
        {"op": "upsample", "scale": 8, "name": "up"},
        {"op": "add", "from": ["input", "up"]},
    ]
    spec = {"input": {"shape": ["H", "W"]}, "ops": ops}
    with pytest.raises(ValueError, match="of one width; use a multiple of 8"):
        convgen.compile(spec).output_shape((16, 12))
    with pytest.raises(convgen.SpecError, match="the width can't be 12; use a multiple of 8"):
        convgen.explain(spec, shape=(16, 12))
