"""Limits of CPU time and memory, in trees laid out as Linux shows them."""

import pytest

from convgen.runtime import quota
from convgen.runtime.threads import default_threads
from support import cli
from support.specs import INVERT, saved

V1, V2 = "cgroup cgroup rw,cpu,cpuacct", "cgroup2 cgroup2 rw"


def v1(folder, microseconds):
    return {f"{folder}/cpu.cfs_quota_us": microseconds, f"{folder}/cpu.cfs_period_us": 100000}


# /proc/self/cgroup, what is mounted and its top group, the files there, and the threads of 64.
CASES = {
    "v2 container": ("0::/", V2, "/", {"cpu.max": "250000 100000"}, 3),
    "v2 without a quota": ("0::/a", V2, "/", {"a/cpu.max": "max 100000"}, 64),
    "v2 nested": ("0::/a/b:c", V2, "/", {"a/b:c/cpu.max": "20000 10000"}, 2),
    "v2 lower above": ("0::/a/b/c", V2, "/", {"a/cpu.max": "2 1", "a/b/cpu.max": "8 1"}, 2),
    "v2 of a sibling": ("0::/a", V2, "/", {"b/cpu.max": "1 1"}, 64),
    "v2 outside the namespace": ("0::/../a", V2, "/", {"cpu.max": "1 1"}, 64),
    "v1 nested": (
        "4:cpu,cpuacct:/a/b\n3:cpuset:/\n0::/",
        V1,
        "/",
        v1("a", 50000) | v1("a/b", -1),
        1,
    ),
    "v1 container": ("4:cpu,cpuacct:/docker/a", V1, "/docker/a", v1(".", 400000), 4),
    "v1 inside a container": ("4:cpu:/docker/a/b", V1, "/docker/a", v1("b", 500000), 5),
    "v1 of another container": ("4:cpu:/docker/b", V1, "/docker/a", v1(".", 100000), 64),
    "more than there are": ("0::/", V2, "/", {"cpu.max": "100 1"}, 64),
}


def lay_out(tmp_path, monkeypatch, groups, system, top, files):
    for name, content in files.items():
        path = tmp_path / "c group" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{content}\n")
    (tmp_path / "cgroup").write_text(groups + "\n")
    (tmp_path / "mountinfo").write_text(
        "27 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
        f"37 27 0:33 {top} {tmp_path}/c\\040group rw shared:9 - {system}\n"
    )
    monkeypatch.setattr(quota, "PROCESS", tmp_path)


@pytest.mark.parametrize("case", CASES)
def test_the_default_threads_keep_within_the_quota(case, tmp_path, monkeypatch):
    *tree, threads = CASES[case]
    lay_out(tmp_path, monkeypatch, *tree)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert default_threads(64) == threads


@pytest.mark.parametrize(
    "tree",
    [
        ("0::/a/b", V2, "/", {"a/memory.max": 10**8, "a/b/memory.max": "max"}),
        (
            "5:memory:/a\n4:cpu:/",
            "cgroup cgroup rw,memory",
            "/",
            {"a/memory.limit_in_bytes": 10**8},
        ),
    ],
)
def test_verify_keeps_within_the_groups_memory(tree, tmp_path, monkeypatch):
    spec = saved(tmp_path, INVERT)
    lay_out(tmp_path, monkeypatch, *tree)
    done = cli("verify", spec, "--shape", "H=4000,W=4000", status=2)
    assert "takes 0.3 GB, and this process may use 0.1 GB" in done.out + done.err


def test_no_control_groups(tmp_path, monkeypatch):
    monkeypatch.setattr(quota, "PROCESS", tmp_path)
    assert quota.cpu_quota() is None
