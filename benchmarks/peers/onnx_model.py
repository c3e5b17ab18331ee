"""A model as ONNX, with channels first, for the peers that read it."""

from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from ..model import Conv, Model, Shuffle

_OPSET = 17
_IR_VERSION = 8


def to_onnx(model: Model) -> bytes:
    constants, rank = model.weights(), model.rank
    nodes = []

    def add(kind: str, inputs: list[str], output: str, **attributes: Any) -> None:
        nodes.append(helper.make_node(kind, inputs, [output], **attributes))

    for number, layer in model.numbered_layers():
        x, y = f"t{number - 1}", f"t{number}"
        if isinstance(layer, Conv):
            extra = {"output_padding": [layer.output_padding] * rank} if layer.transposed else {}
            add(
                "ConvTranspose" if layer.transposed else "Conv",
                [x, f"{y}.weight", f"{y}.bias"],
                f"{y}.sum" if layer.activation else y,
                kernel_shape=[layer.kernel] * rank,
                strides=[layer.stride] * rank,
                dilations=[layer.dilation] * rank,
                pads=[layer.padding] * 2 * rank,
                group=layer.groups,
                **extra,
            )
            if layer.activation == "prelu":
                constants[f"{y}.slope"] = constants[f"{y}.slope"].reshape(-1, *[1] * rank)
                add("PRelu", [f"{y}.sum", f"{y}.slope"], y)
            elif layer.activation:
                add(layer.activation.capitalize(), [f"{y}.sum"], y)
        elif isinstance(layer, Shuffle):
            add("DepthToSpace", [x], y, blocksize=layer.scale, mode="CRD")
        elif layer.scale == 1:
            add("Add", [x, f"t{layer.tensor}"], y)
        else:
            constants[f"{y}.scales"] = np.array([1, 1, *[layer.scale] * rank], np.float32)
            rounding = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
            defaults = {"mode": "nearest", "cubic_coeff_a": -0.75}  # MNN and pnnx need them spelt
            inputs = [f"t{layer.tensor}", "", f"{y}.scales"]
            add("Resize", inputs, f"{y}.larger", **rounding, **defaults)
            add("Add", [x, f"{y}.larger"], y)

    graph = helper.make_graph(
        nodes,
        "benchmark",
        [helper.make_tensor_value_info("t0", TensorProto.FLOAT, model.shape)],
        [
            helper.make_tensor_value_info(
                nodes[-1].output[0], TensorProto.FLOAT, [None] * (2 + rank)
            )
        ],
        [numpy_helper.from_array(array, name) for name, array in constants.items()],
    )
    opsets = [helper.make_opsetid("", _OPSET)]
    proto = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
    return bytes(proto.SerializeToString())
