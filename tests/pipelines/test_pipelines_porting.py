"""The manual's tables of other libraries' calls and borders say what those libraries do."""

import re

import numpy as np
import pytest
import yaml

import convgen
from support import ROOT

cv2 = pytest.importorskip("cv2")
ndimage, signal = pytest.importorskip("scipy.ndimage"), pytest.importorskip("scipy.signal")


def table(page, pattern):
    rows = re.findall(pattern, (ROOT / "docs" / page).read_text("utf-8"), re.MULTILINE)
    assert rows
    return rows


CALLS = table("porting.md", r"^\| `(\w+\.\w+\(.*\))` \| `(\{.*\})`.* \| ([\w ]+) \|$")
BORDERS = table("ops.md", r"^\| `(\w+)` \| `([a-d0 ]+)` \|" + r" ?`?(\w*)[^|]*\|" * 4 + "$")


@pytest.mark.parametrize(("call", "op", "agreement"), CALLS, ids=[row[0] for row in CALLS])
@pytest.mark.parametrize("shape", [(2, 3), (21, 30)])
def test_a_call_is_its_op(call, op, agreement, shape):
    rng = np.random.default_rng(0)
    images = {"u8": rng.integers(256, size=shape, dtype=np.uint8), "f32": rng.random(shape, "f")}
    k = rng.random((3, 5)) / 8
    images |= {"sound": rng.random(10 * shape[0], "f"), "stack": rng.random((4, *shape), "f")}
    weights = {"k": k, "flipped": np.flip(k), "across": k[0], "down": k[:, 1]}
    weights |= {"b": k[0, :4], "backwards": k[0, 3::-1], "cube": rng.random((2, 3, 4))}
    expected = eval(
        call, {"cv2": cv2, "ndimage": ndimage, "signal": signal, "np": np}, images | weights
    )
    for name, values in weights.items():
        op = re.sub(rf"\b{name}\b", str(values.tolist()), op)
    [x] = (image for name, image in images.items() if name in call)
    source = {"shape": list(x.shape), "layout": "DHW"[-x.ndim :], "dtype": x.dtype.name}
    y = convgen.reference({"input": source, "ops": [yaml.safe_load(op)]}, x)
    assert y.shape == expected.shape
    allowed = {"exact": 0, "within 1": 1, "as floats": 1e-5 * np.abs(expected).max()}[agreement]
    assert np.abs(y.astype(float) - expected).max() <= allowed


@pytest.mark.parametrize("row", BORDERS, ids=[row[0] for row in BORDERS])
def test_a_borders_names_agree(row):
    border, drawn, in_numpy, in_scipy, in_opencv, _ = row
    x, expected = np.array([[1, 2, 3, 4]], np.float32), ["0abcd".index(c) for c in drawn.split()]
    pad = {"op": "pad", "padding": [0, 2], "border": border}
    assert convgen.reference({"input": {"shape": [1, 4]}, "ops": [pad]}, x)[0].tolist() == expected
    assert np.pad(x[0], 2, in_numpy).tolist() == expected
    kind = getattr(cv2, f"BORDER_{in_opencv}")
    assert cv2.copyMakeBorder(x, 0, 0, 2, 2, kind)[0].tolist() == expected
    left, right = (ndimage.correlate1d(x[0], np.eye(5)[tap], mode=in_scipy) for tap in (0, 4))
    assert [*left, *right] == expected


@pytest.mark.thorough
@pytest.mark.parametrize("row", [row for row in BORDERS if row[-1]], ids=lambda row: row[0])
def test_pytorchs_name_for_a_border(row):
    torch = pytest.importorskip("torch")
    layer = torch.nn.Conv1d(1, 1, 1, padding=2, padding_mode=row[-1], bias=False)
    torch.nn.init.ones_(layer.weight)
    padded = layer(torch.tensor([[1.0, 2, 3, 4]]))
    assert padded[0].tolist() == ["0abcd".index(c) for c in row[1].split()]
