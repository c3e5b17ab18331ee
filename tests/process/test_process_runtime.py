"""Kernels among threads, forks, other libraries and workers."""

import importlib.util
import multiprocessing
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import convgen
from convgen.toolchain.compiler import find_compiler
from support import execute, python
from support.marks import thorough
from support.specs import BLUR

# Large enough to start threads.
SET_UP = f"""
import numpy as np, convgen
kernel = convgen.compile({BLUR})
x = np.ones((1500, 1500), "float32")
def works(): return (kernel(x, threads=2) == 16).all()
assert works()
"""
FORKING = """
import os, signal
def in_child(function):
    if (child := os.fork()) == 0:
        signal.alarm(20)
        os._exit(0 if function() else 1)
    return os.waitpid(child, 0)[1] == 0
"""
BESIDE = f"""
import ctypes, time, numpy as np, convgen
def other():
    team = ctypes.CDLL(LIBGOMP, ctypes.RTLD_GLOBAL).GOMP_parallel
    team(ctypes.CDLL(None).getpid, None, 2, 0)
def check(target="native"):
    kernel, x = convgen.compile({BLUR}, target=target), np.ones((1500, 1500), "float32")
    elsewhere = time.process_time() - time.thread_time()
    for _ in range(300):  # on a busy machine, one thread may do all of a call
        assert (kernel(x, threads=2) == 16).all()
        time.sleep(0.02)  # a thread's time is counted when it sleeps
        if time.process_time() - time.thread_time() > elsewhere + 5e-5:
            return True
    raise AssertionError("no other thread ran")
def second(): return check("portable")
"""


def images(count):
    rng = np.random.default_rng(0)
    return [rng.standard_normal((200 + i, 300 + 50 * i), np.float32) for i in range(count)]


@pytest.fixture(scope="module")
def libgomps(tmp_path_factory):
    """This compiler's, and a copy made like PyTorch 2.6's: a file of another name that has the
    same SONAME, and nothing of OpenMP 5."""
    new = Path(execute(*find_compiler().command, "-print-file-name=libgomp.so.1").strip())
    if not new.is_absolute() or "clang" in find_compiler().version:
        pytest.skip("kernels don't use libgomp here")
    old = tmp_path_factory.mktemp("libgomp") / "libgomp-old.so.1"
    content = new.read_bytes().replace(b"omp_pause_", b"omp_PAUSE_")
    old.write_bytes(content.replace(b"OMP_5.0\0", b"OMP_0.0\0"))
    convgen.compile(BLUR), convgen.compile(BLUR, target="portable")
    return {"new": str(new), "old": str(old)}


def test_a_child_of_fork_runs_on_threads_and_so_does_its_parent():
    python(SET_UP + FORKING + "for _ in range(2): assert in_child(works) and works()")


@pytest.mark.parametrize("age", ["old", thorough("new")])
@pytest.mark.parametrize(
    "steps",
    [
        "other(); check(); assert in_child(check) and check()",
        "check(); other(); second(); assert in_child(lambda: second() and check())",
        "other(); assert in_child(lambda: check() and in_child(check) and second())",
    ],
    ids=["other first", "between two kernels", "first kernel in the child"],
)
def test_beside_a_package_that_brings_its_own_libgomp(libgomps, age, steps):
    code = FORKING + BESIDE.replace("LIBGOMP", repr(libgomps[age])) + steps
    python(code, OMP_WAIT_POLICY="passive", OPENBLAS_NUM_THREADS=1)


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="PyTorch is not installed")
@pytest.mark.parametrize("torch_first", [True, thorough(False)])
def test_beside_pytorch(torch_first):
    use_torch = "import torch\nassert torch.ones(500, 500).mm(torch.ones(500, 500)).min() == 500\n"
    python((use_torch + SET_UP if torch_first else SET_UP + use_torch) + "assert works()")


def test_loading_and_deleting_a_kernel_leaves_the_process_as_it_was():
    code = """
import gc, sys, time
assert np.float32(1e-40) * np.float32(1) != 0
del kernel
gc.collect()
time.sleep(0.05)
kernel = convgen.compile(SPEC)
assert works() and not [name for name in sys.modules if name.startswith(("_convgen", "jinja2"))]
"""
    convgen.compile(BLUR)
    python(SET_UP + code.replace("SPEC", repr(BLUR)))


def test_calls_from_several_threads_at_once():
    kernel, inputs = convgen.compile(BLUR), images(8) * 10
    with ThreadPoolExecutor(4) as pool:
        for x, y in zip(inputs, list(pool.map(kernel, inputs)), strict=True):
            np.testing.assert_array_equal(y, kernel(x))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", thorough("spawn")])
def test_multiprocessing(method):
    kernel, inputs = convgen.compile(BLUR), images(3)
    expected = [kernel(x) for x in inputs]
    with multiprocessing.get_context(method).Pool(2) as pool:
        for y, wanted in zip(pool.map_async(kernel, inputs).get(120), expected, strict=True):
            np.testing.assert_array_equal(y, wanted)


def test_dask_workers():
    distributed = pytest.importorskip("distributed")
    array = pytest.importorskip("dask.array")
    kernel, (x,) = convgen.compile(BLUR), images(1)
    x = np.rint(x * 100)
    with distributed.Client(n_workers=1, host="127.0.0.1", dashboard_address=None):
        tiles = array.from_array(x, chunks=(100, 150))
        y = tiles.map_overlap(kernel, kernel.margin, 0, trim=False, meta=x[:0, :0]).compute()
        np.testing.assert_array_equal(convgen.map_tiles(kernel, tiles).compute(), kernel(x))
    np.testing.assert_array_equal(y, kernel(np.pad(x, 1)))
