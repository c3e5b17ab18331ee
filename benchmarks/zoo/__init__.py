"""Widely used architectures in PyTorch, with seeded random weights."""

from collections.abc import Callable
from functools import partial

import torch
from torch import nn

from . import detection, restoration, segmentation, signals, stock

_volume_unet = partial(segmentation.UNet, widths=(1, 16, 32, 64), rank=3)

ARCHITECTURES: dict[str, Callable[[], nn.Module]] = {
    "ResNet-18": partial(stock.classifier, "resnet18"),
    "ResNet-34": partial(stock.classifier, "resnet34"),
    "ResNet-50": partial(stock.classifier, "resnet50"),
    "VGG-16 features": partial(stock.features, "vgg16"),
    "MobileNetV2": partial(stock.classifier, "mobilenet_v2"),
    "MobileNetV3-small": partial(stock.classifier, "mobilenet_v3_small"),
    "MobileNetV3-large": partial(stock.classifier, "mobilenet_v3_large"),
    "EfficientNet-B0": partial(stock.classifier, "efficientnet_b0"),
    "RegNet-Y 400MF": partial(stock.classifier, "regnet_y_400mf"),
    "DenseNet-121": partial(stock.classifier, "densenet121"),
    "ConvNeXt-tiny": partial(stock.classifier, "convnext_tiny"),
    "ShuffleNetV2": partial(stock.classifier, "shufflenet_v2_x1_0"),
    "LR-ASPP": partial(stock.Segmenter, "lraspp_mobilenet_v3_large"),
    "DeepLabV3": partial(stock.Segmenter, "deeplabv3_mobilenet_v3_large"),
    "U-Net": partial(segmentation.UNet, bilinear=False),
    "U-Net, bilinear": partial(segmentation.UNet, bilinear=True),
    "YOLOv8n": detection.Yolo,
    "Style transfer": restoration.style_transfer,
    "RLFN": restoration.rlfn,
    "IMDN": restoration.imdn,
    "RRDB": restoration.rrdb,
    "NAFNet": restoration.NAFNet,
    "DRUNet": restoration.drunet,
    "FFDNet": restoration.FFDNet,
    "Zero-DCE": restoration.ZeroDCE,
    "HiFi-GAN": signals.hifi_gan,
    "wav2vec2 features": signals.wav2vec2_features,
    "ResNet-18 1-D": signals.resnet,
    "U-Net 3-D": partial(_volume_unet, norm=nn.BatchNorm3d),
    "U-Net 3-D, instance norm": partial(_volume_unet, norm=partial(nn.InstanceNorm3d, affine=True)),
}
# A small input, without its batch, for each that takes no colour image.
EXAMPLES = {
    "HiFi-GAN": (192, 8),
    "wav2vec2 features": (1, 2000),
    "ResNet-18 1-D": (12, 500),
    "U-Net 3-D": (1, 12, 16, 20),
    "U-Net 3-D, instance norm": (1, 12, 16, 20),
}
_BATCH_NORMS = nn.BatchNorm1d | nn.BatchNorm2d | nn.BatchNorm3d
_OTHER_NORMS = nn.InstanceNorm2d | nn.InstanceNorm3d | nn.GroupNorm | nn.LayerNorm


def build(name: str) -> nn.Module:
    """Ready to run. Its norms have seen data, so that no signal fades or blows up."""
    torch.manual_seed(0)
    model = ARCHITECTURES[name]()
    with torch.no_grad():
        for part, parameter in model.named_parameters():
            if part.endswith("layer_scale"):  # starts at nearly 0, which would hide its block
                parameter.uniform_(0.1, 0.3)
        for layer in model.modules():
            if isinstance(layer, _BATCH_NORMS | _OTHER_NORMS):
                layer.weight.uniform_(0.5, 1)
                layer.bias.normal_(0, 0.1)
            if isinstance(layer, _BATCH_NORMS):
                layer.momentum = 1
        model.train()(torch.rand(4, *EXAMPLES.get(name, (3, 96, 96))))
    return model.eval().requires_grad_(False)
