"""A detector of YOLOv8n's shape, up to its three heads."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from .blocks import Residual, conv

_BOX_BINS = 64
_CLASSES = 80


def _unit(channels: int, filters: int, kernel: int = 3, stride: int = 1) -> nn.Module:
    layer = conv(channels, filters, kernel, stride=stride, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(filters), nn.SiLU())


class _CrossStage(nn.Module):
    """Half of the channels pass through a chain, and every link of it is kept."""

    def __init__(self, channels: int, filters: int, depth: int = 1, skip: bool = False) -> None:
        super().__init__()
        half, link = filters // 2, Residual if skip else nn.Sequential
        self.enter = _unit(channels, filters, 1)
        self.chain = nn.ModuleList(link(_unit(half, half), _unit(half, half)) for _ in range(depth))
        self.leave = _unit((2 + depth) * half, filters, 1)

    def forward(self, x: Tensor) -> Any:
        parts = list(self.enter(x).chunk(2, 1))
        for link in self.chain:
            parts.append(link(parts[-1]))
        return self.leave(torch.cat(parts, 1))


class _PoolPyramid(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.enter = _unit(channels, channels // 2, 1)
        self.leave = _unit(2 * channels, channels, 1)

    def forward(self, x: Tensor) -> Any:
        parts = [self.enter(x)]
        for _ in range(3):
            parts.append(functional.max_pool2d(parts[-1], 5, 1, 2))
        return self.leave(torch.cat(parts, 1))


class _Head(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.branches = nn.ModuleList(
            nn.Sequential(_unit(channels, width), _unit(width, width), conv(width, width, 1))
            for width in (_BOX_BINS, _CLASSES)
        )

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([branch(x) for branch in self.branches], 1)


def _stage(channels: int, depth: int) -> nn.Module:
    wider = 2 * channels
    return nn.Sequential(_unit(channels, wider, stride=2), _CrossStage(wider, wider, depth, True))


def _doubled(x: Tensor) -> Any:
    return functional.interpolate(x, scale_factor=2)


class Yolo(nn.Module):
    """Its tensors are named for their stride."""

    def __init__(self) -> None:
        super().__init__()
        self.to8 = nn.Sequential(_unit(3, 16, stride=2), _stage(16, 1), _stage(32, 2))
        self.to16 = _stage(64, 2)
        self.to32 = nn.Sequential(_stage(128, 1), _PoolPyramid(256))
        self.up16, self.up8 = _CrossStage(384, 128), _CrossStage(192, 64)
        self.halve8, self.down16 = _unit(64, 64, stride=2), _CrossStage(192, 128)
        self.halve16, self.down32 = _unit(128, 128, stride=2), _CrossStage(384, 256)
        self.heads = nn.ModuleList(_Head(channels) for channels in (64, 128, 256))

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        at8 = self.to8(x)
        at16 = self.to16(at8)
        at32 = self.to32(at16)
        at16 = self.up16(torch.cat([_doubled(at32), at16], 1))
        at8 = self.up8(torch.cat([_doubled(at16), at8], 1))
        at16 = self.down16(torch.cat([self.halve8(at8), at16], 1))
        at32 = self.down32(torch.cat([self.halve16(at16), at32], 1))
        return tuple(head(y) for head, y in zip(self.heads, (at8, at16, at32), strict=True))
