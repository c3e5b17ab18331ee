"""An op is its module, its reference and its importer entry. None may be missing."""

import re

import pytest

from convgen.ops import OPS, load
from convgen.ops.activation import FUNCTIONS
from convgen.reference import evaluation, pointwise
from support import ROOT

# A node that each is imported from. `x` has four channels, and so has `k`, a 1x1 convolution.
ONNX_NODES = {
    **{f"conv{rank}d": "Conv(x, k)" for rank in (1, 2, 3)},
    **{f"conv_transpose{rank}d": "ConvTranspose(x, k)" for rank in (1, 2, 3)},
    "pixel_shuffle": "DepthToSpace <blocksize = 2> (x)",
    "pixel_unshuffle": "SpaceToDepth <blocksize = 2> (x)",
    "upsample": "Resize(x, , scales)",
    "resize": 'Resize <mode = "linear"> (x, , scales)',
    "concat": "Concat <axis = 1> (x, x)",
    "slice": "Gather <axis = 1> (x, pads)",
    "pad": "Pad(x, pads)",
    "flatten": "Flatten(x)",
    "max_pool": "MaxPool <kernel_shape = [1, 2]> (x)",
    "avg_pool": "AveragePool <kernel_shape = [1, 2]> (x)",
    "reduce": "GlobalMaxPool(x)",
    "linear": "Gemm(rows, matrix)",
    "softmax": "Softmax <axis = 1> (x)",
    "norm": "InstanceNormalization(x, scales, scales)",
    "add": "Add(x, x)",
    "subtract": "Sub(x, x)",
    "multiply": "Mul(x, x)",
    "divide": "Div(x, x)",
    "minimum": "Min(x, x)",
    "maximum": "Max(x, x)",
    "affine": "Neg(x)",
    "cast": "Cast <to = 11> (x)",
    "activation": "Relu(x)",
    "relu6": "Clip(x, zero, six)",
    "clip": "Clip(x, six)",
    "power": "Pow(x, six)",
    "prelu": "PRelu(x, six)",
    "leaky_relu": "LeakyRelu(x)",
    "silu": "Swish(x)",
    "gelu_tanh": 'Gelu <approximate = "tanh"> (x)',
    "hardswish": "HardSwish(x)",
    "hardsigmoid": "HardSigmoid(x)",
    **{
        name: f"{name.title()}(x)"
        for name in [
            "relu",
            "tanh",
            "sigmoid",
            "gelu",
            "elu",
            "mish",
            "softplus",
            "abs",
            "sqrt",
            "exp",
            "log",
            "erf",
        ]
    },
}
NOT_IN_ONNX = {
    "isnan": "there it gives booleans, which are not imported",
    "replace_nan": "a model spells it with booleans",
    **{f"filter{rank}d": "a model spells it as a Conv" for rank in (1, 2, 3)},
}
MODEL = """<ir_version: 9, opset_import: ["": 24]>
    net (float[N, 4%(size)s] x) => (float[] y)
    <float[4, 4%(taps)s] k = {%(ones)s}, float[16, 1] matrix = {%(ones)s}, float zero = {0},
     float six = {6}, float[4] scales = {1, 1, 2, 2}, int64[8] pads = {0, 0, 1, 1, 0, 0, 1, 1}>
    { rows = Flatten(x) y = %(node)s }"""


def test_every_op_and_activation_has_a_reference():
    assert evaluation.OPS.keys() == OPS.keys()
    assert pointwise.ACTIVATIONS.keys() == FUNCTIONS.keys()


@pytest.mark.parametrize("name", [*OPS, *FUNCTIONS])
def test_the_manual_names_it(name):
    assert re.search(rf"`\{{?{name}[`:]", (ROOT / "docs/ops.md").read_text())


@pytest.mark.parametrize("name", [name for name in (*OPS, *FUNCTIONS) if name not in NOT_IN_ONNX])
def test_the_importer_gives_it(name, tmp_path):
    assert name in ONNX_NODES, "add it to the importer and to ONNX_NODES, or to NOT_IN_ONNX"
    onnx = pytest.importorskip("onnx")
    importer = pytest.importorskip("convgen.importer")
    rank = {"1d": 1, "3d": 3}.get(name[-2:], 2)
    shapes = {"size": ", 2" * rank, "taps": ", 1" * rank}
    text = MODEL % {"ones": ", ".join("1" * 16), "node": ONNX_NODES[name], **shapes}
    onnx.save(onnx.parser.parse_model(text), tmp_path / "m.onnx")
    last = load(importer.import_onnx(tmp_path / "m.onnx").spec).ops[-1]
    assert name == (last.activation.kind if name in FUNCTIONS else last.op)
