"""U-Nets."""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from .blocks import conv


def _double_conv(channels: int, filters: int) -> nn.Module:
    return nn.Sequential(
        *(conv(channels, filters, bias=False), nn.BatchNorm2d(filters), nn.ReLU()),
        *(conv(filters, filters, bias=False), nn.BatchNorm2d(filters), nn.ReLU()),
    )


class UNet(nn.Module):
    """Goes up by transposed layers, or by resizing to each skip connection."""

    def __init__(self, bilinear: bool, widths: tuple[int, ...] = (32, 64, 128, 256)) -> None:
        super().__init__()
        self.bilinear = bilinear
        self.encoders = nn.ModuleList(_double_conv(*pair) for pair in pairwise((3, *widths)))
        steps = list(pairwise(reversed(widths)))
        self.transposed = nn.ModuleList(
            nn.ConvTranspose2d(wide, narrow, 2, 2) for wide, narrow in steps if not bilinear
        )
        self.decoders = nn.ModuleList(
            _double_conv(narrow + (wide if bilinear else narrow), narrow) for wide, narrow in steps
        )
        self.head = conv(widths[0], 2, 1)

    def forward(self, x: Tensor) -> Any:
        skips: list[Tensor] = []
        for encoder in self.encoders:
            skips.append(encoder(functional.max_pool2d(skips[-1], 2) if skips else x))
        x = skips.pop()
        for level, decoder in enumerate(self.decoders):
            skip = skips.pop()
            if self.bilinear:
                x = functional.interpolate(x, skip.shape[2:], mode="bilinear")
            else:
                x = self.transposed[level](x)
            x = decoder(torch.cat([skip, x], 1))
        return self.head(x)
