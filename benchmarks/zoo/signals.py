"""Networks for sound and for other signals."""

from itertools import pairwise
from typing import Any

from torch import Tensor, nn

from .blocks import Residual

_SLOPE = 0.1


def _conv(channels: int, filters: int, kernel: int, dilation: int = 1, **options: Any) -> nn.Module:
    padding = dilation * (kernel // 2)
    return nn.Conv1d(channels, filters, kernel, padding=padding, dilation=dilation, **options)


class _Fusion(nn.Module):
    """The mean of three residual stacks, each with its own reach."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.stacks = nn.ModuleList(
            nn.Sequential(
                *(Residual(nn.LeakyReLU(_SLOPE), _conv(width, width, kernel, d)) for d in dilations)
            )
            for kernel, dilations in ((3, (1, 2)), (5, (2, 6)), (7, (3, 12)))
        )

    def forward(self, x: Tensor) -> Any:
        first, second, third = (stack(x) for stack in self.stacks)
        return (first + second + third) / 3


def hifi_gan() -> nn.Module:
    """The decoder of piper's medium voices: a frame of 192 values becomes 256 samples."""
    layers = [_conv(192, 256, 7)]
    for (wide, narrow), rate in zip(pairwise((256, 128, 64, 32)), (8, 8, 4), strict=True):
        up = nn.ConvTranspose1d(wide, narrow, 2 * rate, rate, rate // 2)
        layers += [nn.LeakyReLU(_SLOPE), up, _Fusion(narrow)]
    return nn.Sequential(*layers, nn.LeakyReLU(), _conv(32, 1, 7, bias=False), nn.Tanh())


def wav2vec2_features(width: int = 512) -> nn.Sequential:
    """The feature encoder of the base model: 320 samples become a frame."""
    layers = [nn.Conv1d(1, width, 10, 5, bias=False), nn.GroupNorm(width, width), nn.GELU()]
    for kernel in (3, 3, 3, 3, 2, 2):
        layers += [nn.Conv1d(width, width, kernel, 2, bias=False), nn.GELU()]
    for layer in layers:
        if isinstance(layer, nn.Conv1d):
            nn.init.kaiming_normal_(layer.weight)
    return nn.Sequential(*layers)


def _normed(channels: int, filters: int, kernel: int, stride: int = 1) -> nn.Module:
    layer = _conv(channels, filters, kernel, stride=stride, bias=False)
    return nn.Sequential(layer, nn.BatchNorm1d(filters))


class _Block(nn.Module):
    def __init__(self, channels: int, filters: int) -> None:
        super().__init__()
        stride = filters // channels
        self.branch = nn.Sequential(
            _normed(channels, filters, 7, stride), nn.ReLU(), _normed(filters, filters, 7)
        )
        self.shortcut = _normed(channels, filters, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Any:
        return (self.branch(x) + self.shortcut(x)).relu()


def resnet() -> nn.Module:
    """ResNet-18 with the longer kernels that are usual for twelve-lead electrocardiograms."""
    widths = (64, 64, 64, 128, 128, 256, 256, 512, 512)
    return nn.Sequential(
        *(_normed(12, 64, 15, 2), nn.ReLU(), nn.MaxPool1d(3, 2, 1)),
        *(_Block(*pair) for pair in pairwise(widths)),
        *(nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(512, 27)),
    )
