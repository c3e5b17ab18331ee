"""AVX-512 C, made to run on any CPU. QEMU has no AVX-512.

templates/host/software_avx512.h stands in for <immintrin.h>. What no header can replace, the
pragmas and the assembly, is rewritten here, line for line. An instruction that neither knows does
not compile.
"""

import re
from collections.abc import Mapping
from dataclasses import replace

from ..targets import TARGETS, Target
from . import host
from .compiler import Compiler
from .objects import host_sources

HEADER = "software_avx512.h"
_OPERAND_ORDER = re.escape("{%2, %1, %0|%0, %1, %2}")
_VECTOR = r'v"\(([^()]+)\)'  # an operand in assembly

_REWRITES = {
    r"#include <immintrin\.h>": f'#include "{HEADER}"',
    r"#ifndef __x86_64__": "#if 0",
    r"#pragma (GCC target|clang attribute).*": "",
    r'_Pragma\("GCC unroll \d+"\)': "",  # no registers to gain, and much time to lose in compiling
    r"__builtin_cpu_init\(\)": "",
    r"__builtin_cpu_supports\(.*?\)": "1",
    rf'__asm__( volatile)?\("" : "\+{_VECTOR}\)': "",
    rf'__asm__ volatile\("vp(\w+) {_OPERAND_ORDER}" : "\+{_VECTOR} : "{_VECTOR}, "{_VECTOR}\)': (
        r"\2 = (__typeof__(\2))_mm512_\1_epi32((__m512i)\2, (__m512i)\3, (__m512i)\4)"
    ),
}


def covers(target: Target) -> bool:
    return "avx512f" in target.features


def compiler_for(compiler: Compiler) -> Compiler:
    # This machine code is not what ships, and -O2 would take twice as long to make it.
    strict = compiler.with_flags("-O1", "-Werror=implicit-function-declaration", "-Wno-psabi")
    # The same bits, several times sooner. Arguments are copied 16 bytes at a time.
    fused = () if host.lacking(TARGETS["avx2"]) else ("-mfma", "-mprefer-vector-width=128")
    return replace(strict.with_flags(*fused), libraries=("-lm",))


def rewritten(sources: Mapping[str, str]) -> dict[str, str]:
    texts = dict(sources)
    for pattern, replacement in _REWRITES.items():
        texts = {name: re.sub(pattern, replacement, text) for name, text in texts.items()}
    return texts | host_sources(HEADER)
