"""Networks as both of PyTorch's exporters write them."""

import warnings

import numpy as np
import pytest

import convgen
from support.marks import quick_if, thorough

torch = pytest.importorskip("torch")
nn, functional = torch.nn, torch.nn.functional


def conv(inputs, filters, kernel=3, **options):
    return nn.Conv2d(inputs, filters, kernel, padding=kernel // 2, **options)


class Wired(nn.Module):
    """Layers, and a function that says how they are connected."""

    def __init__(self, wiring, *layers):
        super().__init__()
        self.wiring = wiring
        self.body = nn.Sequential(*layers)

    def forward(self, x):
        return self.wiring(x, self.body)


def espcn():
    layers = conv(3, 8, 5), nn.Tanh(), conv(8, 4), nn.Tanh(), conv(4, 27), nn.PixelShuffle(3)
    return nn.Sequential(*layers)


def fsrcnn():
    layers = conv(3, 8, 5), nn.PReLU(8), conv(8, 4, 1), nn.PReLU(4), conv(4, 4), nn.PReLU()
    return nn.Sequential(*layers, conv(4, 8, 1), nn.PReLU(8), nn.ConvTranspose2d(8, 3, 9, 3, 4, 2))


def edsr():
    mean = torch.tensor([0.45, 0.44, 0.40]).view(1, 3, 1, 1)
    blocks = [
        Wired(lambda x, body: body(x).mul(0.1) + x, conv(8, 8), nn.ReLU(), conv(8, 8))
        for _ in range(2)
    ]
    trunk = Wired(lambda x, body: body(x) + x, *blocks, conv(8, 8))
    layers = conv(3, 8), trunk, conv(8, 32), nn.PixelShuffle(2), conv(8, 3)
    return Wired(lambda x, body: body((x - mean) * 255) / 255 + mean, *layers)


def compact_real_esrgan():
    layers = conv(3, 8), nn.PReLU(8), conv(8, 8), nn.PReLU(8), conv(8, 48), nn.PixelShuffle(4)
    return Wired(lambda x, body: body(x) + functional.interpolate(x, scale_factor=4), *layers)


def dncnn():
    layers = conv(3, 8), nn.ReLU(), conv(8, 8, bias=False), nn.BatchNorm2d(8), nn.ReLU(), conv(8, 3)
    return Wired(lambda x, body: x - body(x), *layers)


def unet():
    def level(channels, *inner):
        down = conv(channels, 8, stride=2), nn.LeakyReLU(0.2)
        up = nn.ConvTranspose2d(16 if inner else 8, 8, 4, 2, 1), nn.BatchNorm2d(8), nn.SiLU()
        return Wired(lambda x, body: torch.cat([x, body(x)], 1), *down, *inner, *up)

    return nn.Sequential(conv(3, 4), level(4, level(8)), conv(12, 3, 1), nn.Sigmoid())


def shape_arithmetic():
    def wiring(x, body):
        y = body(x)
        n, c, h, w = y.shape
        y = y.view(n, 2, 2, c // 4, h, w).permute(0, 3, 4, 1, 5, 2).reshape(n, -1, h * 2, w * 2)
        y = functional.interpolate(y, size=(y.shape[2] * 2, y.shape[3] * 3))
        return functional.relu6(1 - y / 3).clamp(min=0.9)

    borders = (conv(3, 3, padding_mode=mode) for mode in ("reflect", "circular", "replicate"))
    uneven = nn.Conv2d(3, 3, 4, padding="same")
    return Wired(wiring, *borders, uneven, nn.Dropout(), nn.PixelUnshuffle(2))


def export(model, path, dynamo, shape=(2, 3, 8, 12)):
    names = ["depth", "height", "width"][-max(len(shape) - 2, 1) :]
    axes = {0: "batch", **dict(enumerate(names, len(shape) - len(names)))}
    options = {"dynamic_shapes": (axes,)} if dynamo else {"dynamic_axes": {"x": axes}}
    with warnings.catch_warnings(action="ignore"):
        example = (torch.rand(shape),)
        torch.onnx.export(
            model, example, path, input_names=["x"], dynamo=dynamo, verbose=False, **options
        )
    return path


NETWORKS = [espcn, fsrcnn, edsr, compact_real_esrgan, dncnn, unet, shape_arithmetic]


@pytest.mark.parametrize("dynamo", [False, thorough(True)], ids=["torchscript", "dynamo"])
@pytest.mark.parametrize("network", quick_if(lambda each: each is espcn, NETWORKS))
def test_networks(network, dynamo, imported, tmp_path):
    torch.manual_seed(0)
    model = network().eval().requires_grad_(False)
    for name, tensor in model.state_dict().items():
        if tensor.ndim == 1 and not name.endswith("bias"):  # slopes and statistics start uniform
            tensor.uniform_(0.1, 1)
    path = imported(export(model, tmp_path / "m.onnx", dynamo))
    x = torch.rand(3, 3, 20, 16)
    expected = model(x).numpy()
    tolerance = 1e-4 * abs(expected).max()
    # The two exporters give much the same spec, so one of them is enough to compile.
    actual = convgen.reference(path, x) if dynamo else convgen.compile(path)(x)
    np.testing.assert_allclose(actual, expected, 0, tolerance, strict=True)
    assert "multiple_of" not in path.read_text()


def pad_and_crop(x, body):
    height, width = x.shape[2:]
    padded = functional.pad(x, (0, -width % 4, 0, (8 - height % 8) % 8), mode="replicate")
    return body(padded)[:, :, :height, :width]


@pytest.mark.parametrize("dynamo", [False, thorough(True)], ids=["torchscript", "dynamo"])
def test_a_model_that_pads_to_a_multiple_and_resizes_to_a_skip(dynamo, imported, tmp_path):
    skip = Wired(
        lambda x, body: functional.interpolate(body(x), x.shape[2:]) + x, conv(3, 3, stride=2)
    )
    model = Wired(pad_and_crop, skip).eval().requires_grad_(False)
    path = imported(export(model, tmp_path / "m.onnx", dynamo))
    assert "to_multiple: [8, 4]" in path.read_text()
    x = torch.rand(1, 3, 21, 18)
    np.testing.assert_allclose(convgen.reference(path, x), model(x), 0, 1e-5)


def test_an_unshuffle_takes_every_size_that_it_divides(imported, tmp_path):
    model = nn.Sequential(conv(3, 3, stride=2), nn.PixelUnshuffle(2)).eval().requires_grad_(False)
    path = imported(export(model, tmp_path / "m.onnx", dynamo=False))
    x = torch.rand(1, 3, 7, 11)
    np.testing.assert_allclose(convgen.reference(path, x), model(x), 0, 1e-5)
