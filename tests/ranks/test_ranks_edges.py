"""Signals and volumes where a band, a tile or an index ends."""

import os

import numpy as np
import pytest

import convgen
from support import Checked
from support.convolutions import conv, of_rank, spec_of, transposed
from support.marks import quick_first
from support.quantized import q

# An op after this reads a tensor of which only a band is in memory.
COPY = {"op": "pad", "padding": [[1, 0]]}


def test_a_signals_last_winograd_tile_mirrors_columns_that_are_still_held():
    layer = conv(16, 7, 1, algorithm="winograd", border="reflect")
    spec = spec_of([COPY, layer], 16, layout="WC")
    banded, whole = Checked(spec, thin_bands=True), Checked(spec)
    tile = banded.plan.stages[-1].tile
    for length in range(4 * tile, 5 * tile, max(tile // 6, 1)):
        np.testing.assert_array_equal(banded.random([length, 16]), whole.random([length, 16]))


def test_a_tile_that_sticks_out_of_a_band_reads_within_the_workspace():
    layer = conv(32, 3, 1, groups=32, stride=101, border="reflect", algorithm="direct")
    kernel = Checked(spec_of([COPY, layer], 32, layout="WC"), thin_bands=True)
    kernel.random([2 * kernel.plan.schedule.segments[0].unit_rows + 50, 32])


@pytest.mark.parametrize("rank", quick_first(1, [2, 1, 3]))
def test_layers_read_one_channel_of_interleaved_pixels_in_place(rank):
    layers = {"tiled": conv(1, 3, rank, algorithm="winograd"), "plain": conv(16, 1, rank)}
    ops = [{"op": "slice", "name": "one", "channels": [2, 3]}]
    ops += [layer | {"name": name, "from": "one"} for name, layer in layers.items()]
    spec = spec_of(ops, 16, layout=of_rank("HWC", rank)) | {"outputs": list(layers)}
    Checked(spec).random([*[9, 25, 150][-rank:], 16])


@pytest.mark.parametrize(
    ("channels", "dtype", "layer"),
    quick_first(
        1,
        [
            (18, "float32", transposed(1, 512, 1, stride=128)),
            (1, "float32", conv(34, 512, 1, stride=128, border="reflect")),
            (1, "float32", transposed(1, 1001, 1, stride=3)),
            (1, "int16", conv(1, 301, 1, padding="causal", qbits=19)),
        ],
    ),
)
def test_a_signals_long_kernels_need_no_fft(channels, dtype, layer):
    spec = spec_of([layer], channels, layout="CW", dtype=dtype)
    assert "fft" not in {stage["algorithm"] for stage in convgen.explain(spec)["stages"]}
    kernel = Checked(spec)
    for length in 1, 700:
        kernel.random([channels, length])


@pytest.mark.parametrize("scale", quick_first(1, ["160/147", "147/320"]))
def test_a_signal_changes_its_rate_in_bands(scale):
    ops = [COPY, {"op": "resize", "scale": scale, "mode": "cubic"}, COPY]
    kernel = Checked(spec_of(ops, 2, layout="WC"), thin_bands=True)
    [segment] = kernel.plan.schedule.segments
    assert 0 < segment.unit_rows < 500
    for length in 2, 146, 3001:
        kernel.random([length, 2])


def test_a_quantised_pool_takes_an_operand_of_its_own_type():
    pool = {"op": "max_pool", "name": "pooled", "kernel": 3, "stride": 1, "padding": 1}
    ops = [pool, {"op": "maximum", "from": ["input", "pooled"], "quantize": q(0.03, 5)}]
    spec = spec_of(ops, 8, layout="DHWC")
    spec["input"] |= {"dtype": "uint8", "quantize": q(0.02)}
    Checked(spec).random([5, 4, 9, 8])


@pytest.mark.parametrize("layout", quick_first(1, ["NCDHW", "NDHWC"]))
def test_a_strided_volume_may_end_one_pixel_wide(layout):
    ops = [conv(9, 3, 3, stride=[1, 2, 3], padding=1), {"op": "max_pool", "kernel": [2, 2, 1]}]
    kernel = Checked(spec_of(ops, 3, layout=layout), thin_bands=True)
    for height, width in (3, 1), (4, 3), (17, 2):
        y = kernel.random({"N": 2, "D": 11, "H": height, "W": width})
        assert y.shape[layout.index("W")] == 1


@pytest.mark.thorough
def test_a_volume_of_over_2_to_the_31_elements():
    shape = 2100, 1024, 1024
    if os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") < 3 * np.prod(shape):
        pytest.skip("needs 7 GB of memory")
    ops = [
        {"op": "pad", "padding": [[2, 0], [0, 0], [0, 0]]},
        {"op": "max_pool", "kernel": [3, 1, 1], "stride": 1},
    ]
    spec = spec_of(ops, 1, layout="DHW", dtype="uint8")
    x = np.zeros(shape, np.uint8)
    x[-60:, -3:] = np.random.default_rng(0).integers(1, 256, (60, 3, 1024))
    y = convgen.compile(spec)(x)
    np.testing.assert_array_equal(y[-70:, -4:], convgen.reference(spec, x[-70:, -4:]))
    assert np.count_nonzero(y) == 60 * 3 * 1024
