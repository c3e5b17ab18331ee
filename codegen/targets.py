"""The CPUs that code can be generated for.

A target is a record of constants, so a spec gives the same C on every machine. The planner reads
the fields and never tests the name.
"""

from dataclasses import dataclass, replace

KIB = 1024
CACHE_LINE = 64


@dataclass(frozen=True)
class Target:
    name: str
    machine: str | None  # "x86_64" or "aarch64"; None runs anywhere
    simd: str  # its header in templates/simd
    features: tuple[str, ...]  # as the compilers' `target` attribute spells them
    vector_bytes: int
    registers: int
    l1_bytes: int = 32 * KIB
    l2_bytes: int = 512 * KIB
    l3_bytes: int = 16 * KIB * KIB  # what one process can count on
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
    l2_bytes=1024 * KIB,
    permutes_bytes=False,
)
_NEON = Target("neon", "aarch64", "neon", (), vector_bytes=16, registers=32, l1_bytes=64 * KIB)

# Best first: `native` is the first that the CPU runs.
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
        Target("avx2", "x86_64", "avx2", ("avx2", "fma"), vector_bytes=32, registers=16),
        replace(_NEON, name="neon_dot", features=("dotprod",), dot_product=True),
        _NEON,
        Target("portable", None, "portable", (), 16, registers=16, permutes_bytes=False),
    )
}
