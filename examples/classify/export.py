"""Downloads timm's trained ResNet-18, and writes resnet18.onnx and labels.txt into a folder."""

import sys
from pathlib import Path

import timm
import torch
from timm.data import ImageNetInfo

folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)

network = timm.create_model("resnet18.a1_in1k", pretrained=True)
model = torch.nn.Sequential(network, torch.nn.Softmax(dim=1)).eval()
any_size = {2: torch.export.Dim.DYNAMIC, 3: torch.export.Dim.DYNAMIC}
example = torch.rand(1, 3, 224, 224)
torch.onnx.export(model, (example,), folder / "resnet18.onnx", dynamic_shapes=[any_size])

classes = ImageNetInfo()
labels = (classes.index_to_description(index) for index in range(classes.num_classes()))
(folder / "labels.txt").write_text("\n".join(labels) + "\n", encoding="utf-8")
