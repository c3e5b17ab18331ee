"""Networks from an image to an image: super-resolution, denoising, enhancement and style."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from .blocks import Residual, conv


def _super_resolution(width: int, *body: nn.Module) -> nn.Module:
    return nn.Sequential(conv(3, width), Residual(*body), conv(width, 48), nn.PixelShuffle(4))


def _leaky(channels: int, filters: int, kernel: int = 3, slope: float = 0.05) -> nn.Module:
    return nn.Sequential(conv(channels, filters, kernel), nn.LeakyReLU(slope))


class _SpatialAttention(nn.Module):
    def __init__(self, width: int, waist: int = 16) -> None:
        super().__init__()
        self.narrow, self.widen = conv(width, waist, 1), conv(waist, width, 1)
        self.fine = conv(waist, waist, 1)
        self.coarse = nn.Sequential(
            conv(waist, waist, stride=2, padding=0), nn.MaxPool2d(7, 3), conv(waist, waist)
        )

    def forward(self, x: Tensor) -> Any:
        narrow = self.narrow(x)
        coarse = functional.interpolate(self.coarse(narrow), x.shape[2:], mode="bilinear")
        return x * torch.sigmoid(self.widen(coarse + self.fine(narrow)))


def rlfn(width: int = 52, blocks: int = 6) -> nn.Module:
    def block() -> nn.Module:
        local = Residual(*(_leaky(width, width) for _ in range(3)))
        return nn.Sequential(local, conv(width, width, 1), _SpatialAttention(width))

    return _super_resolution(width, *(block() for _ in range(blocks)), conv(width, width))


class _Distillation(nn.Module):
    """Keeps a quarter of each layer's channels, and weighs them by their mean and deviation."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.kept, rest = width // 4, width - width // 4
        self.layers = nn.ModuleList(_leaky(channels, width) for channels in (width, rest, rest))
        self.last, self.mix = conv(rest, self.kept), conv(width, width, 1)
        self.gate = nn.Sequential(conv(width, 4, 1), nn.ReLU(), conv(4, width, 1), nn.Sigmoid())

    def forward(self, x: Tensor) -> Any:
        parts, rest = [], x
        for layer in self.layers:
            kept, rest = torch.split(layer(rest), [self.kept, 3 * self.kept], 1)
            parts.append(kept)
        y = torch.cat([*parts, self.last(rest)], 1)
        mean = y.sum(3, keepdim=True).sum(2, keepdim=True) / (y.size(2) * y.size(3))
        deviation = (y - mean).pow(2).mean((2, 3), keepdim=True).pow(0.5)
        return x + self.mix(y * self.gate(deviation + functional.adaptive_avg_pool2d(y, 1)))


class _EveryLink(nn.ModuleList):
    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([x := block(x) for block in self], 1)


def imdn(width: int = 64, blocks: int = 6) -> nn.Module:
    chain = _EveryLink(_Distillation(width) for _ in range(blocks))
    return _super_resolution(width, chain, _leaky(blocks * width, width, 1), conv(width, width))


class _Dense(nn.Module):
    def __init__(self, width: int, growth: int = 32) -> None:
        super().__init__()
        self.layers = nn.ModuleList(_leaky(width + n * growth, growth, slope=0.2) for n in range(4))
        self.last = conv(width + 4 * growth, width)

    def forward(self, x: Tensor) -> Any:
        parts = [x]
        for layer in self.layers:
            parts.append(layer(torch.cat(parts, 1)))
        return x + 0.2 * self.last(torch.cat(parts, 1))


def rrdb(width: int = 64, blocks: int = 6) -> nn.Module:
    body = (Residual(*(_Dense(width) for _ in range(3)), scale=0.2) for _ in range(blocks))
    doublings = (
        nn.Sequential(nn.Upsample(scale_factor=2), _leaky(width, width, slope=0.2))
        for _ in range(2)
    )
    return nn.Sequential(
        *(conv(3, width), Residual(*body, conv(width, width)), *doublings),
        *(_leaky(width, width, slope=0.2), conv(width, 3)),
    )


class _ChannelNorm(nn.Module):
    """Layer norm over each pixel's channels, spelt out as such networks do."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.rand(width, 1, 1) / 2 + 0.5)
        self.bias = nn.Parameter(torch.randn(width, 1, 1) / 10)

    def forward(self, x: Tensor) -> Tensor:
        centred = x - x.mean(1, keepdim=True)
        variance = centred.pow(2).mean(1, keepdim=True)
        return self.weight * (centred / (variance + 1e-6).sqrt()) + self.bias


class _GatedBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        wide = 2 * width
        self.spatial = nn.Sequential(
            _ChannelNorm(width), conv(width, wide, 1), conv(wide, wide, groups=wide)
        )
        self.attention = nn.Sequential(nn.AdaptiveAvgPool2d(1), conv(width, width, 1))
        self.pointwise = nn.Sequential(_ChannelNorm(width), conv(width, wide, 1))
        self.first, self.second = conv(width, width, 1), conv(width, width, 1)
        self.beta, self.gamma = (nn.Parameter(torch.rand(1, width, 1, 1)) for _ in range(2))

    def forward(self, x: Tensor) -> Any:
        y = torch.mul(*self.spatial(x).chunk(2, 1))
        x = x + self.beta * self.first(y * self.attention(y))
        return x + self.gamma * self.second(torch.mul(*self.pointwise(x).chunk(2, 1)))


class NAFNet(nn.Module):
    """Pads its input to a multiple of its stride, and crops back."""

    def __init__(self, width: int = 32, levels: int = 3) -> None:
        super().__init__()
        self.multiple = 2**levels
        inner: nn.Module = _GatedBlock(width << levels)
        for narrow in (width << level for level in reversed(range(levels))):
            down = conv(narrow, 2 * narrow, 2, stride=2, padding=0)
            up = conv(2 * narrow, 4 * narrow, 1, bias=False)
            deeper = Residual(down, inner, up, nn.PixelShuffle(2))
            inner = nn.Sequential(_GatedBlock(narrow), deeper, _GatedBlock(narrow))
        self.body = Residual(conv(3, width), inner, conv(width, 3))

    def forward(self, x: Tensor) -> Any:
        height, width, multiple = x.size(2), x.size(3), self.multiple
        right, below = ((multiple - side % multiple) % multiple for side in (width, height))
        return self.body(functional.pad(x, (0, right, 0, below)))[:, :, :height, :width]


def drunet(widths: tuple[int, ...] = (64, 128, 256, 512), depth: int = 4) -> nn.Module:
    def blocks(width: int) -> list[nn.Module]:
        return [
            Residual(conv(width, width, bias=False), nn.ReLU(), conv(width, width, bias=False))
            for _ in range(depth)
        ]

    inner = Residual(*blocks(widths[-1]))
    for narrow in reversed(widths[:-1]):
        down = conv(narrow, 2 * narrow, 2, stride=2, padding=0, bias=False)
        up = nn.ConvTranspose2d(2 * narrow, narrow, 2, 2, bias=False)
        inner = Residual(*blocks(narrow), down, inner, up, *blocks(narrow))
    return nn.Sequential(conv(3, widths[0], bias=False), inner, conv(widths[0], 3, bias=False))


class FFDNet(nn.Module):
    """Works at half size, with the noise level as one more channel."""

    def __init__(self, width: int = 96, depth: int = 12) -> None:
        super().__init__()
        self.noise = nn.Parameter(torch.full((1, 1, 1, 1), 0.1))
        layers = (conv(channels, width) for channels in (13, *[width] * (depth - 2)))
        self.body = nn.Sequential(*(nn.Sequential(layer, nn.ReLU()) for layer in layers))
        self.last = conv(width, 12)

    def forward(self, x: Tensor) -> Tensor:
        height, width = x.shape[2:]
        y = functional.pad(x, (0, width % 2, 0, height % 2), mode="replicate")
        y = functional.pixel_unshuffle(y, 2)
        y = torch.cat([y, self.noise.repeat(y.size(0), 1, y.size(2), y.size(3))], 1)
        return functional.pixel_shuffle(self.last(self.body(y)), 2)[..., :height, :width]


class ZeroDCE(nn.Module):
    """Estimates eight curves for each pixel, and applies them in turn."""

    def __init__(self, width: int = 32) -> None:
        super().__init__()
        self.encoders = nn.ModuleList(conv(channels, width) for channels in (3, *[width] * 3))
        self.decoders = nn.ModuleList(conv(2 * width, filters) for filters in (width, width, 24))

    def forward(self, x: Tensor) -> Any:
        skips = [x]
        for encoder in self.encoders:
            skips.append(torch.relu(encoder(skips[-1])))
        y = skips.pop()
        for decoder, activation in zip(
            self.decoders, (torch.relu, torch.relu, torch.tanh), strict=True
        ):
            y = activation(decoder(torch.cat([skips.pop(), y], 1)))
        for curve in torch.split(y, 3, 1):
            x = x + curve * (x.pow(2) - x)
        return x


def style_transfer() -> nn.Module:
    def mirrored(channels: int, filters: int, kernel: int = 3, stride: int = 1) -> nn.Module:
        return conv(channels, filters, kernel, stride=stride, padding_mode="reflect")

    def normed(channels: int, filters: int, kernel: int = 3, stride: int = 1) -> list[nn.Module]:
        norm = nn.InstanceNorm2d(filters, affine=True)
        return [mirrored(channels, filters, kernel, stride), norm, nn.ReLU()]

    return nn.Sequential(
        *(*normed(3, 32, 9), *normed(32, 64, stride=2), *normed(64, 128, stride=2)),
        *(Residual(*normed(128, 128), *normed(128, 128)[:-1]) for _ in range(5)),
        *(nn.Upsample(scale_factor=2), *normed(128, 64)),
        *(nn.Upsample(scale_factor=2), *normed(64, 32)),
        mirrored(32, 3, 9),
    )
