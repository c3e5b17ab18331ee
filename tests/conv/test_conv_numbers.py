"""Error bounds, and what NaN, infinity and outliers may reach."""

import numpy as np
import pytest

import convgen
from support import TARGETS, Checked
from support.convolutions import ACTIVATIONS, conv, spec_of, transposed
from support.marks import quick_first, thorough


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, dtype=np.float32)


@pytest.fixture(
    scope="module",
    params=[(3, 1, TARGETS[0]), thorough((5, 1, TARGETS[0])), thorough((3, 2, TARGETS[-1]))],
)
def winograd(request):
    """The kernel, and which outputs have a given pixel in their window."""
    taps, dilation, target = request.param
    spec = spec_of([conv(32, taps, dilation=dilation)], 64, layout="HWC")
    assert convgen.explain(spec, target=target)["ops"][0]["algorithm"] == "winograd"
    kernel = convgen.compile(spec, target=target)

    def window(y, x):
        offsets = (np.arange(taps) - taps // 2) * dilation
        return np.isin(np.arange(20), y + offsets)[:, None] & np.isin(np.arange(27), x + offsets)

    return kernel.bind(weight=normal(32, 64, taps, taps), bias=normal(32)), window


@pytest.mark.parametrize("value", [np.inf, np.nan, -9999, 1e6, 1e37, 100, 300])
def test_one_value_stays_in_its_window(winograd, value):
    kernel, window = winograd
    image = normal(20, 27, 64, seed=1)
    clean = kernel(image)
    for y, x in np.ndindex(20, 27):
        spoilt = image.copy()
        spoilt[y, x, (y + x) % 64] = value
        result, inside = kernel(spoilt), window(y, x)
        assert (np.isfinite(result[inside]) == np.isfinite(value)).all()
        assert np.abs(result - clean)[~inside].max() <= 1e-3 * np.abs(clean).max()


@pytest.mark.parametrize("value", [60, 130, 500])
def test_a_hot_pixel_stays_in_its_window(winograd, value):
    kernel, window = winograd
    image = normal(20, 27, 64, seed=1)
    clean = kernel(image)
    for y, x in np.ndindex(20, 27):
        spoilt = image.copy()
        spoilt[y, x] = value
        assert np.abs(kernel(spoilt) - clean)[~window(y, x)].max() <= 1e-3 * np.abs(clean).max()


@pytest.mark.parametrize("filters", [4, thorough(32)])
def test_a_channel_on_a_larger_scale_hides_no_outlier(filters):
    image, weight = normal(20, 20, 16), normal(filters, 16, 3, 3)
    image[..., 5], weight[:, 5] = 4000 + 1000 * image[..., 5], weight[:, 5] / 1000
    spec = spec_of([conv(filters, bias=False, algorithm="winograd")], 16, layout="HWC")
    kernel = convgen.compile(spec).bind(weight=weight)
    clean = kernel(image)
    image[9, 9, 2] = 65535
    moved = np.abs(kernel(image) - clean)
    moved[8:11, 8:11] = 0
    assert moved.max() <= 1e-3 * np.abs(clean).max()


def test_winograd_overflows_only_where_the_result_does():
    spec = spec_of([conv(16, bias=False, algorithm="winograd")], 16)
    y = Checked(spec)(normal(1, 14, 14, 16) * 1e6, {"weight": normal(16, 16, 3, 3) * 1e30})
    assert np.isfinite(y).all()


@pytest.mark.parametrize("taps", [3, thorough(7)])
def test_winograd_keeps_the_bound_for_its_worst_taps(taps):
    weight = np.zeros((16, 16, taps, taps))
    weight[range(16), range(16), 0, 0] = 0.7
    spec = spec_of([conv(16, taps, bias=False, algorithm="winograd")], 16)
    kernel, signs = Checked(spec), np.sign(normal(1, 200, 200, 16)) * np.float32(1.1)
    kernel(signs, {"weight": weight})
    kernel(signs, {"weight": weight + np.roll(weight, 1, axis=1)})


def test_a_region_of_no_data_markers_spoils_nothing_beside_it(winograd):
    kernel, window = winograd
    image = normal(20, 27, 64, seed=1)
    clean = kernel(image)
    for corner in range(3, 25):
        marked = np.add.outer(np.arange(20), np.arange(27)) < corner
        reached = np.any([window(y, x) for y, x in np.argwhere(marked)], axis=0)
        result = kernel(np.where(marked[..., None], np.float32(-9999), image))
        assert np.abs(result - clean)[~reached].max() <= 1e-3 * np.abs(clean).max()


@pytest.mark.parametrize("layout", ["HWC", thorough("CHW")])
def test_tiles_that_are_summed_directly_get_the_whole_store(layout):
    ops = [
        conv(36, name="a", activation="prelu", algorithm="winograd"),
        {"op": "pixel_shuffle", "scale": 2, "mode": "dcr"},
    ]
    image = normal(17, 40, 16)
    image[3, 5, 0], image[16, 39, 7], image[9:, 10:22] = np.nan, 1e5, 0
    spec, x = (
        spec_of(ops, 16, layout=layout),
        image if layout == "HWC" else image.transpose(2, 0, 1),
    )
    weights = {
        "a.weight": normal(36, 16, 3, 3) / 12,
        "a.bias": normal(36),
        "a.slope": normal(36) / 4,
    }
    y, expected = Checked(spec)(x, weights), convgen.reference(spec, x, weights)
    # A network's bound goes by its largest output, which the outlier sets.
    np.testing.assert_allclose(y, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("kernel", "stride", "layout", "algorithm"),
    quick_first(
        2,
        [
            ([5, 4], 2, "HWC", "winograd"),
            (5, 2, "CHW", "direct"),
            (3, 2, "CHW", "winograd"),
            (3, 2, "HWC", "direct"),
            ([9, 7], [4, 3], "HWC", "winograd"),
            ([9, 7], [4, 3], "CHW", "winograd"),
        ],
    ),
)
def test_joined_phases_read_only_their_own_taps(kernel, stride, layout, algorithm):
    spec = spec_of([transposed(3, kernel, stride=stride, algorithm=algorithm)], 32, layout=layout)
    target = "avx512" if algorithm == "direct" else "native"  # narrow vectors keep phases apart
    checked, image = Checked(spec, target), normal(15, 16, 32)
    assert len(checked.plan.stages) == 1
    weight = normal(32, 3, *np.broadcast_to(kernel, 2))
    weight[3, 0] = -0.0  # a real tap, which passes NaN on
    for y, x in [(0, 0), (3, 9), (5, 6), (14, 15)]:
        spoilt = image.copy()
        spoilt[y, x, 3] = np.nan
        checked(spoilt if layout == "HWC" else spoilt.transpose(2, 0, 1), {"weight": weight})


def test_transposed_adds_no_taps():
    image = normal(9, 9, 16)
    image[4, 4, 3] = np.nan
    y = Checked(spec_of([transposed(8, 3, stride=2, padding="valid")], 16, layout="HWC"))(image)
    assert np.argwhere(np.isnan(y).any(axis=2)).tolist() == [
        [i, j] for i in (8, 9, 10) for j in (8, 9, 10)
    ]


@pytest.mark.parametrize(
    ("channels", "taps"), quick_first(1, [(88, 3), (88, 2), (1024, 3), (256, 5), (128, 7)])
)
def test_winograd_keeps_the_bound_with_many_channels(channels, taps):
    kernel = Checked(spec_of([conv(32, taps, algorithm="winograd")], channels))
    kernel.random((1, 36, 36 * 1024 // channels, channels))
    positive = np.abs(normal(32, channels, taps, taps))
    kernel(np.abs(normal(1, 18, 18, channels)), {"weight": positive})
    kernel(np.full((1, 18, 18, channels), 0.1, np.float32), {"weight": positive * 0 + 0.7})


@pytest.mark.parametrize(("channels", "taps", "filters"), [(1, 151, 1), (2048, 3, 16)])
def test_long_sums_of_like_terms_keep_the_bound(channels, taps, filters):
    op = conv(filters, taps, padding="valid", bias=False, algorithm="direct")
    image = np.full((1, taps + 1, taps + 2, channels), 0.1, np.float32)
    y = Checked(spec_of([op], channels))(
        image, {"weight": np.ones((filters, channels, taps, taps))}
    )
    np.testing.assert_allclose(y, 0.1 * channels * taps**2, rtol=5e-5)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_activations_over_the_whole_range(dtype):
    named = {each if isinstance(each, str) else next(iter(each)): each for each in ACTIVATIONS[1:]}
    ops = [
        {"op": "activation", "name": name, "from": "input", "activation": activation}
        for name, activation in named.items()
    ]
    spec = spec_of(ops, 1, layout="HW", dtype=dtype) | {"outputs": list(named)}
    weights = {"prelu.slope": 0.25}
    magnitudes = np.concatenate(
        [np.geomspace(1e-30, 1e30, 500), np.linspace(0, 20, 2000), [np.inf]]
    )
    x = np.concatenate([magnitudes, -magnitudes, [np.nan]]).astype(dtype)[None]
    outputs = convgen.compile(spec).bind(weights)(x)
    precision = {"float32": 2e-6, "float64": 1e-13}[dtype]
    for name, y, expected in zip(named, outputs, convgen.reference(spec, x, weights), strict=True):
        flushed = 1e-30 if name in ("sigmoid", "silu") else 0
        np.testing.assert_allclose(y, expected, rtol=precision, atol=flushed, err_msg=name)
