"""A kernel's given weights wait in a file, and are there when `bind` or a pickle needs them."""

import errno
import gc
import os
import pickle
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import convgen
from convgen.runtime import spill
from support.specs import saved

pytestmark = pytest.mark.skipif(not Path("/proc/self/clear_refs").exists(), reason="needs Linux")

WIDTH, LAYERS = 1024, 8
LAYER_BYTES = 4 * WIDTH**2
SPEC = {
    "name": "wide",
    "input": {"shape": [1, 1, 1, WIDTH], "layout": "NHWC"},
    "ops": [{"op": "linear", "name": f"l{n}", "filters": WIDTH} for n in range(LAYERS)],
}
X = np.arange(WIDTH, dtype=np.float32).reshape(1, 1, 1, WIDTH)


def shift(by):
    return np.roll(np.eye(WIDTH, dtype=np.float32), by, axis=0)


def assert_shifts(kernel, by):
    np.testing.assert_array_equal(kernel(X).ravel(), np.roll(X, by).ravel())


def status_bytes(field):
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def descriptors():
    gc.collect()
    return len(list(Path("/proc/self/fd").iterdir()))


@pytest.fixture(scope="module")
def unbound():
    return convgen.compile(SPEC)


@pytest.fixture
def weights():
    return dict.fromkeys((f"l{n}.weight" for n in range(LAYERS)), shift(1))


def test_packing_holds_only_a_few_layers_beside_the_packed_ones(unbound, weights):
    gc.collect()
    Path("/proc/self/clear_refs").write_text("5")  # the peak starts anew
    before = status_bytes("VmRSS")
    kernel = unbound.bind(weights)
    assert status_bytes("VmHWM") - before < kernel.packed_bytes + 4 * LAYER_BYTES
    assert_shifts(kernel, LAYERS)


def test_the_weights_outlive_their_own_file_and_the_first_kernel(tmp_path, weights):
    np.savez(tmp_path / "w.npz", **weights)
    kernel = convgen.compile(saved(tmp_path, SPEC, weights="w.npz"))
    (tmp_path / "w.npz").write_bytes(b"")
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(kernel.bind, [{"l0.weight": shift(3)}, {"l5.weight": shift(9)}])
    assert_shifts(kernel, LAYERS)
    del kernel
    assert_shifts(pickle.loads(pickle.dumps(first)), LAYERS + 2)
    assert_shifts(second.bind({"l1.weight": shift(0)}), LAYERS + 7)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_of_fork_binds_without_changing_its_parent(unbound, weights):
    kernel = unbound.bind(weights)
    if not (child := os.fork()):
        failed = True
        try:
            assert_shifts(kernel.bind({"l0.weight": shift(5)}), LAYERS + 4)
            failed = False
        finally:
            os._exit(failed)
    assert os.waitpid(child, 0)[1] == 0
    assert_shifts(kernel.bind(), LAYERS)


def test_a_kernel_has_one_nameless_file_while_it_lives(unbound, weights, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    before = descriptors()
    kernel = unbound.bind(weights).bind({"l0.weight": shift(2)})
    assert descriptors() == before + 1
    assert str(tmp_path) in Path("/proc/self/maps").read_text()
    assert not list(tmp_path.iterdir())
    del kernel
    assert descriptors() == before


def test_binding_layer_by_layer_takes_the_disk_only_once(unbound, weights, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    (last, array), *others = weights.items()
    kernel = unbound
    for name, each in others:
        kernel = kernel.bind({name: each})
    files = [fd for fd in Path("/proc/self/fd").iterdir() if fd.resolve().parent == tmp_path]
    assert sum(file.stat().st_size for file in files) == len(others) * LAYER_BYTES
    assert_shifts(kernel.bind({last: array}), LAYERS)


@pytest.mark.parametrize("trouble", ["no folder", "full disk", "many files"])
def test_without_a_file_the_weights_stay_in_memory(trouble, unbound, weights, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    if trouble == "no folder":
        monkeypatch.setenv("TMPDIR", "/no/such/folder")
    elif trouble == "full disk":
        monkeypatch.setattr(os, "posix_fallocate", refuse)
    else:
        monkeypatch.setattr(spill, "_MOST_FILES", 0)
    before = descriptors()
    kernel = unbound.bind(weights)
    assert descriptors() == before
    assert_shifts(kernel.bind({"l0.weight": shift(2)}), LAYERS + 1)
