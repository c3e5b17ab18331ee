"""Winograd's promises: each output is judged by its own window, and counting is exact.

`Checked` holds every output to both.
"""

from functools import cache

import numpy as np
import pytest

from convgen.verify.harness import Failure
from support import TARGETS, Checked
from support.convolutions import conv, spec_of, transposed
from support.marks import quick_if

# The op, its channels, the layout, the dtype and the target.
LAYERS = {
    "plain": (conv(16), 16, "NHWC", "float32", "avx512"),
    "grouped": (conv(16, groups=2, algorithm="winograd"), 16, "NHWC", "float32", "avx512"),
    "wide": (conv(40), 32, "NHWC", "float32", TARGETS[0]),
    "dilated": (conv(24, dilation=[2, 3]), 19, "NCHW", "float32", TARGETS[-1]),
    "five taps": (conv(7, 5, border="reflect"), 16, "NHWC", "float64", TARGETS[0]),
    "strided": (conv(24, stride=2, algorithm="winograd"), 16, "NHWC", "float32", TARGETS[0]),
    "first": (conv(32, 7, stride=2, algorithm="winograd"), 3, "NCHW", "float32", TARGETS[0]),
    "transposed": (transposed(3, 5, stride=2), 32, "NHWC", "float32", "avx512"),
}
each_layer = pytest.mark.parametrize(
    "name", quick_if(lambda name: name not in ("dilated", "five taps", "transposed"), LAYERS)
)


def compiled(name, edit=None):
    op, channels, layout, dtype, target = LAYERS[name]
    kernel = Checked(spec_of([op], channels, layout=layout, dtype=dtype), target, edit=edit)
    assert [stage.core.algorithm for stage in kernel.plan.stages] == ["winograd"]
    return kernel


kernel_of = cache(compiled)


def run(name, image, weight, bias=0):
    """The image and the result are HWC or NHWC, and the weights OIHW."""
    op, _, layout, dtype, _ = LAYERS[name]
    weight = weight.swapaxes(0, 1) if op["op"] == "conv_transpose2d" else weight
    weights = {"weight": weight, "bias": np.broadcast_to(bias, op["filters"])}
    x, axis = image.astype(dtype).reshape(-1, *image.shape[-3:]), layout.index("C")
    y = np.moveaxis(kernel_of(name)(np.moveaxis(x, 3, axis), weights), axis, 3)
    return y[0] if image.ndim == 3 else y


def shapes(name):
    """Of an image and of the weights."""
    op, channels, *_ = LAYERS[name]
    taps = op["kernel"], op["kernel"]
    return (26, 31, channels), (op["filters"], channels // op.get("groups", 1), *taps)


def pressure_and_spikes():
    image = np.random.default_rng(0).uniform(0.9, 1.1, (40, 40, 16)).astype(np.float32)
    image[..., :8], image[::13, ::13, 8:] = 101_325, 1e6
    return image, np.random.default_rng(1).uniform(0.5, 1, (16, 8, 3, 3))


def block_diagonal(weight):
    whole = np.zeros((16, 16, 3, 3))
    whole[:8, :8], whole[8:, 8:] = weight[:8], weight[8:]
    return whole


@pytest.mark.parametrize("name", ["grouped", "plain"])
def test_a_group_of_large_values_hides_no_spike_in_another(name):
    image, weight = pressure_and_spikes()
    y = run(name, image, weight if name == "grouped" else block_diagonal(weight))
    expected = np.einsum("yxc,fcyx->f", image[3:6, 3:6, 8:], weight[8:])
    np.testing.assert_allclose(y[4, 4, 8:], expected, rtol=1e-4)


def test_without_its_check_of_outliers_winograd_fails():
    def trust_every_tile(sources):
        check = "f32_suits_envelope(plan, guard, survey))"
        header = "convgen-conv-guard.h"
        assert check in sources[header]
        sources[header] = sources[header].replace(check, "1)")

    image, weight = pressure_and_spikes()
    with pytest.raises(Failure, match="expected"):
        compiled("plain", trust_every_tile)(image[None], {"weight": block_diagonal(weight)})


def spread(rng, decades, shape):
    return 10 ** rng.uniform(-decades, decades, shape)


WEIGHTS = {
    "dense": lambda rng, w: w,
    "unread channels": lambda rng, w: w * (np.arange(w.shape[1]) % 3 == 0)[:, None, None],
    "few channels each": lambda rng, w: w * (rng.random((*w.shape[:2], 1, 1)) < 0.15),
    "sparse": lambda rng, w: w * (rng.random(w.shape) < 0.1),
    "uneven": lambda rng, w: w * spread(rng, 5, (*w.shape[:2], 1, 1)),
    "zero-sum": lambda rng, w: w - w.mean(axis=(2, 3), keepdims=True),
    "box": lambda rng, w: np.full_like(w, 0.7),
}


def images(rng, shape):
    *size, channels = shape
    noise = rng.standard_normal(shape)
    yield noise * spread(rng, 4, channels)
    yield (1 + noise / 100) * np.where(rng.random(shape) < 0.002, 1e6, spread(rng, 3, channels))
    yield np.abs(noise) * np.where(rng.random(shape) < 0.03, 1, 1e-5)
    for decades in (0.7, 1, 3):  # the first two are about where tiles start to be summed directly
        patches = spread(rng, decades, shape).repeat(5, 0).repeat(5, 1)[: size[0], : size[1]]
        yield np.sign(noise) * patches
        yield (np.sign(noise) * patches)[..., :1].repeat(channels, 2)


@pytest.mark.parametrize("kind", WEIGHTS)
@each_layer
def test_nothing_leaks_into_a_window(name, kind):
    rng = np.random.default_rng([len(name), len(kind)])
    image_shape, weight_shape = shapes(name)
    weight = WEIGHTS[kind](rng, rng.standard_normal(weight_shape))
    run(name, np.stack([*images(rng, image_shape)]), weight)


@each_layer
def test_a_window_of_zeros_gives_the_bias(name):
    rng = np.random.default_rng(2)
    image_shape, weight_shape = shapes(name)
    weight = rng.uniform(0.1, 1, weight_shape)
    weight[::2, ::2] = 0
    image = rng.random(image_shape)
    image[rng.random(image_shape[:2]) < 0.97, 1::2] = 0
    image[14:, 9:] = 0
    bias = rng.uniform(50, 100, len(weight)).astype(np.float32)
    empty = run(name, image > 0, weight > 0) == 0
    assert 0.2 < empty.mean() < 0.8
    assert (run(name, image, weight, bias) == bias)[empty].all()


def test_one_hot_planes_are_counted():
    labels = np.random.default_rng(3).integers(8, size=(12, 12)).repeat(4, 0).repeat(4, 1)
    planes = np.tile(np.eye(8)[labels], 2)
    y = run("grouped", planes, np.tile(np.eye(8)[..., None, None], (2, 1, 3, 3)))
    windows = np.lib.stride_tricks.sliding_window_view(planes, (3, 3), axis=(0, 1))
    np.testing.assert_array_equal(y[1:-1, 1:-1], windows.sum(axis=(3, 4)))


@pytest.mark.parametrize(("middle", "step"), [(30_000, 1), (0, 1), (100, 1 / 256)])
@each_layer
def test_whole_numbers_give_exact_sums(name, middle, step):
    rng = np.random.default_rng(4)
    image_shape, weight_shape = shapes(name)
    image = rng.integers(middle - 99, middle + 99, image_shape)
    y = run(name, image, rng.integers(-2, 3, weight_shape) * step)
    assert y.any()
    assert (y % step == 0).all()


def test_dead_filters_and_channels_keep_a_layer_on_winograd():
    def poison_direct_sums(sources):
        call = "cg_0_op0_direct_sums(sums, input"
        assert call in sources["k.c"]
        sources["k.c"] = sources["k.c"].replace(call, "memset(sums, 255, sizeof sums); // ")

    rng = np.random.default_rng(5)
    image_shape, weight_shape = shapes("wide")
    image = np.maximum(rng.standard_normal((1, *image_shape), np.float32) - 0.3, 0)
    weight = rng.standard_normal(weight_shape)
    image[..., :4] = weight[:3] = weight[:, 4:7] = 0
    weight[3:6] *= 1e-30
    weight[:, 7:9] *= 1e-20
    weight[6], weight[7] = 1e-42, 1e-15 * (rng.random(weight_shape[1:]) < 0.01)
    kernel = compiled("wide", poison_direct_sums)
    weights = {"weight": weight, "bias": np.full(len(weight), 0.1)}
    kernel(image, weights)
    kernel(image * 0, weights)
    image[0, 9, 9] = 1e6
    with pytest.raises(Failure, match="nan"):
        kernel(image, weights)
