"""The zoo's models, through the importer."""

from random import Random

from ..case import BenchmarkClass, Goal
from ..exported import Exported
from ..float_case import against_libraries

_STRIDE = 32  # every model takes sides that are multiples of this


def zoo_class(
    name: str, goals: tuple[Goal], sides: dict[str, int], kind: type[Exported] = Exported
) -> BenchmarkClass[Exported]:
    """`sides` gives each architecture's usual image size."""

    def draw(rng: Random) -> Exported:
        architecture = rng.choice(list(sides))
        height, width = (
            _STRIDE * round(sides[architecture] * rng.uniform(0.6, 1.4) / _STRIDE) for _ in "HW"
        )
        return kind(architecture, (1, 3, height, width))

    listed = tuple(kind(each, (1, 3, side, side)) for each, side in sides.items())
    return BenchmarkClass(name, goals, listed, draw)


RESTORATION = zoo_class(
    "restoration",
    against_libraries(2.2, 1.7),
    {"RLFN": 256, "IMDN": 256, "RRDB": 128, "FFDNet": 384, "Zero-DCE": 384},
)
MOSTLY_3X3 = zoo_class(
    "3x3-models",
    against_libraries(2, 1.4),
    dict.fromkeys(("ResNet-18", "ResNet-34", "VGG-16 features"), 224)
    | dict.fromkeys(("U-Net", "U-Net, bilinear", "Style transfer"), 256)
    | {"DRUNet": 128},
)
OTHER_MODELS = zoo_class(
    "other-models",
    against_libraries(1.4, 1.1),
    dict.fromkeys(("ResNet-50", "MobileNetV2", "MobileNetV3-small", "MobileNetV3-large"), 224)
    | dict.fromkeys(("EfficientNet-B0", "RegNet-Y 400MF", "DenseNet-121", "ConvNeXt-tiny"), 224)
    | {"ShuffleNetV2": 224, "NAFNet": 256, "LR-ASPP": 512, "DeepLabV3": 512, "YOLOv8n": 640},
)
