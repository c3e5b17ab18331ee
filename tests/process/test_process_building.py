"""The cache and the compiler, when things go wrong."""

import errno
import os
import shlex
import signal
import subprocess
import sys
import sysconfig
import tempfile
import time

import numpy as np
import pytest

import convgen
from convgen import api
from convgen.toolchain import cache, host
from convgen.toolchain.compiler import compiler_at, find_compiler, threaded
from support import TARGETS, Checked, cli, python
from support.specs import SCALE, saved

X = np.ones((1, 2, 1, 1), np.float32)
USE = f"""
import convgen
kernel = convgen.compile({SCALE}, target="portable").bind(weight=[2, 3])
assert kernel([[[[1]], [[1]]]]).sum() == 5
"""


@pytest.fixture
def cold(tmp_path, monkeypatch):
    monkeypatch.setenv("CONVGEN_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def wrapped_compiler(tmp_path):
    """A compiler that first runs a line of shell."""

    def make(line):
        path = tmp_path / "my cc"
        path.write_text(f'#!/bin/sh\n{line}\nexec {shlex.join(find_compiler().command)} "$@"\n')
        path.chmod(0o755)
        return str(path)

    return make


def compiled():
    return convgen.compile(SCALE, target="portable")


@pytest.mark.thorough
def test_eight_builds_at_once_one_killed_then_files_cut_short(cold, tmp_path, wrapped_compiler):
    stalled = tmp_path / "stalled"
    cc = wrapped_compiler('case "$STALL$*" in /*scale.c*) touch "$STALL"; sleep 99; esac')

    def start(**changes):
        environment = os.environ | {"CC": cc} | changes
        return subprocess.Popen([sys.executable, "-c", USE], env=environment, process_group=0)

    victim = start(STALL=str(stalled))
    while not stalled.exists():
        assert victim.poll() is None
        time.sleep(0.01)
    others = [start() for _ in range(7)]
    os.killpg(victim.pid, signal.SIGKILL)
    assert [process.wait(200) for process in [victim, *others]] == [-signal.SIGKILL] + [0] * 7

    files = [path for path in cold.glob("*/*/*") if path.is_file()]
    assert {path.suffix for path in files} == {".o", ".so"}
    for path in files:
        os.truncate(path, path.stat().st_size // 2)
    python(USE, CC=cc)


def test_a_cached_kernel_is_not_planned_or_compiled_again(
    cold, tmp_path, wrapped_compiler, monkeypatch
):
    log = tmp_path / "log"
    monkeypatch.setenv("CC", wrapped_compiler(f'echo "$*" >> "{log}"'))
    compiled()
    assert "-c entry_of_scale.c" in log.read_text()
    log.write_text("")
    monkeypatch.delattr(api, "make_plan")
    compiled()
    assert not log.read_text()


def test_the_cache_tells_listed_weights_apart():
    for weight in (0.0, -0.0, 0.1):
        kernel = convgen.compile(SCALE | {"ops": [{"op": "cast", "dtype": "f64", "scale": weight}]})
        assert kernel(X).tobytes() == (X.astype(float) * weight).tobytes()


def test_a_cache_on_a_lesser_cpu_builds_what_that_runs(monkeypatch):
    best = convgen.compile(SCALE).target
    monkeypatch.setattr(host, "__cpu_features__", {})
    assert convgen.compile(SCALE).target in ("neon", "portable")
    if best not in ("neon", "portable"):
        with pytest.raises(convgen.BuildError, match=f"can't run the target {best}, which needs"):
            convgen.compile(SCALE, target=best)


def test_a_module_on_a_lesser_cpu_names_the_instructions(tmp_path, wrapped_compiler, monkeypatch):
    if "avx2" not in TARGETS:
        pytest.skip("makes x86's CPU check say no")
    cc = wrapped_compiler("""set -- "$@" '-D__builtin_cpu_supports(feature)=0'""")
    monkeypatch.setenv("CC", cc)
    cli("build", saved(tmp_path, SCALE), "-o", tmp_path, "--target", "avx2")
    code = "try: import scale\nexcept ImportError as error: print(error)"
    assert "scale needs avx2, fma" in python(code, cwd=tmp_path)


@pytest.mark.parametrize(
    ("setting", "message"),
    [("absent-cc", "Install GCC or Clang"), ("false", "does not work"), ("'cc", "can't read CC")],
)
def test_no_compiler(monkeypatch, setting, message):
    monkeypatch.setenv("CC", setting)
    with pytest.raises(convgen.BuildError, match=message):
        compiled()


def test_no_python_headers(cold, tmp_path, monkeypatch):
    monkeypatch.setattr(sysconfig, "get_path", lambda name: str(tmp_path))
    with pytest.raises(convgen.BuildError, match="python3-dev"):
        compiled()


@pytest.mark.parametrize(
    "complaint",
    [
        "clang: error: unsupported option '-fopenmp'",
        "probe.c:1:10: fatal error: 'omp.h' file not found",
        "/usr/bin/ld: cannot find -lomp: No such file or directory",
        "gcc: fatal error: cannot read spec file 'libgomp.spec': No such file or directory",
    ],
)
def test_what_compilers_without_openmp_say(wrapped_compiler, complaint):
    compiler = compiler_at(
        wrapped_compiler(f'[ "$1" = --version ] || ! echo "{complaint}" || exit 1')
    )
    assert threaded(compiler) == compiler


@pytest.mark.parametrize("flag", ["-fopenmp", "-fsanitize"])
@pytest.mark.parametrize(
    ("mishap", "message"),
    [
        ('echo "$*: No space left on device"; exit 1', "^the disk is full.*TMPDIR"),
        ('echo "Disk quota exceeded"; exit 1', "^the disk is full"),
        ('echo "ld: cannot find -lgomp -lasan: Too many open files"; exit 1', "open files"),
        ("kill -KILL $$", "^the C compiler failed"),
        ("ulimit -f 0", "^the C compiler failed"),
    ],
)
def test_a_mishap_is_not_taken_for_a_missing_feature(
    cold, wrapped_compiler, monkeypatch, flag, mishap, message
):
    monkeypatch.setenv("CC", wrapped_compiler(f'case "$*" in *{flag}*) {mishap}; esac'))
    with pytest.raises(convgen.BuildError, match=message):
        compiled() if flag == "-fopenmp" else Checked(SCALE, sanitize=True)
    assert not cache.entries()


def test_a_temporary_folder_with_no_room_for_the_probe(cold, wrapped_compiler, monkeypatch):
    def no_room(*arguments):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setenv("CC", wrapped_compiler(""))
    monkeypatch.setattr(tempfile, "mkdtemp", no_room)
    with pytest.raises(convgen.BuildError, match=r"^the disk is full"):
        compiled()


def test_no_openmp(wrapped_compiler, monkeypatch):
    line = 'case "$*" in *-fopenmp*) echo "unsupported option -fopenmp"; exit 1; esac'
    monkeypatch.setenv("CC", wrapped_compiler(line))
    monkeypatch.setenv("OMP_NUM_THREADS", "4")
    with pytest.warns(RuntimeWarning, match="no OpenMP, so kernels run on one thread"):
        kernel = compiled()
    assert kernel.bind(weight=[2, 3])(X, threads=2).sum() == 5


def test_a_full_disk_and_the_c_is_kept(cold, wrapped_compiler, monkeypatch):
    line = 'case "$*" in *scale.c*) echo "No space left on device"; exit 1; esac'
    monkeypatch.setenv("CC", wrapped_compiler(line))
    with pytest.raises(convgen.BuildError, match="set CONVGEN_CACHE") as caught:
        compiled()
    (kept,) = cold.rglob("scale.c")
    assert str(kept.parent) in str(caught.value)


def test_a_cache_that_cannot_be_made(cold):
    cold.write_text("")
    with pytest.raises(convgen.BuildError, match="set CONVGEN_CACHE to a writable folder"):
        compiled()


def test_the_cache_is_private(cold):
    assert cache.folder().stat().st_mode & 0o077 == cold.stat().st_mode & 0o077 == 0
    cold.chmod(0o777)
    with pytest.raises(convgen.BuildError, match="not private"):
        compiled()


def test_listing_and_clearing_leave_other_files_and_loaded_kernels(cold):
    kernel = compiled()
    mine = [cold / "notes.txt", cache.folder() / "notes.txt"]
    for path in mine:
        path.write_text("mine")
    assert "scale" in cli("cache", "list").out
    assert "removed 3 entries" in cli("cache", "clear").out
    assert cli("cache", "list").out.startswith("0 entries")
    assert all(path.exists() for path in mine)
    assert kernel.bind(weight=[2, 3])(X).sum() == 5
