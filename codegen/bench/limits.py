"""What this machine can do at best, measured by templates/host/limits.c."""

import subprocess
from dataclasses import dataclass

from ..errors import BuildError
from ..toolchain import host
from ..toolchain.compiler import find_compiler, threaded
from ..toolchain.objects import host_sources


@dataclass(frozen=True)
class Limits:
    flops_per_second: float  # float32 multiply-adds on the widest vectors, counted as two
    copy_seconds: float


def measure_limits(threads: int, traffic_bytes: int, target_name: str = host.NATIVE) -> Limits:
    """The copy reads and writes `traffic_bytes` in all, to meet the same caches as a kernel."""
    target = host.find_target(target_name)
    compiler = threaded(find_compiler()).with_flags(
        "-ffp-contract=fast",
        f"-DVECTOR_BYTES={target.vector_bytes}",
        f"-DREGISTERS={target.registers}",
        *(f"-m{feature}" for feature in target.features if target.machine == "x86_64"),
    )
    program = compiler.program("limits", [compiler.compile("limits.c", host_sources("limits.c"))])
    arguments = [str(program), str(threads), str(traffic_bytes // 2)]
    result = subprocess.run(arguments, capture_output=True, text=True)
    if result.returncode:
        raise BuildError("can't measure this machine's limits; try a smaller --shape")
    return Limits(*map(float, result.stdout.split()))
