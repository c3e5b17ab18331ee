import os
from pathlib import Path

# Before NumPy loads. The workers fill the CPUs, so its spare threads would only spin.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pytest
from hypothesis import HealthCheck, settings

from convgen.targets import TARGETS as ALL_TARGETS
from support import IN_SOFTWARE, TARGETS

GOLDEN = Path(__file__).parent / "golden"

settings.register_profile(
    "convgen", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("convgen")


def pytest_addoption(parser):
    parser.addoption("--refresh-golden", action="store_true", help="rewrite tests/golden")
    parser.addoption("--kernel-cache", help="a folder that keeps compiled kernels between runs")


def pytest_report_header():
    others = [name for name in ALL_TARGETS if name not in TARGETS]
    names = [name + " in software" * (name in IN_SOFTWARE) for name in TARGETS]
    return f"targets: {', '.join(names)}; not on this CPU: {', '.join(others)}"


@pytest.fixture(scope="session", autouse=True)
def private_cache(request, tmp_path_factory):
    """Tests leave the user's cache alone. The workers of one run share theirs."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    folder = request.config.getoption("--kernel-cache") or shared / "cache"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CONVGEN_CACHE", str(Path(folder).absolute()))
        yield


@pytest.fixture
def golden(request):
    """golden(name, text) holds `text` against the file of that name in tests/golden."""

    def compare(name, text):
        if request.config.getoption("--refresh-golden"):
            GOLDEN.mkdir(exist_ok=True)
            (GOLDEN / name).write_text(text, encoding="utf-8")
        assert text == (GOLDEN / name).read_text("utf-8"), "if meant, run pytest --refresh-golden"

    return compare
