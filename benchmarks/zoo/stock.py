"""The architectures that torchvision defines."""

import sys
from types import ModuleType
from typing import Any

from torch import Tensor, nn

# That part needs torchvision's compiled ops, which don't load beside a CPU build of PyTorch.
sys.modules["torchvision._meta_registrations"] = ModuleType("unused")

from torchvision.models import get_model  # noqa: E402


def classifier(name: str) -> nn.Module:
    model: nn.Module = get_model(name, weights=None)
    return model


def features(name: str) -> nn.Module:
    return classifier(name).get_submodule("features")


class Segmenter(nn.Module):
    """Gives the scores themselves, where torchvision gives a dictionary."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.model = get_model(name, weights=None, weights_backbone=None)

    def forward(self, x: Tensor) -> Any:
        return self.model(x)["out"]
