import numpy as np
import pytest

from support.hard_images import IMAGES, KERNELS
from support.kernels import Checked

thorough = pytest.mark.thorough


def conv_spec(channels, layout, *after, dtype="float32", **op):
    sizes = {"N": "N", "C": channels, "H": "H", "W": "W"}
    return {
        "name": "large",
        "input": {"shape": [sizes[axis] for axis in layout], "layout": layout, "dtype": dtype},
        "ops": [{"op": "conv2d", "name": "conv", "algorithm": "fft", **op}, *after],
    }


def hard_batch(names, shape, layout, rng):
    """One image, with a channel of each kind."""
    planes = np.stack([IMAGES[name](shape, rng) for name in names], dtype=np.float32)[None]
    return planes.transpose(["NCHW".index(axis) for axis in layout])


@pytest.fixture(scope="module")
def grouped():
    fields = {"kernel": [17, 16], "stride": [1, 2], "dilation": [2, 1], "padding": "same"}
    return Checked(conv_spec(4, "NHWC", filters=10, groups=2, bias=True, **fields))


@pytest.mark.parametrize("shape", [(2, 1, 1, 4), (3, 9, 14, 4), (1, 230, 260, 4)])
def test_a_grouped_convolution_with_a_stride_and_a_dilation(grouped, shape):
    grouped.random(shape)


@pytest.mark.parametrize(
    "names",
    [
        ("far from zero", "outliers", "tiny", "stars over black"),
        ("holes", "noise", "infinities", "glowing stars"),
        ("counts", "mask", "counts with outliers and holes", "black"),
    ],
)
@pytest.mark.parametrize("kind", ["signed", "scattered"])
def test_nothing_leaks_between_channels_or_windows(grouped, names, kind):
    rng = np.random.default_rng(0)
    weight = np.stack([KERNELS[kind]((17, 16), rng) for _ in range(20)]).reshape(10, 2, 17, 16)
    weight[0, 1] = weight[5, 0] = 0  # channels that these filters don't read, but for NaN
    x = hard_batch(names, (70, 120), "NHWC", rng)
    grouped(x, {"conv.weight": weight, "conv.bias": np.arange(10) % 2})


@thorough
@pytest.mark.parametrize(
    "spec",
    [
        conv_spec(11, "NHWC", filters=11, groups=11, kernel=13, padding=6, border="reflect"),
        conv_spec(3, "NCHW", filters=2, kernel=[9, 16], activation="relu", dtype="float64"),
        conv_spec(2, "NHWC", op="conv_transpose2d", filters=3, kernel=[12, 9], padding=[2, 10]),
    ],
    ids=["depthwise", "float64", "transposed"],
)
def test_other_kinds(spec):
    kernel = Checked(spec, sanitize=spec["input"]["layout"] == "NHWC")
    source, layout = kernel.plan.graph.inputs[0].tensor, spec["input"]["layout"]
    sizes = {"N": 2, "C": source.channels, "H": 150, "W": 170}
    kernel.random([sizes[axis] for axis in layout])
    names = (["infinities", "outliers", "mask"] * 4)[: source.channels]
    kernel(hard_batch(names, (41, 70), layout, np.random.default_rng(0)).astype(source.dtype))


@thorough
def test_only_the_fft_takes_a_side_over_255():
    spec = conv_spec(1, "NCHW", filters=2, kernel=[20, 2047], padding="same", algorithm="auto")
    Checked(spec).random((1, 1, 25, 60))


@thorough
def test_bands_pass_through_a_network_with_the_same_bits():
    spec = conv_spec(
        2,
        "NCHW",
        {"op": "conv2d", "name": "large", "filters": 8, "groups": 4, "kernel": 15, "padding": 7}
        | {"algorithm": "fft", "border": "symmetric", "activation": "relu"},
        {"op": "add", "from": ["large", "conv"]},
        {"op": "conv2d", "filters": 1, "kernel": 3},
        filters=8,
        kernel=1,
        algorithm="direct",
    )
    kernel = Checked(spec, thin_bands=True, threads=[5])
    assert [stage.ops[0] for stage in kernel.plan.stages if stage.ops[1:]] == ["large"]
    kernel.random((1, 2, 500, 90))
