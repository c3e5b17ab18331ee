"""The reference's pools and resizes against PyTorch's, and against ONNX's where it has more."""

from itertools import product

import numpy as np
import pytest

from convgen.ops import load
from convgen.reference import reference

X = np.random.default_rng(0).standard_normal((2, 3, 11, 14))


def assert_gives(op, expected, within=1e-12):
    spec = load({"input": {"shape": X.shape, "layout": "NCHW", "dtype": "float64"}, "ops": [op]})
    np.testing.assert_allclose(reference(spec, X), expected, rtol=0, atol=within, err_msg=str(op))


def test_pools_match_pytorch(torch):
    x, functional = torch.from_numpy(X), torch.nn.functional
    for kernel, stride, padding, ceil_mode in product((2, 3, 5), (1, 2, 3), (0, 1), (False, True)):
        window = {"stride": stride, "padding": padding, "ceil_mode": ceil_mode}
        for dilation in (1, 2):
            op = {"op": "max_pool", "kernel": kernel, "dilation": dilation, **window}
            assert_gives(op, functional.max_pool2d(x, kernel, dilation=dilation, **window))
        for counts in (False, True):
            op = {"op": "avg_pool", "kernel": kernel, "count_padding": counts, **window}
            assert_gives(op, functional.avg_pool2d(x, kernel, count_include_pad=counts, **window))


@pytest.mark.parametrize(
    ("fields", "options"),
    [
        ({"coordinates": "asymmetric", "rounding": "floor"}, {"mode": "nearest"}),
        ({"rounding": "round_prefer_ceil"}, {"mode": "nearest-exact"}),
        ({"mode": "linear"}, {"mode": "bilinear"}),
        ({"mode": "cubic"}, {"mode": "bicubic"}),
        (
            {"mode": "linear", "coordinates": "align_corners"},
            {"mode": "bilinear", "align_corners": True},
        ),
        (
            {"mode": "cubic", "coordinates": "align_corners"},
            {"mode": "bicubic", "align_corners": True},
        ),
    ],
)
def test_resizes_match_pytorch(torch, fields, options):
    x, interpolate = torch.from_numpy(X), torch.nn.functional.interpolate
    for scale in (2, 3, 0.5, 1.25):
        op = {"op": "resize", "scale": scale, **fields}
        assert_gives(op, interpolate(x, scale_factor=scale, **options))
    for size in ([1, 32], [16, 8]):
        assert_gives({"op": "resize", "size": size, **fields}, interpolate(x, size, **options))


@pytest.mark.parametrize(
    ("fields", "attributes"),
    [
        ({}, {}),
        ({"rounding": "ceil"}, {"nearest_mode": "ceil"}),
        (
            {"mode": "linear", "coordinates": "half_pixel_symmetric"},
            {"mode": "linear", "coordinate_transformation_mode": "half_pixel_symmetric"},
        ),
        (
            {"mode": "cubic", "cubic_coefficient": -0.5, "exclude_outside": True},
            {"mode": "cubic", "cubic_coeff_a": -0.5, "exclude_outside": 1},
        ),
    ],
)
def test_resizes_match_onnx(fields, attributes):
    helper, evaluators = (pytest.importorskip(f"onnx.{name}") for name in ("helper", "reference"))
    node = helper.make_node("Resize", ["x", "", "scales"], ["y"], **attributes)
    # At 0.5 a centred place is whole, and ONNX's rounding errors pick the pixel before it.
    scale = [0.75 if "coordinates" in fields else 0.5, 1.25]
    given = {"x": X, "scales": np.float64([1, 1, *scale])}
    [expected] = evaluators.ReferenceEvaluator(node).run(None, given)
    assert_gives({"op": "resize", "scale": scale, **fields}, expected, within=1e-6)
