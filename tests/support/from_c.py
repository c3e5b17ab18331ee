"""Generated C as a shared library, for what only its C interface can do."""

import ctypes
import os
import re
import shlex
import subprocess

import numpy as np


def library(folder, files, source):
    for name, text in files.items():
        (folder / name).write_text(text)
    (folder / "main.c").write_text(source)
    flags = ["-std=c11", "-O1", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC"]
    compiler = shlex.split(os.environ.get("CC", "cc"))
    subprocess.run([*compiler, *flags, "main.c", "-o", "main.so"], cwd=folder, check=True)
    return ctypes.CDLL(str(folder / "main.so"))


def pointer(array):
    return array.ctypes.data_as(ctypes.c_void_p)


def run_filtered(kernel, x, y):
    """Calls a library of filter_spec's C on one image, with the row pitches of `x` and `y`."""
    sizes = [ctypes.c_int64(n) for n in (1, *x.shape[:2])]
    pitches = [ctypes.c_size_t(array.strides[0]) for array in (x, y)]
    packed = np.empty(kernel.filtered_packed_bytes(), np.uint8)
    workspace = np.empty(kernel.filtered_workspace_bytes(*sizes, 1), np.uint8)
    assert kernel.filtered_pack(None, pointer(packed)) == 0
    assert kernel.filtered_run(*map(pointer, (packed, x, y, workspace)), *sizes, 1, *pitches) == 0


def plant_in_run(source, before="", after=""):
    """Adds statements to NAME_run, in the file of a kernel's C."""
    text, count = re.subn(
        r"const (cg_port ports.*)\n    return (cg_run_ports.*NULL\));",
        lambda found: (
            f"{found[1]}\n    {before}\n    const int status = {found[2]};\n"
            f"    {{{after}}}\n    return status;"
        ),
        source.read_text(),
    )
    assert count == 1
    source.write_text(text)
