"""The reference on signals and volumes, against PyTorch and SciPy. It works in small pieces."""

import itertools
import math
import tracemalloc
from functools import reduce

import numpy as np
import pytest
from scipy import ndimage, signal

from convgen.ops import load
from convgen.reference import evaluation, reference
from support.borders import NUMPY_BORDERS, SCIPY_BORDERS
from support.convolutions import conv
from support.marks import quick_first

TORCH_BORDERS = {"constant": "zeros", "replicate": "replicate", "reflect": "reflect"}
TORCH_BORDERS |= {"wrap": "circular"}

ranks = pytest.mark.parametrize("rank", [1, 3])


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(evaluation, "PIECE_ELEMENTS", 300)


def sample(random, rank, channels=6):
    return random.normal(size=(2, channels, *{1: [306], 3: [12, 6, 9]}[rank]))


def run(x, *ops, given=(), **weights):
    """`x` and the result are planar. The reference gets them interleaved too."""
    letters, results = "DHW"[5 - x.ndim :], []
    for layout, own in (f"NC{letters}", x), (f"N{letters}C", np.moveaxis(x, 1, -1)):
        port = {"shape": own.shape, "layout": layout, "dtype": x.dtype, **dict(given)}
        results.append(reference(load({"input": port, "ops": list(ops)}), own, weights))
    assert_close(np.moveaxis(results[1], -1, 1), results[0])
    return results[0]


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, np.asarray(expected), rtol=0, atol=1e-11, strict=True)


@ranks
@pytest.mark.parametrize("kind", ["Conv", "ConvTranspose"])
def test_random_convolutions_match_pytorch(torch, random, kind, rank):
    for _ in range(12):
        groups, inputs, outputs = random.integers(1, 4, 3).tolist()
        kernel, stride, dilation = random.integers(1, 4, (3, rank)).tolist()
        kernel = [random.choice([*kernel, 23]).item()] if rank == 1 else kernel
        padding = random.integers(3, size=rank).tolist()
        options = {"stride": stride, "dilation": dilation, "padding": padding, "groups": groups}
        border = random.choice(list(TORCH_BORDERS)).item() if kind == "Conv" else "constant"
        if kind == "ConvTranspose":
            options["output_padding"] = random.integers(np.maximum(stride, dilation)).tolist()
        layer = getattr(torch.nn, f"{kind}{rank}d")(
            groups * inputs, groups * outputs, kernel, padding_mode=TORCH_BORDERS[border], **options
        ).double()
        x = random.normal(
            size=(2, groups * inputs, *random.integers(7, 10, rank) ** (1 + 1 // rank))
        )
        x = np.tile(x, 2) if rank == 1 else x
        name, axes = ("conv", "OI") if kind == "Conv" else ("conv_transpose", "IO")
        op = conv(groups * outputs, kernel, op=f"{name}{rank}d", border=border, **options)
        op["weight_layout"] = axes + "DHW"[-rank:]
        assert_close(run(x, op, **layer.state_dict()), layer(torch.from_numpy(x)).detach())


@pytest.mark.parametrize("stride", [1, 3])
def test_causal_windows_end_at_their_own_sample(random, stride):
    x, taps = sample(random, 1, 1), random.normal(size=5)
    op = {"op": "conv1d", "filters": 1, "weight": taps[::-1], "stride": stride, "padding": "causal"}
    assert_close(run(x, op), signal.lfilter(taps, 1, x)[..., ::stride])
    op |= {"op": "conv_transpose1d", "weight": taps}
    assert_close(run(x, op), signal.upfirdn(taps, x, stride)[..., : 306 * stride])
    op = {"op": "max_pool", "kernel": 5, "stride": stride, "padding": "causal"}
    largest = ndimage.maximum_filter1d(x, 5, mode="constant", cval=-np.inf, origin=2)
    assert_close(run(x, op), largest[..., ::stride])


@ranks
@pytest.mark.parametrize("border", SCIPY_BORDERS)
@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint16", "int16"])
def test_integer_convolutions_match_scipy(random, dtype, border, rank):
    limits, kernel = np.iinfo(dtype), [4, 3, 2][:rank]
    x = random.integers(limits.min, limits.max, sample(random, rank, 1).shape, dtype)
    weight = random.integers(-9, 9, kernel)
    sums = ndimage.correlate(x.astype(int), weight[None, None], mode=SCIPY_BORDERS[border])
    op = conv(1, kernel, rank, border=border, padding="same_lower", weight=weight, bias=False)
    expected = np.floor(sums / 32 + 0.5).clip(limits.min, limits.max).astype(dtype)
    np.testing.assert_array_equal(run(x, op | {"qbits": 5}), expected, strict=True)


@ranks
@pytest.mark.parametrize("border", SCIPY_BORDERS)
@pytest.mark.parametrize(
    "dtype", quick_first(2, ["float32", "uint8", "float64", "int8", "uint16", "int16"])
)
def test_filters_match_scipy(random, dtype, border, rank):
    x = (sample(random, rank, 2) * 25).clip(-100, 100)
    x = (np.abs(x) if dtype.startswith("u") else x).astype(dtype)
    sides, stride = {1: ([24], [3]), 3: ([4, 3, 2], [2, 1, 3])}[rank]
    fill, space = 7 * (border == "constant"), tuple(range(2, 2 + rank))
    options = {"input": x.astype(float), "mode": SCIPY_BORDERS[border], "cval": fill}
    lists = [random.dirichlet(np.ones(side)) for side in sides]
    whole, sigmas = reduce(np.multiply.outer, lists), [side / 4 for side in sides]
    correlated = ndimage.correlate(weights=whole[None, None], **options)
    for weight, expected in (
        (whole, correlated),
        ({"separable": [each.tolist() for each in lists]}, correlated),
        ({"box": sides}, ndimage.uniform_filter(size=sides, axes=space, **options)),
        ({"gaussian": sigmas}, ndimage.gaussian_filter(sigma=sigmas, axes=space, **options)),
    ):
        op = {"op": f"filter{rank}d", "weight": weight, "stride": stride, "border": border}
        kept = expected[(..., *(slice(None, None, step) for step in stride))]
        allowed = {"float32": 2e-5, "float64": 1e-11}.get(dtype, 1)  # integers: within a step
        assert np.abs(run(x, op | {"border_value": fill}) - kept).max() < allowed


@ranks
def test_a_quantised_convolution_matches_pytorch(torch, random, rank):
    x = random.integers(256, size=sample(random, rank).shape, dtype=np.uint8)
    weight, scales = random.integers(-128, 128, (2, 6, *[3] * rank)), np.array([2**-8, 2**-9])
    form = {"dtype": "uint8", "scale": 0.25, "zero_point": 100}
    op = conv(2, 3, rank, bias=False, quantize=form | {"scale": 1})
    actual = run(x, op, given={"quantize": form}, weight=weight, weight_scale=scales)
    floats = (x - 100.0) / 4, (weight.T * scales).T
    y = getattr(torch, f"conv{rank}d")(*map(torch.from_numpy, floats), padding=1)
    np.testing.assert_array_equal(actual, (y.round() + 100).clamp(0, 255))


@ranks
def test_random_pools_match_pytorch(torch, random, rank):
    x = sample(random, rank, 2)
    for ceil_mode, counts, _ in itertools.product([False, True], [False, True], range(2)):
        kernel, stride, dilation = random.integers([[[2]], [[1]], [[1]]], 4, (3, 1, rank))[:, 0]
        options = {"stride": stride.tolist(), "ceil_mode": ceil_mode}
        options["padding"] = random.integers(kernel // 2 + 1).tolist()
        dilated = options | {"dilation": np.minimum(dilation, 2).tolist()}
        for kind, ours, theirs in (
            ("max_pool", dilated, dilated),
            (
                "avg_pool",
                options | {"count_padding": counts},
                options | {"count_include_pad": counts},
            ),
        ):
            pool = getattr(torch.nn.functional, f"{kind}{rank}d")
            expected = pool(torch.from_numpy(x), kernel.tolist(), **theirs)
            assert_close(run(x, {"op": kind, "kernel": kernel.tolist(), **ours}), expected)


@ranks
def test_resizes_match_pytorch(torch, random, rank):
    x, linear = sample(random, rank, 2), {1: "linear", 3: "trilinear"}[rank]
    nearest = {"coordinates": "asymmetric", "rounding": "floor"}
    for ours, theirs in (
        (nearest, {"mode": "nearest"}),
        ({"mode": "linear"}, {"mode": linear}),
        (
            {"mode": "linear", "coordinates": "align_corners"},
            {"mode": linear, "align_corners": True},
        ),
    ):
        for size in [17, 4, 11][:rank], [5, 13, 613][-rank:]:
            expected = torch.nn.functional.interpolate(torch.from_numpy(x), size, **theirs)
            assert_close(run(x, {"op": "resize", "size": size, **ours}), expected)
    expected, size = torch.from_numpy(x), [17, 4, 11][:rank]
    for axis, count in enumerate(size, 2):  # PyTorch's cubic is for images alone
        lines = expected.movedim(axis, -1)
        flat = lines.reshape(1, -1, 1, lines.shape[-1])
        resized = torch.nn.functional.interpolate(flat, (1, count), mode="bicubic")
        expected = resized.reshape(*lines.shape[:-1], count).movedim(-1, axis)
    assert_close(run(x, {"op": "resize", "size": size, "mode": "cubic"}), expected)


@ranks
def test_sums_match_pytorch(torch, random, rank):
    x = sample(random, rank)
    functional, t, space = torch.nn.functional, torch.from_numpy(x), tuple(range(2, 2 + rank))
    terms = {role: torch.from_numpy(random.normal(size=6)) for role in ("weight", "bias")}
    norm = {"op": "norm", "weight": True, "bias": True}
    assert_close(run(x, {"op": "softmax"}), t.softmax(1))
    assert_close(run(x, {"op": "norm"}), functional.instance_norm(t))
    assert_close(run(x, norm | {"groups": 2}, **terms), functional.group_norm(t, 2, **terms))
    by_pixel = functional.layer_norm(t.movedim(1, -1), [6], **terms).movedim(-1, 1)
    assert_close(run(x, norm | {"over": "channels"}, **terms), by_pixel)
    scaled = torch.addcmul(terms["bias"], t.movedim(1, -1), terms["weight"]).movedim(-1, 1)
    assert_close(run(x, norm | {"op": "affine"}, **terms), scaled)
    terms["weight"] = torch.from_numpy(random.normal(size=(6, x[0].size)))
    expected = functional.linear(t.flatten(1), **terms)
    assert_close(run(x, norm | {"op": "linear", "filters": 6}, **terms), expected)
    folds = {"mean": torch.mean, "sum": torch.sum, "max": torch.amax, "min": torch.amin}
    for kind, fold in folds.items():
        for over, axes in {"space": space, "channels": (1,), "both": (1, *space)}.items():
            op = {"op": "reduce", "kind": kind, "over": over}
            assert_close(run(x, op), fold(t, axes, keepdim=True))
    mean = {"op": "reduce", "name": "mean"}
    assert_close(run(x, mean, {"op": "flatten"}), t.mean(space))
    less = {"op": "subtract", "from": ["input", "mean"]}
    assert_close(run(x, mean, less), t - t.mean(space, keepdim=True))


@ranks
@pytest.mark.parametrize("mode", ["crd", "dcr"])
def test_shuffles_put_each_channel_at_its_phase(random, mode, rank):
    x, scale = sample(random, rank, 12), [3, 1, 2][:rank]
    y = run(x, {"op": "pixel_shuffle", "scale": scale, "mode": mode})
    phases, kept = math.prod(scale), y.shape[1]
    for n, phase in enumerate(np.ndindex(*scale)):
        channels = slice(n, None, phases) if mode == "crd" else slice(n * kept, (n + 1) * kept)
        assert_close(y[(..., *map(slice, phase, [None] * rank, scale))], x[:, channels])
    assert_close(run(y, {"op": "pixel_unshuffle", "scale": scale, "mode": mode}), x)
    assert_close(run(x, {"op": "upsample", "scale": scale}), np.kron(x, np.ones(scale)))


@ranks
def test_slices_and_pads_match_numpy(random, rank):
    x = sample(random, rank).astype(np.float32)
    ranges = [[None, 2, -3], [1, -1, 1], [2, None, 2]][:rank]
    op = dict(zip(["length"] if rank == 1 else ["depth", "height", "width"], ranges, strict=True))
    expected = x[(slice(None), slice(1, 4), *itertools.starmap(slice, ranges))]
    assert_close(run(x, {"op": "slice", "channels": [1, 4], **op}), expected)
    padding = [[20, 1], [0, 7], [2, 3]][:rank]
    for border, mode in NUMPY_BORDERS.items():
        op = {"op": "pad", "padding": padding, "border": border}
        assert_close(run(x, op), np.pad(x, [(0, 0), (0, 0), *padding], mode))
    op = {"op": "pad", "to_multiple": 5, "border_value": 7}
    margins = [(0, 0), (0, 0), *((0, -size % 5) for size in x.shape[2:])]
    assert_close(run(x, op), np.pad(x, margins, constant_values=7))
    assert_close(run(x, op, {"op": "slice", "like": "input"}), x)


@pytest.mark.parametrize("shape", [(1, 200_000, 1), (1, 200, 40, 25, 1)])
def test_inner_tensors_are_never_whole(monkeypatch, random, shape):
    monkeypatch.setattr(evaluation, "PIECE_ELEMENTS", 1 << 17)
    rank, x = len(shape) - 2, random.normal(size=shape)
    ops = [conv(32, 1, rank, weight=np.ones((32, 1, *[1] * rank)), bias=False), {"op": "reduce"}]
    port = {"shape": shape, "layout": f"N{'DHW'[-rank:]}C", "dtype": "float64"}
    spec = load({"input": port, "ops": ops})
    tracemalloc.start()
    try:
        assert_close(reference(spec, x).ravel(), np.full(32, x.mean()))
        assert tracemalloc.get_traced_memory()[1] < 32 * x.nbytes / 4
    finally:
        tracemalloc.stop()
