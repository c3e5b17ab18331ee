"""The long tiles of signals and the deep ones of volumes keep Winograd's promises.

`Checked` judges each output by its own window, and demands that counting is exact.
"""

import numpy as np
import pytest

import convgen
from convgen.graph import resolve
from convgen.ops import load
from convgen.plan import make_plan
from convgen.toolchain.host import find_target
from support import TARGETS, Checked
from support.convolutions import conv, spec_of
from support.marks import quick_first

SIGNAL, VOLUME = (400, 16), (11, 13, 14, 16)
# The op, its input's shape, and the target.
LAYERS = {
    "folded": (conv(16, 11, 1, dilation=2), SIGNAL, TARGETS[0]),
    "deep": (conv(24, 3, 3), VOLUME, TARGETS[0]),
    "two taps": (conv(40, 2, 1), SIGNAL, TARGETS[-1]),
    "long tile": (conv(16, 5, 1, padding="causal"), SIGNAL, TARGETS[0]),
    "longest": (conv(16, 32, 1, border="reflect"), SIGNAL, TARGETS[0]),
    "deep groups": (conv(16, 3, 3, groups=2, border="replicate"), VOLUME, TARGETS[-1]),
}


def hard_inputs(shape, rng):
    noise = rng.standard_normal(shape)
    places = rng.random(shape[:-1]) < 0.004
    yield noise
    yield noise * places[..., None]
    for value in (1e7, np.nan, np.inf):
        spoilt = noise.copy()
        spoilt[places, 3] = value
        yield spoilt
    yield noise * np.geomspace(1e-6, 1e6, shape[0]).reshape(-1, *[1] * (len(shape) - 1))


@pytest.mark.parametrize("name", quick_first(2, LAYERS))
def test_hard_data_stays_in_its_windows(name):
    op, shape, target = LAYERS[name]
    layout = "DHWC"[-len(shape) :]
    kernel = Checked(spec_of([op | {"algorithm": "winograd"}], 16, layout=layout), target)
    [core] = (stage.core for stage in kernel.plan.stages)
    assert core.deep.taps == 3 if shape == VOLUME else core.across.taps == op["kernel"]
    rng = np.random.default_rng(0)
    for x in hard_inputs(shape, rng):
        kernel(x.astype(np.float32))
    weight = kernel.plan.graph.weights[0]
    whole = {"weight": rng.integers(-2, 3, weight.shape), "bias": np.zeros(op["filters"])}
    y = kernel(rng.integers(0, 300, shape).astype(np.float32), whole)
    np.testing.assert_array_equal(y, np.rint(y))


@pytest.mark.parametrize("target", ["avx2", "avx512", "neon"])
@pytest.mark.parametrize(
    ("op", "sizes", "least_saving"),
    [
        (conv(64, 3, 1, dilation=5), [50_000], 2.2),
        (conv(64, 7, 1, dilation=3), [50_000], 3),
        (conv(64, 11, 1), [50_000], 4),
        (conv(64, 3, 3), [32, 48, 48], 6),
    ],
)
def test_wide_layers_take_fewer_products(op, sizes, least_saving, target):
    layout = "DHW"[-len(sizes) :] + "C"
    graph = resolve(load(spec_of([op], 64, layout=layout)), [*sizes, 64])
    [stage] = make_plan(graph, find_target(target)).stages
    assert 64 * 64 * op["kernel"] ** len(sizes) / stage.core.step_products >= least_saving


@pytest.mark.parametrize(("rank", "others"), quick_first(1, [(1, []), (3, [20, 20])]))
def test_the_workspace_does_not_grow_with_the_first_axis(rank, others):
    ops = [conv(8, 3, rank, algorithm="direct"), {"op": "max_pool", "kernel": 2}]
    ops.append(conv(1, 1, rank, algorithm="direct"))
    kernel = convgen.compile(spec_of(ops, 1, layout="C" + "DHW"[-rank:]))
    long, longer = (
        kernel.workspace_bytes([1, size, *others], threads=2) for size in (10**6, 10**8)
    )
    assert long == longer < 8e6
