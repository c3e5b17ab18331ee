"""A kernel's name, which becomes a C prefix, a header, a folder and a Python module."""

import keyword
import re
import sys
import unicodedata

_C_KEYWORDS = """
    alignas alignof asm auto bool case catch char const constexpr default delete do double enum
    explicit export extern false float friend goto inline int long main mutable namespace new
    nullptr operator private protected public register restrict short signed sizeof static struct
    switch template this throw true typedef typename union unsigned using virtual void volatile
"""
# NAME.h would hide these from a program that has the kernel's folder on its include path.
_C_HEADERS = """
    alloca arm_neon assert complex cpuid ctype dlfcn endian errno fcntl features fenv immintrin
    inttypes limits locale malloc math memory omp pthread pyconfig python sched setjmp signal
    stdalign stdarg stdatomic stdbool stddef stdint stdio stdlib string strings threads time unistd
    wchar wctype
"""
# What convgen imports, and what programs that use kernels often do.
_PACKAGES = """
    annotated_types cffi click convgen cv2 dask distributed jax jinja2 keras markupsafe matplotlib
    numpy onnx onnxruntime pandas pil pip platformdirs pycparser pydantic pydantic_core pygments
    pytest rich scipy setuptools sitecustomize skimage sklearn tensorflow test torch typer
    typing_extensions usercustomize yaml
"""
_TAKEN = {
    word.lower()
    for word in (
        *(_C_KEYWORDS + _C_HEADERS + _PACKAGES).split(),
        *keyword.kwlist,
        *sys.stdlib_module_names,
    )
}
_SUPPORT_PREFIX = "cg"  # of the generated code's own identifiers


def identifier(text: str) -> str:
    """`text` as an identifier that is free in C and in Python, even where files ignore case."""
    unaccented = "".join(
        letter
        for letter in unicodedata.normalize("NFKD", text)
        if not unicodedata.combining(letter)
    )
    words = re.findall("[A-Za-z0-9]+", unaccented)
    if not words:
        return "kernel"
    name = "_".join(words)
    is_free = name[0].isalpha() and name.lower() not in _TAKEN and words[0] != _SUPPORT_PREFIX
    return name if is_free else f"kernel_{name}"
