"""The CPUs that code can be generated for.

A target is a set of instructions and a model of the CPUs that have them. Both are constants, so a
spec gives the same C on every machine. The planner reads the fields and never tests the name.
"""

from dataclasses import dataclass, replace

KIB = 1024
CACHE_LINE = 64


@dataclass(frozen=True)
class CpuModel:
    """What the planner assumes of the CPUs that run a target, to choose tiles, bands and cores."""

    # Of data, for each CPU.
    l1_bytes: int
    l2_bytes: int
    # What one process can count on: the L3 of a Zen 2 core complex, and half that of later Zens.
    l3_bytes: int = 16 * KIB * KIB
    # The rates at which a CPU streams weights while it multiplies. These are Zen 5's, for want of
    # others. On one CPU of a virtual Zen 5 EPYC at 3.6 GHz, a bare loop of 64-byte loads
    # reads 59 bytes a cycle from 512 KiB, 29 from 8 MiB and 7 from 512 MiB.
    l2_bytes_per_cycle: int = 48
    l3_bytes_per_cycle: int = 22
    memory_bytes_per_cycle: int = 9


# Each is named for the CPU whose published L1 and L2 sizes it has.
ZEN_2 = CpuModel(  # Zen 3 has the same. Its L2 rate is fitted to 1x1 layers on a Zen 3.
    l1_bytes=32 * KIB, l2_bytes=512 * KIB, l2_bytes_per_cycle=28
)
SKYLAKE_SERVER = CpuModel(l1_bytes=32 * KIB, l2_bytes=1024 * KIB)  # Zen 4 has the same
CORTEX_A76 = CpuModel(l1_bytes=64 * KIB, l2_bytes=512 * KIB)  # with its largest L2


@dataclass(frozen=True)
class Target:
    name: str
    machine: str | None  # "x86_64" or "aarch64"; None runs anywhere
    simd: str  # its header in templates/simd
    features: tuple[str, ...]  # as the compilers' `target` attribute spells them
    vector_bytes: int
    registers: int
    cpu: CpuModel
    dot_product: bool = False  # four 8-bit products summed into each 32-bit lane
    permutes_bytes: bool = True  # a constant shuffle of bytes is an instruction or two

    @property
    def simd_headers(self) -> tuple[str, ...]:
        shared = ("simd/lanes.h",) if self.vector_bytes == 16 else ()
        return (*shared, f"simd/{self.simd}.h")

    def lanes(self, element_bytes: int) -> int:
        return self.vector_bytes // element_bytes


_AVX512 = Target(
    name="avx512",
    machine="x86_64",
    simd="avx512",
    features=("avx2", "fma", "avx512f", "avx512bw", "avx512dq", "avx512vl"),
    vector_bytes=64,
    registers=32,
    cpu=SKYLAKE_SERVER,
    permutes_bytes=False,
)
_NEON = Target("neon", "aarch64", "neon", (), vector_bytes=16, registers=32, cpu=CORTEX_A76)

# Best first: `native`, and a kernel of several targets, take the first that the CPU runs.
TARGETS = {
    target.name: target
    for target in (
        replace(
            _AVX512,
            name="avx512_vnni",
            features=(*_AVX512.features, "avx512vnni", "avx512vbmi"),
            dot_product=True,
            permutes_bytes=True,
        ),
        _AVX512,
        Target("avx2", "x86_64", "avx2", ("avx2", "fma"), 32, registers=16, cpu=ZEN_2),
        replace(_NEON, name="neon_dot", features=("dotprod",), dot_product=True),
        _NEON,
        Target("portable", None, "portable", (), 16, registers=16, cpu=ZEN_2, permutes_bytes=False),
    )
}
