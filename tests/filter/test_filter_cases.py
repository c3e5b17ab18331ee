"""Known answers of filter2d, among them faults that users of other tools have met."""

import re

import numpy as np
import pytest

import convgen
from support import ROOT, TARGETS, Checked, check
from support.filters import filter_spec, random_values
from support.from_c import library, run_filtered


def row(values, dtype="uint8"):
    return np.array(values, dtype).reshape(1, -1, 1)


@pytest.mark.parametrize("target", [name for name in TARGETS if name in (TARGETS[0], "avx2")])
def test_a_pair_of_products_does_not_saturate(target):
    spec = filter_spec("uint8", {"weight": [[127, 127, 0]], "weight_dtype": "int8", "qbits": 8})
    assert (check(spec, row([255] * 200), target=target)[0, 1:] == 253).all()


@pytest.mark.parametrize("backend", ["openmp", "pva"])
def test_the_largest_sum_saturates(backend):
    spec = filter_spec("uint16", {"weight": np.full((7, 7), 65535), "qbits": 16}, backend=backend)
    kernel = Checked(spec)
    assert (kernel(np.full((8, 40, 1), 65535, np.uint16)) == 65535).all()
    # Not by luck: where the same weights don't saturate, the answer is right too.
    assert kernel(np.full((8, 40, 1), 1000, np.uint16))[4, 20] == 48999


def test_ties_round_up():
    spec = filter_spec("uint8", {"weight": [[0, 1, 1]], "qbits": 1, "border": "replicate"})
    assert check(spec, row(range(6))).ravel().tolist() == [1, 2, 3, 4, 5, 5]


def test_negative_ties_round_up():
    spec = filter_spec("int8", {"weight": [[1]], "qbits": 1})
    assert check(spec, row([-3, -1, 1, 3], "int8")).ravel().tolist() == [-1, 0, 1, 2]


def test_borders_wider_than_the_image():
    answers = {
        "replicate": [14, 17, 20],
        "symmetric": [18, 16, 15],
        "reflect": [17, 16, 14],
        "wrap": [15, 16, 18],
        "constant": [7, 7, 7],
    }
    ops = [{"name": b, "from": "input", "weight": [[1] * 7], "border": b} for b in answers]
    spec = filter_spec("uint8", *ops, {"op": "concat", "from": list(answers)})
    assert check(spec, row([1, 2, 4]))[0].T.tolist() == list(answers.values())


def test_listed_floats_keep_their_bits():
    weights = [1e-8, -0.0, 0.1]
    source = convgen.generate(filter_spec("float32", {"weight": [weights]}))["filtered.c"]
    (literals,) = re.findall(r"static const float \w+\[\] = \{(.*)\};", source)
    found = [float.fromhex(literal.strip().removesuffix("f")) for literal in literals.split(",")]
    assert np.float32(found).tobytes() == np.float32(weights).tobytes()


@pytest.mark.parametrize("backend", ["openmp", "pva"])
def test_pixels_past_2_to_the_31_survive(tmp_path, backend):
    """Rows far apart stand for a 46341x46341 image. Pages that are never touched take no memory."""
    spec = filter_spec("uint8", {"weight": np.diag([0, 1, 0])}, layout="HW", backend=backend)
    kernel = library(tmp_path, convgen.generate(spec), '#include "filtered.c"\n')
    x, y = (np.empty((10, 2**28), np.uint8)[:, :300] for _ in range(2))
    x[:], y[:] = random_values("uint8", x.shape), 0
    run_filtered(kernel, x, y)
    assert np.array_equal(y, x)


def test_the_box_example_is_the_rounded_mean():
    sums = np.arange(9 * 255 + 1)
    image = (sums[:, None] + np.arange(9)) // 9  # nine pixels for every sum there is
    image = image.reshape(-1, 3, 1).repeat(3, axis=2).astype(np.uint8)
    means = convgen.reference(ROOT / "specs" / "box.yaml", image)[1::3, 1, 0]
    assert np.array_equal(means, np.round(sums / 9))
