"""U-Nets."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

Maker = Callable[..., nn.Module]

# The convolution, the transposed one and the pool, by the number of axes.
_LAYERS: dict[int, tuple[Maker, Maker, Maker]] = {
    2: (nn.Conv2d, nn.ConvTranspose2d, nn.MaxPool2d),
    3: (nn.Conv3d, nn.ConvTranspose3d, nn.MaxPool3d),
}


class UNet(nn.Module):
    """Goes up by transposed layers, or by resizing to each skip connection."""

    def __init__(
        self,
        bilinear: bool = False,
        widths: tuple[int, ...] = (3, 32, 64, 128, 256),
        rank: int = 2,
        norm: Maker = nn.BatchNorm2d,
    ) -> None:
        """The first of `widths` is the input's."""
        super().__init__()
        conv, transposed, pool = _LAYERS[rank]

        def double_conv(channels: int, filters: int) -> nn.Module:
            return nn.Sequential(
                *(conv(channels, filters, 3, padding=1, bias=False), norm(filters), nn.ReLU()),
                *(conv(filters, filters, 3, padding=1, bias=False), norm(filters), nn.ReLU()),
            )

        self.bilinear, self.pool = bilinear, pool(2)
        self.encoders = nn.ModuleList(double_conv(*pair) for pair in pairwise(widths))
        steps = list(pairwise(reversed(widths[1:])))
        self.transposed = nn.ModuleList(
            transposed(wide, narrow, 2, 2) for wide, narrow in steps if not bilinear
        )
        self.decoders = nn.ModuleList(
            double_conv(narrow + (wide if bilinear else narrow), narrow) for wide, narrow in steps
        )
        self.head = conv(widths[1], 2, 1)

    def forward(self, x: Tensor) -> Any:
        skips: list[Tensor] = []
        for encoder in self.encoders:
            skips.append(encoder(self.pool(skips[-1]) if skips else x))
        x = skips.pop()
        for level, decoder in enumerate(self.decoders):
            skip = skips.pop()
            if self.bilinear:
                x = functional.interpolate(x, skip.shape[2:], mode="bilinear")
            else:
                x = self.transposed[level](x)
            x = decoder(torch.cat([skip, x], 1))
        return self.head(x)
