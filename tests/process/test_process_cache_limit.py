"""The cache removes what was used longest ago, and nothing else."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import convgen
from convgen.toolchain import cache
from support import cli, python
from support.specs import SCALE

FETCH = """
from convgen.toolchain import cache
def fetch(name):
    def make(folder, file):
        (folder / file).write_text(name.ljust(1000))
    return cache.fetch(name, name, ".o", make)
"""
exec(FETCH, scope := {})
fetch = scope["fetch"]


@pytest.fixture(autouse=True)
def room_for_three(tmp_path, monkeypatch):
    monkeypatch.setenv("CONVGEN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("CONVGEN_CACHE_SIZE", "3.5 kB")


def names():
    return {entry.name for entry in cache.entries()}


def test_the_least_recently_used_goes_first():
    for age, name in enumerate("abc"):
        os.utime(fetch(name).parent, (age, age))
    fetch("a")
    fetch("d")
    assert names() == set("acd")
    assert "at most 0.0035 MB" in cli("cache", "list").out


def test_an_entry_stays_while_it_is_used_and_not_after_its_user_is_killed():
    code = FETCH + "kept = fetch('theirs'); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as other:
        other.stdout.readline()
        mine = fetch("mine")
        for name in "abc":
            fetch(name)
        assert names() == {"theirs", "mine", "c"}
        assert [entry.name for entry in cache.clear()] == ["c"]
        other.kill()
    del mine
    assert len(cache.clear()) == 2


def test_many_users_of_a_cache_with_no_room(monkeypatch):
    """Each has a descriptor of its own, so threads contend for the locks as processes do."""
    monkeypatch.setenv("CONVGEN_CACHE_SIZE", "0")
    descriptors = len(os.listdir("/dev/fd"))  # noqa: PTH208

    def use(name):
        file = fetch(name)
        return fetch(name * 2).read_text().strip(), file.read_text().strip()

    wanted = "abc" * 40
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(use, wanted)) == [(name * 2, name) for name in wanted]
    assert len(os.listdir("/dev/fd")) <= descriptors  # noqa: PTH208


def test_what_is_not_ours_stays(tmp_path):
    (photos := tmp_path / "photos").mkdir()
    (cache.folder() / f"link-{'0' * 32}.so").symlink_to(photos)
    (cache.folder() / "mine").mkdir()
    files = [cache.folder() / name for name in ("mine/a", "b.so", f"file-{'0' * 32}.so")]
    for path in (photos / "a", *files):
        path.write_bytes(bytes(9000))
    for name in "abcd":
        fetch(name)
    assert len(cache.clear()) == 3
    assert len(list(cache.folder().iterdir())) == 4
    assert all(path.exists() for path in (photos / "a", *files))


@pytest.mark.thorough
def test_a_kernel_builds_in_a_cache_with_no_room_and_outlives_its_entry(monkeypatch):
    monkeypatch.setenv("CONVGEN_CACHE_SIZE", "0")
    kernel = convgen.compile(SCALE, target="portable")
    python(FETCH + "fetch('a')")
    assert names() == {"a"}
    assert kernel.bind(weight=[2, 3])([[[[1]], [[1]]]]).sum() == 5


@pytest.mark.parametrize("setting", ["lots", "-1", "5 parsecs"])
def test_a_limit_that_is_no_size(monkeypatch, setting):
    monkeypatch.setenv("CONVGEN_CACHE_SIZE", setting)
    with pytest.raises(convgen.BuildError, match="such as 200MB"):
        fetch("a")
