"""Each stage's lag and each buffer's kept rows, played through band by band with no compiler."""

import os
import random
from itertools import product

import pytest

from convgen.expression import round_up
from convgen.graph import resolve
from convgen.ops import load
from convgen.plan import make_plan
from convgen.plan.segments import find_links
from convgen.targets import TARGETS
from support import Checked
from support.convolutions import conv, of_rank, spec_of, transposed
from support.marks import quick_first

SCALE = int(os.environ.get("CONVGEN_TEST_SCALE", "1"))


def tiled(kernel=3, **fields):
    return conv(16, kernel, algorithm="winograd", **fields)


def u_net(bottom):
    """A unit of its bands is fewer rows at the bottom than a tile has."""
    ops = [tiled(name="skip"), {"op": "max_pool", "kernel": 8}, *bottom]
    ops += [{"op": "upsample", "scale": 8, "name": "up"}, {"op": "add", "from": ["skip", "up"]}]
    return spec_of([*ops, tiled()], 16)


def random_bottom(rng):
    def layer():
        return tiled(rng.choice([2, 3, 3, 5, 7]), dilation=rng.choice([1, 1, 2]))

    detour = [tiled(5, stride=2), transposed(16, 4, stride=2, algorithm="winograd")]
    choices = [[layer()], [layer()], [layer()], [conv(16, 1)], detour]
    return [op for _ in range(rng.randint(2, 4)) for op in rng.choice(choices)]


def schedule_of(spec, target):
    return make_plan(resolve(load(spec)), TARGETS[target]).schedule


@pytest.mark.parametrize("seed", quick_first(3, range(12 * SCALE)))
def test_rows_are_written_before_they_are_read_and_are_still_held(seed):
    rng = random.Random(seed)
    schedule = schedule_of(u_net(random_bottom(rng)), rng.choice(list(TARGETS)))
    [segment], stages = schedule.segments, schedule.stages
    held = {each.buffer: each.pace for each in schedule.storage}
    assert segment.unit_rows

    def steps_done(index, units):
        stage, pace = stages[index], schedule.paces[index]
        tile = stage.tile if stage.core.grain.anchored else 1
        return round_up(units * pace.each_unit, tile) - pace.lag

    for link, units in product(find_links(stages, schedule.views), range(200)):
        writer, stride, (first, last) = stages[link.writer], link.reach.stride, link.reach.span
        written = steps_done(link.writer, units) * writer.rows.scale - writer.rows.crop
        next_window = steps_done(link.reader, units) * stride
        assert next_window - stride + last < written
        buffer = held[schedule.views[writer.output.name].buffer]
        front = units * buffer.each_unit - buffer.lag
        assert front - buffer.kept <= min(next_window + first, written) <= written <= front


def test_layers_whose_tiles_end_together_wait_for_them_once():
    def skip_rows(layers):
        schedule = schedule_of(u_net([tiled()] * layers), "avx2")
        bottom, pace = schedule.stages[-4], schedule.paces[-4]
        assert bottom.core.grain.anchored and pace.each_unit % bottom.tile
        return max(each.pace.kept for each in schedule.storage)

    assert skip_rows(3) - skip_rows(2) == 8  # one row of the bottom


@pytest.mark.thorough
@pytest.mark.parametrize("seed", range(2 * SCALE))
def test_tiles_that_overrun_their_bands_give_the_right_rows(seed):
    bottom = random_bottom(random.Random(seed)) if seed else [tiled(), tiled(), tiled(5)]
    kernel = Checked(u_net(bottom), thin_bands=True)
    for height in 16, 112, 400:
        kernel.random((1, height, 32, 16))


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_a_whole_tensor_grows_with_the_first_axis_of_any_rank(rank):
    def grows(border):
        ops = [conv(8, 3, rank), conv(8, 3, rank, border=border)]
        return schedule_of(spec_of(ops, 8, layout=of_rank("HWC", rank)), "avx2").grows_with_height

    assert grows("wrap") and not grows("reflect")
