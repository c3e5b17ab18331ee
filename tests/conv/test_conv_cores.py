"""Each way through the cores, on shapes that make the planner take it."""

import pytest

import convgen
from support import Checked
from support.convolutions import conv, shape_of, spec_of, transposed
from support.marks import quick_if, thorough

CASES = {
    "depthwise": ("over channels", "NHWC", 40, conv(40, groups=40, border="reflect")),
    "depthwise strided": ("over channels", "NHWC", 32, conv(32, 5, groups=32, stride=2)),
    "depthwise planar": ("in place", "NCHW", 10, conv(10, 5, groups=10, activation="prelu")),
    "depthwise planar strided": ("in place", "NCHW", 40, conv(40, groups=40, stride=2)),
    "depthwise planar border": ("over pixels", "NCHW", 40, conv(40, groups=40, border="wrap")),
    "folded by 2": ("over filters", "NHWC", 6, conv(24, stride=2)),
    "folded by 4": ("over filters", "NHWC", 24, conv(11, stride=2)),
    "winograd of seven vectors": ("winograd", "NHWC", 24, conv(100)),
    "winograd folded": ("winograd", "NHWC", 32, conv(7)),
    "few filters": ("over pixels", "NHWC", 3, conv(2, 7, stride=2)),
    "few filters of many channels": ("over pixels", "NHWC", 37, conv(1, algorithm="direct")),
    "pointwise in place": ("over filters", "NHWC", 48, conv(80, 1)),
    "pointwise planar": ("over pixels", "NCHW", 48, conv(50, 1)),
    "long sum": ("over filters", "NHWC", 300, conv(32, stride=2, algorithm="direct")),
    "wide dilation": ("over filters", "NHWC", 16, conv(32, dilation=40, algorithm="direct")),
    "winograd planar": ("winograd", "NCHW", 40, conv(72, activation="relu")),
    "winograd dilated": ("winograd", "NHWC", 32, conv(32, dilation=[2, 3])),
    "winograd strided": ("winograd", "NCHW", 40, conv(48, [3, 5], stride=2, border="reflect")),
    "sub-pixel": ("winograd", "NHWC", 24, transposed(1, 9, stride=3, padding=4)),
}

# Each is a variant of another.
THOROUGH = {
    "depthwise strided",
    "depthwise planar strided",
    "depthwise planar border",
    "folded by 2",
    "winograd of seven vectors",
    "few filters of many channels",
    "wide dilation",
    "winograd planar",
    "winograd dilated",
    "sub-pixel",
}


@pytest.mark.parametrize("case", quick_if(lambda case: case not in THOROUGH, CASES))
def test_core(case):
    core, layout, channels, op = CASES[case]
    spec = spec_of([op], channels, layout=layout)
    kernel = Checked(spec, "avx512")
    assert core in kernel.plan.stages[0].core.method
    for height, width, batch in [(1, 1, 1), (7, 6, 3), (13, 28, 1), (30, 131, 1), (75, 50, 2)]:
        kernel.random(shape_of(layout, channels, height, width, batch))


@pytest.mark.parametrize(
    "channels, taps, stride, dilation",
    [
        (3, [3, 3], 2, [3, 1]),
        thorough(3, [4, 3], 2, 2),
        thorough(3, [1, 5], 2, 1),
        thorough(1, [3, 3], 1, [5, 2]),
    ],
)
def test_windows_slide_down_planes(channels, taps, stride, dilation):
    op = conv(channels, taps, groups=channels, stride=stride, dilation=dilation)
    kernel = Checked(spec_of([op], channels, layout="NCHW"), "avx512", threads=[3])
    assert "in place" in kernel.plan.stages[0].core.method
    for height, width in [(1, 1), (4, 9), (17, 40), (300, 270)]:
        kernel.random(shape_of("NCHW", channels, height, width, 2))


@pytest.mark.parametrize(
    "channels, op, target",
    [
        (3, conv(16, 5, stride=2), "avx512"),
        thorough(3, conv(16, 7, activation="relu"), "avx512"),
        thorough(150, conv(16, 5, algorithm="direct"), "avx512"),  # a sum that is split
    ],
)
def test_neighbouring_pixels_share_loads(channels, op, target):
    kernel = Checked(spec_of([op], channels), target)
    assert kernel.plan.stages[0].core.tile.spanned > 1
    for height, width in [(1, 1), (9, 13), (30, 131)]:
        kernel.random(shape_of("NHWC", channels, height, width, 2))


@pytest.mark.parametrize("target", ["avx512", thorough("portable")])
def test_phases_of_a_planar_output_move_in_pairs(target):
    op = transposed(21, 4, stride=2, algorithm="winograd")
    kernel = Checked(spec_of([op], 16, layout="NCHW"), target)
    assert kernel.plan.stages[0].core.store.staging.routine == "pixels_to_pairs"
    for height, width in [(1, 1), (5, 7), (20, 67)]:
        kernel.random(shape_of("NCHW", 16, height, width, 2))


@pytest.mark.parametrize(
    "taps, stride, target",
    [(3, 2, "portable"), thorough([4, 2], [3, 1], "avx512"), thorough([2, 3], 1, "portable")],
)
def test_rows_of_a_depthwise_tile_share_loads(taps, stride, target):
    ops = [conv(19, 1), conv(19, taps, groups=19, stride=stride, activation="relu6")]
    kernel = Checked(spec_of(ops, 5), target, threads=[3], thin_bands=True)
    assert kernel.plan.stages[-1].core.tile_rows > 1
    for height, width in [(1, 1), (3, 9), (6, 4), (23, 30)]:
        kernel.random(shape_of("NHWC", 5, height, width, 2))


def test_winograd_prefers_panels_that_stay_in_l1():
    (stage,) = convgen.explain(spec_of([conv(100)], 128, 100, 221, 1), "avx512")["stages"]
    assert stage["tile"].endswith("x 64 filters")


def test_a_dilated_block_takes_no_pass_for_one_more_tile():
    spec = spec_of([conv(48, dilation=2)], 128, 154, 130, 1)
    (stage,) = convgen.explain(spec, "avx512")["stages"]
    block, each_pass = (int(stage[key].split()[0]) for key in ("block", "tile"))
    assert -block % each_pass < 2


@pytest.mark.parametrize("layout", ["NHWC", thorough("NCHW")])
@pytest.mark.parametrize("algorithm", ["direct", "winograd"])
def test_threads_split_the_filters_of_a_small_map(algorithm, layout):
    Checked(spec_of([conv(384, algorithm=algorithm)], 64, 7, 7, 1, layout)).random()


@pytest.mark.parametrize("channels", [96, 700])  # the long sum ends between taps, or within them
def test_taps_that_meet_only_padding_are_skipped(channels):
    spec = spec_of([conv(24, dilation=[7, 9], algorithm="direct")], channels, 9, 11, 2)
    kernel = Checked(spec, threads=[5])
    assert kernel.plan.stages[0].core.lists_taps
    kernel.random()


def test_tiles_run_on_into_the_next_row():
    ops = [conv(48, 1), conv(48, 1, stride=2, activation="relu"), conv(64, 2, stride=2)]
    kernel = Checked(spec_of(ops, 80, 13, 17, 2), "portable", threads=[3], thin_bands=True)
    assert all(stage.core.tile.listed for stage in kernel.plan.stages)
    kernel.random()


def test_a_padded_patch_of_few_channels():
    spec = spec_of([conv(2, algorithm="winograd")], 3, 6, 9, layout="CHW", dtype="float64")
    Checked(spec, "portable").random()


def test_a_huge_stride_and_padding_need_no_huge_patch():
    op = conv(4, stride=10**6, padding=10**6, border="wrap")
    kernel = convgen.compile(spec_of([op], 3))
    assert kernel.output_shape((1, 9, 9, 3)) == (1, 3, 3, 4)
    assert kernel.workspace_bytes((1, 9, 9, 3), threads=1) < 2**20
