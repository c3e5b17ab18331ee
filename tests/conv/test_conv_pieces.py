"""The gather, the store and the register tile, put together as no convolution does."""

import ctypes

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import convgen
from convgen import render
from convgen.expression import symbol
from convgen.plan.arithmetic import REALS, integer_arithmetics, integer_headers
from convgen.plan.chain import Chain
from convgen.plan.conv.microkernel import Loop, microkernel
from convgen.plan.conv.tiles import Tile
from convgen.plan.digits import Digit
from convgen.plan.finish import Finish
from convgen.plan.formula import VALUE
from convgen.plan.gather import PatchSource, WindowAxis, dense, plan_patch
from convgen.plan.memory import Arena
from convgen.plan.stage import Stepping
from convgen.plan.store import Destination, Store, plan_store
from convgen.plan.views import Access
from convgen.toolchain.host import find_target
from support import execute
from support.convolutions import conv, spec_of

MAX_POOL = """
{% import "gather.c.j2" as gather %}
{% import "store.c.j2" as storing %}
{% filter with_constants(constants) %}
{{ gather.gather("pool", patch) }}
{{ storing.store("pool", store) }}
void run(char *planes, char *bytes, float *scratch)
{
    const cg_tensor source = {.base = planes, .height = SIDE, .width = SIDE,
        .row_pitch = SIDE * 4, .plane_pitch = SIDE * SIDE * 4};
    const cg_tensor output = {.base = bytes, .height = SIDE, .width = SIDE,
        .row_pitch = SIDE, .plane_pitch = SIDE * SIDE};
    const cg_job job = {.output = &output, .stored_rows = {0, SIDE}};
    const cg_block block = {.rows = {0, SIDE}, .columns = {0, SIDE}, .filters = {0, F32_LANES}};
    float *const patch = scratch + SCRATCH_PATCH, *const staged = scratch + SCRATCH_STAGED;
    pool_gather(patch, &source, 0, -1, -1, SIDE, SIDE, INT64_MAX);
    for (int y = 0; y < SIDE; y++) {
        for (int x = 0; x < SIDE; x++) {
            const float *const at = patch + y * WINDOW_ROW_STEP + x * WINDOW_COLUMN_STEP;
            f32v v = f32_load(at);
            for (int i = 1; i < 9; i++)
                v = f32_max(v, f32_load(at + i / 3 * PATCH_ROW_STEP + i % 3 * PATCH_COLUMN_STEP));
            pool_store(pool_place_at(&job, staged, &block, y, 0), NULL, x, 0, v, F32_LANES);
        }
    }
    pool_scatter(&job, staged, &block);
}
{% endfilter %}
"""
PRODUCT = """
{% import "conv/microkernel.c.j2" as microkernel %}
void run(const {{ kernel.arithmetic.sample | c_type }} *input, const uint32_t *weights,
    uint32_t *sums)
{
    enum { LANES = CG_VECTOR_BYTES / 4, TURN_WEIGHTS = LANES, PIXEL_STEP = {{ pixel_step }} };
    {{ microkernel.accumulate(kernel) }}
    cg_store_vector(sums, acc_s0_v0);
    cg_store_vector(sums + LANES, acc_s1_v0);
}
"""


def run(folder, target, headers, template, values, *arrays):
    support = [f"support/{name}.h" for name in ("base", "tensor", "job")]
    texts = [render._expand(h, target=target) for h in (*support, *target.simd_headers, *headers)]
    texts.append(render._environment().from_string(template).render(values))
    (folder / "run.c").write_text("".join(texts))
    execute("cc", "-O1", "-march=native", "-fPIC", "-shared", "run.c", "-o", "run.so", cwd=folder)
    ctypes.CDLL(folder / "run.so").run(*(ctypes.c_void_p(array.ctypes.data) for array in arrays))


def test_a_gather_and_a_store_make_a_pool(tmp_path):
    target, real, side = find_target("portable"), REALS["float32"], 7
    lanes, block, axis = target.lanes(real.bytes), (side, side), dense(WindowAxis(3))
    source = PatchSource(Access("float32", 1, None), lanes, real, lanes, "constant", -np.inf)
    patch = plan_patch(source, (axis, axis), block, lanes, planar=False)
    finish = Finish(real, lanes, lanes, (), (), Access("int8", 1, None), staged=True)
    doubling = Chain().then("double", VALUE * 2).vector_ops
    destination = Destination((Stepping(),) * 2, (Digit(lanes, channel=1),), doubling, finish)
    store = plan_store(destination, False, block, lanes, parameter_step=0)
    scratch = Arena({"patch": patch.bytes} | store.scratch_regions)
    own = (
        {"SIDE": side}
        | scratch.starts("SCRATCH", 4)
        | Arena(store.packed_regions).starts("PACKED", 4)
    )
    constants = {**patch.constants, **store.constants, "Its own.": own}

    x = np.random.default_rng(0).integers(-100, 0, (lanes, side, side)).astype(np.float32)
    y, memory = np.empty(x.shape, np.int8), np.empty(scratch.bytes, np.uint8)
    values = {"patch": patch, "store": store, "constants": constants}
    run(tmp_path, target, Store.headers, MAX_POOL, values, x, y, memory)
    padded = np.pad(x, ((0, 0), (1, 1), (1, 1)), constant_values=-np.inf)
    largest = sliding_window_view(padded, (3, 3), (1, 2)).max(axis=(3, 4))
    np.testing.assert_array_equal(y, np.maximum(2 * largest, -128))


def test_the_register_tile_sums_integers(tmp_path):
    target = find_target("native")
    wide = (each for each in integer_arithmetics(target) if each.accumulator == "int32")
    arithmetic = max(wide, key=lambda each: each.taps)
    lanes, words, rng = target.lanes(4), 5, np.random.default_rng(0)
    samples = words * arithmetic.taps
    tile, loops = Tile(1, 2, lanes, lanes), [Loop("c", range(0, samples, arithmetic.taps))]
    kernel = microkernel(arithmetic, tile, (0, symbol("PIXEL_STEP")), loops)
    x = rng.integers(0, 128, (2, words, arithmetic.taps)).astype(arithmetic.sample)
    weights = rng.integers(-128, 128, (words, lanes, arithmetic.taps)).astype(arithmetic.weight)
    sums = np.empty((2, lanes), np.int32)
    values = {"kernel": kernel, "pixel_step": samples}
    run(tmp_path, target, integer_headers(target), PRODUCT, values, x, weights, sums)
    np.testing.assert_array_equal(sums, np.einsum("pwt,wft->pf", x, weights, dtype=int))


@pytest.mark.parametrize("language", ["c", "c++"])
def test_offsets_past_two_to_the_31_compile(language, tmp_path):
    files = convgen.generate(spec_of([conv(32768, algorithm="winograd")], 16384), "portable")
    assert int(files["k.c"].split("#define PACKED_GUARD ")[1].split("LL")[0]) > 2**32
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    strict = "-Wall", "-Wextra", "-Werror"
    execute("cc", *strict, "-fsyntax-only", f"-x{language}", "k.c", cwd=tmp_path)
