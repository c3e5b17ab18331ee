"""Blocks of each family of networks and, with `-m zoo`, the benchmarks' whole zoo."""

import importlib.util

import numpy as np
import pytest

import convgen
from support import ROOT

torch = pytest.importorskip("torch")
nn, functional = torch.nn, torch.nn.functional

from test_import_pytorch import Wired, conv, export  # noqa: E402


def head(channels):
    return nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 5)


def resnet():
    stem = conv(3, 8, 7, stride=2), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(3, 2, 1)
    block = Wired(lambda x, body: (x + body(x)).relu(), conv(8, 8), nn.BatchNorm2d(8))
    pool = nn.AvgPool2d(2, ceil_mode=True, count_include_pad=False)
    return nn.Sequential(*stem, block, pool, *head(8), nn.BatchNorm1d(5), nn.Softmax(1))


def mobilenet():
    def excite(x, body):
        return x * body(x.mean((2, 3))).view(x.size(0), -1, 1, 1).expand_as(x)

    gate = Wired(excite, nn.Linear(8, 2), nn.SiLU(), nn.Linear(2, 8), nn.Hardsigmoid())
    return nn.Sequential(
        conv(3, 8), nn.Hardswish(), conv(8, 8, groups=8), nn.Mish(), gate, *head(8)
    )


def convnext():
    def block(x, body):
        return x + body(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)

    layers = nn.LayerNorm(8), nn.Linear(8, 16), nn.GELU(), nn.Linear(16, 8), nn.GELU("tanh")
    return nn.Sequential(nn.Conv2d(3, 8, 2, 2), Wired(block, *layers), nn.GroupNorm(2, 8))


def shufflenet():
    def block(x, body):
        kept, changed = x.chunk(2, 1)
        y = torch.cat([kept, body(changed)], 1)
        n, _, h, w = y.shape
        return y.view(n, 2, 4, h, w).transpose(1, 2).reshape(n, 8, h, w)

    return nn.Sequential(conv(3, 8), Wired(block, conv(4, 4)), Wired(block, conv(4, 4)))


def split_attention():
    def block(x, body):
        n, _, h, w = x.shape
        branches = x.view(n, 2, 4, h, w)
        gates = body(branches.sum(1).mean((2, 3), keepdim=True)).view(n, 2, 4, 1, 1).softmax(1)
        return (branches * gates).sum(1)

    return nn.Sequential(conv(3, 8), Wired(block, conv(4, 8, 1)))


def unet():
    def padded_to_the_skip(x, body):
        y = body(x)
        rows, columns = x.size(2) - y.size(2), x.size(3) - y.size(3)
        sides = [columns // 2, columns - columns // 2, rows // 2, rows - rows // 2]
        return torch.cat([x, functional.pad(y, sides)], 1)

    up = nn.Upsample(scale_factor=2, mode="bilinear", align_corners=True)
    return Wired(
        padded_to_the_skip, nn.MaxPool2d(2), conv(3, 4), nn.InstanceNorm2d(4, affine=True), up
    )


def deeplab():
    def pyramid(x, body):
        y = body[0](x)
        pooled = functional.interpolate(body[1:](y), y.shape[2:], mode="bilinear")
        return functional.interpolate(torch.cat([y, pooled], 1), x.shape[2:], mode="bicubic")

    return Wired(pyramid, conv(3, 4, stride=2), nn.AdaptiveAvgPool2d(1), conv(4, 2, 1))


def yolo():
    def heads(x, body):
        x = functional.pad(x, (0, x.size(3) % 2, 0, x.size(2) % 2))
        y = body(torch.cat([x[..., ::2, ::2], x[..., 1::2, 1::2]], 1))
        first, rest = y.split([2, 6], 1)
        return first.sigmoid(), functional.max_pool2d(rest, 5, 1, 2), y

    return Wired(heads, conv(6, 8), nn.SiLU())


def restorer():
    def pad_and_crop(x, body):
        height, width = x.shape[2:]
        y = functional.pad(x, (0, (4 - width % 4) % 4, 0, (4 - height % 4) % 4), mode="reflect")
        y = functional.pixel_unshuffle(y, 4)
        noise = torch.full((1, 1, 1, 1), 0.1).repeat(y.size(0), 1, y.size(2), y.size(3))
        y = torch.mul(*body(torch.cat([y, noise], 1)).chunk(2, 1))
        y = y - y.sum(3, keepdim=True).sum(2, keepdim=True) / (y.size(2) * y.size(3))
        return functional.pixel_shuffle(y, 8)[..., : 2 * height, : 2 * width]

    return Wired(pad_and_crop, conv(49, 128, 1))


def tensorflow_port():
    def same(x, kernel, stride, value=0):
        sides = []
        for size in (x.size(3), x.size(2)):
            total = ((size + stride - 1) // stride - 1) * stride + kernel - size
            total = total.clamp(min=0) if torch.is_tensor(total) else torch.sym_max(total, 0)
            sides += [total // 2, total - total // 2]
        return functional.pad(x, sides, value=value)

    def stem(x, body):
        return functional.max_pool2d(same(body(same(x, 5, 2)), 3, 2, -np.inf), 3, 2)

    return Wired(stem, nn.Conv2d(3, 4, 5, 2))


def cropping_unet():
    def joined(x, body):
        y = body(x)
        top, left = (x.size(2) - y.size(2)) // 2, (x.size(3) - y.size(3)) // 2
        return torch.cat([x[..., top : top + y.size(2), left : left + y.size(3)], y], 1)

    return Wired(joined, nn.MaxPool2d(2), nn.Conv2d(3, 4, 3), nn.ConvTranspose2d(4, 2, 2, 2))


def adaptive_norm():
    def normalised(x, body):
        y = body(x)
        deviation = y.flatten(2).var(2).sqrt()[..., None, None]
        return (y - y.mean((2, 3), keepdim=True)) / deviation + x.std((2, 3), keepdim=True)

    return Wired(normalised, conv(3, 3, stride=2))


def assert_agrees(model, run, x):
    expected, actual = model(x), run(x)
    for wanted, found in zip(
        *(y if isinstance(y, tuple) else (y,) for y in (expected, actual)), strict=True
    ):
        tolerance = 1e-4 * float(wanted.abs().max())
        np.testing.assert_allclose(found, wanted.numpy(), 0, tolerance, strict=True)


BLOCKS = [resnet, mobilenet, convnext, shufflenet, split_attention, unet, deeplab, yolo, restorer]
BLOCKS += [tensorflow_port, cropping_unet, adaptive_norm]


@pytest.mark.parametrize(
    "dynamo", [False, pytest.param(True, marks=pytest.mark.thorough)], ids=["torchscript", "dynamo"]
)
@pytest.mark.parametrize("block", BLOCKS)
def test_blocks(block, dynamo, imported, tmp_path):
    torch.manual_seed(0)
    model = block().eval().requires_grad_(False)
    for tensor in model.state_dict().values():
        if tensor.ndim == 1:  # norms start uniform
            tensor.uniform_(0.1, 1)
    path = imported(export(model, tmp_path / "m.onnx", dynamo, (2, 3, 32, 48)))
    for shape in ((3, 3, 13, 18), (1, 3, 16, 11)):
        assert_agrees(model, lambda x: convgen.reference(path, x), torch.rand(shape))
    if dynamo:
        assert_agrees(model, convgen.compile(path), torch.rand(2, 3, 13, 18))


@pytest.mark.thorough
@pytest.mark.zoo
@pytest.mark.skipif(not importlib.util.find_spec("torchvision"), reason="needs torchvision")
@pytest.mark.parametrize("dynamo", [False, True], ids=["torchscript", "dynamo"])
def test_the_zoo(dynamo, imported, tmp_path, monkeypatch, subtests):
    monkeypatch.syspath_prepend(ROOT)
    zoo = importlib.import_module("benchmarks.zoo")
    for name in zoo.ARCHITECTURES:
        with subtests.test(name):
            model = zoo.build(name)
            # These join tensors that differ in size unless the stride divides the input's.
            size = (64, 32) if name in ("U-Net", "YOLOv8n", "DRUNet") else (37, 43)
            traced, shape = (3, 128, 160), (3, *size)
            if name in zoo.EXAMPLES:
                traced = channels, *sides = zoo.EXAMPLES[name]
                shape = (channels, *(side + 4 for side in sides))
            path = imported(export(model, tmp_path / "m.onnx", dynamo, (2, *traced)))
            assert_agrees(model, lambda x, p=path: convgen.reference(p, x), torch.rand(1, *shape))
