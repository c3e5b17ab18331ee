"""ONNX's own cases for each node, wherever the input is a signal, an image or a volume."""

import importlib
import re
import warnings

import numpy as np
import pytest

import convgen
from convgen.errors import SpecError

onnx = pytest.importorskip("onnx")

# collect_testcases() would take many seconds to make the cases of every other op too.
MODULES = """batch_normalization conv convtranspose depthtospace erf flatten gather
    globalaveragepool globalmaxpool groupnormalization identity instance_normalization
    layernormalization pad resize spacetodepth upsample"""
SLOW_MODULES = ["averagepool", "maxpool"]  # they work out their 3-D cases in Python
# By a pattern for the case's name, the reason that it is refused for.
REFUSED = {
    "training_mode": "training mode",
    "flatten_(axis[023]|negative_axis[124])": "a kernel gives images",
    "gather_0": "only channels",
    r"layer_normalization_(\d)d_axis(0|_negative_\1)": "across the images",
    "layer_normalization_(4d_axis([12]|_negative_[23])|3d_axis(1|_negative_2))": "for each channel",
    "tf_crop_and_resize": "tf_crop_and_resize",
    "antialias": "antialias",
    "downsample_sizes_nearest_not_smaller": "rounds its size up",
}


def standard_cases(module):
    known = importlib.import_module("onnx.backend.test.case.node")._NodeTestCases
    count = len(known)
    with warnings.catch_warnings(action="ignore"):
        importlib.import_module(f"onnx.backend.test.case.node.{module}")
    return [
        case
        for case in known[count:]
        if getattr(case.data_sets[0][0][0], "ndim", 0) in (3, 4, 5) and "expanded" not in case.name
    ]


@pytest.mark.parametrize(
    "module",
    [*MODULES.split(), *(pytest.param(name, marks=pytest.mark.thorough) for name in SLOW_MODULES)],
)
def test_the_standard_cases(module, imported, tmp_path):
    cases = standard_cases(module)
    assert cases
    for case in cases:
        (x, *others), expected = case.data_sets[0]
        if case.name == "test_averagepool_2d_ceil_last_window_starts_on_pad":
            # Its answer has only four decimals. Its one window of 3x3 holds all the pixels.
            expected = [x.sum(axis=(2, 3), keepdims=True) / 9]
        if case.name.endswith("large_count_include_pad_is_1_ceil_mode_is_True"):
            # Its answer counts the fifth tap of the last windows, which lies beyond the padding.
            # ONNX Runtime and PyTorch do not.
            side = np.float32([1] * 8 + [5 / 4])
            expected = [expected[0] * side * side[:, None] * side[:, None, None]]
        graph = case.model.graph
        for port, value in zip(graph.input[1:], others, strict=True):
            graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), port.name))
        del graph.output[1:]  # statistics and indices
        onnx.save(case.model, tmp_path / "m.onnx")
        if reasons := [why for name, why in REFUSED.items() if re.search(name, case.name)]:
            with pytest.raises(SpecError, match=reasons[0]):
                imported(tmp_path / "m.onnx")
        else:
            actual = convgen.reference(imported(tmp_path / "m.onnx"), x)
            if x.dtype == np.float16 and actual.dtype == np.float32:  # computed without roundings
                actual = actual.astype(np.float16)
            np.testing.assert_allclose(
                actual, expected[0], 1e-5, 1e-5, err_msg=case.name, strict=True
            )
