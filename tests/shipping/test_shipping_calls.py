"""What only the C interface can be asked: overlapping buffers, and ranges of rows."""

import ctypes

import numpy as np
import pytest

import convgen
from support.from_c import library, pointer

SPEC = {
    "name": "k",
    "input": {"shape": ["H", "W"], "dtype": "uint8"},
    "ops": [{"op": "filter2d", "weight": [[1], [0], [1]]}],
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Gives the status, as text."""
    files = convgen.generate(SPEC, "portable")
    kernel = library(tmp_path_factory.mktemp("c"), files, '#include "k.c"\n')
    kernel.k_status_text.restype = ctypes.c_char_p
    packed = np.empty(kernel.k_packed_bytes(), np.uint8)
    assert kernel.k_pack(None, pointer(packed)) == 0

    def call(x, y, *rows):
        sizes = [ctypes.c_int64(n) for n in (1, *x.shape)]
        workspace = np.empty(kernel.k_workspace_bytes(*sizes, 1), np.uint8)
        pitches = [ctypes.c_size_t(array.strides[0]) for array in (x, y)]
        arguments = *map(pointer, (packed, x, y, workspace)), *sizes, 1, *pitches
        entry = kernel.k_run_rows if rows else kernel.k_run
        return kernel.k_status_text(entry(*arguments, *map(ctypes.c_int64, rows))).decode()

    return call


@pytest.mark.parametrize(("down", "across"), [(0, 0), (5, 0), (5, 3), (2, -3)])
def test_an_output_on_the_input_is_refused_and_nothing_is_written(run, down, across):
    image = np.ones((12, 12), np.uint8)
    assert "overlaps" in run(image[:6, 4:8], image[down : down + 6, 4 + across : 8 + across])
    assert (image == 1).all()


def test_regions_side_by_side_do_not_overlap(run):
    image = np.ones((3, 8), np.uint8)
    assert run(image[:, :4], image[:, 4:]) == "no error"
    assert image[:, 4].tolist() == [1, 2, 1]


def test_rows_must_lie_within_the_output(run):
    x, y = np.ones((4, 5), np.uint8), np.zeros((4, 5), np.uint8)
    for rows in [(-1, 2), (3, 2), (2, -1), (2**63 - 1, 2**63 - 1)]:
        assert "must lie within" in run(x, y, *rows)
    assert run(x, y, 4, 0) == run(x, y, 2, 2) == "no error"
    assert y[:, 0].tolist() == [0, 0, 2, 1]
