"""The PVA's emulation against the reference, and against faults planted in its steps."""

import itertools

import numpy as np
import pytest

from convgen.verify import Failure
from support import TARGETS, Checked
from support.filters import filter_spec, random_values, worst_image
from support.marks import quick_if

TYPE_PAIRS = [
    (f"{image}int{bits}", f"{weights}int{bits}")
    for bits, image, weights in itertools.product((8, 16), ("u", ""), ("u", ""))
]


def pva_spec(dtype, *ops, tile=(128, 128), **options):
    return filter_spec(dtype, *ops, backend="pva", pva={"tile": list(tile)}, **options)


def qbits_for(dtype, size):
    """Keeps most sums in range."""
    return np.iinfo(dtype).bits + size // 2 + 1


@pytest.mark.parametrize(
    ("number", "types"), quick_if(lambda number, _: number in (0, 4), enumerate(TYPE_PAIRS))
)
def test_every_size_for_every_pair_of_types(number, types):
    """The sizes are chained, so bands cut the tiles at rows of all kinds."""
    dtype, weight_dtype = types
    borders = [{"border": "replicate"}, {"border_value": 99}]
    ops = [
        {"name": f"k{size}", "kernel": size, "weight_dtype": weight_dtype, **borders[place % 2]}
        | {"qbits": qbits_for(dtype, size)}
        for place, size in enumerate((3, 5, 7), number // 2 + number)
    ]
    tile = [(128, 128), (12, 40), (4, 1), (32, 64)][number % 4]
    channels, target = 1 + 2 * (number % 3 == 1), TARGETS[number % len(TARGETS)]
    kernel = Checked(pva_spec(dtype, *ops, tile=tile, channels=channels), target)
    for shape in [(2, 1), (4, 33), (tile[0], tile[1] + 1), (2 * tile[0] + 4, 131), (400, 70)]:
        kernel.random((*shape, channels))
    limits = np.iinfo(weight_dtype)
    for extreme in (limits.min, limits.max):
        weights = {f"k{size}.weight": np.full((size, size), extreme) for size in (3, 5, 7)}
        kernel(worst_image(dtype, np.ones((7, 7)), (16, 40, channels)), weights)


@pytest.mark.thorough
def test_planes_batches_and_a_last_row_of_tiles_with_two_rows():
    op = {"weight": random_values("int8", (5, 5)), "qbits": 0, "border": "replicate"}
    kernel = Checked(pva_spec("int8", op, tile=(6, 20), channels=2, layout="NCHW"), sanitize=True)
    kernel(random_values("int8", (3, 2, 14, 47)) // 100)


@pytest.mark.thorough
def test_bands_of_a_tall_chain_start_at_odd_rows():
    ops = [{"kernel": size, "qbits": 8, "border": "replicate"} for size in (7, 3, 7, 5)]
    Checked(pva_spec("int8", *ops, tile=(20, 128))).random((300, 2000, 1))


def without(file, text, replacement):
    def edit(files):
        assert text in files[file]
        files[file] = files[file].replace(text, replacement)

    return edit


@pytest.mark.parametrize(
    "fault",
    [
        without("filtered.c", "cg_pva_copy_padding(config, vmem, input->height, &tile);", ""),
        without("convgen-pva-conv2d.h", "vmem->start + skip", "vmem->start + 0 * skip"),
        without("convgen-pva-conv2d.h", "cg_pva_repeat_starts(config, vmem);", ""),
    ],
    ids=["padding copy", "address skip", "circular wrap"],
)
def test_each_step_is_needed(fault):
    op = {"kernel": 3, "qbits": 8, "border": "replicate"}
    kernel = Checked(pva_spec("int8", op, tile=(12, 40)), edit=fault)
    with pytest.raises(Failure):
        kernel.random((60, 200, 1))
