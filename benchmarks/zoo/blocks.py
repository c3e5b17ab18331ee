"""Pieces that several architectures share."""

from typing import Any

from torch import Tensor, nn


def conv(channels: int, filters: int, kernel: int = 3, **options: Any) -> nn.Conv2d:
    """Padded to keep its size, unless the options say otherwise."""
    options.setdefault("padding", kernel // 2)
    return nn.Conv2d(channels, filters, kernel, **options)


class Residual(nn.Sequential):
    def __init__(self, *layers: nn.Module, scale: float = 1) -> None:
        super().__init__(*layers)
        self.scale = scale

    def forward(self, x: Tensor) -> Any:
        branch = super().forward(x)  # type: ignore[no-untyped-call]
        return x + (branch if self.scale == 1 else branch * self.scale)
