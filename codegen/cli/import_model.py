"""convgen import."""

import io
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Argument, Option

from ..errors import Error
from ..files import write_files
from .console import note, report, working


def import_model(
    model: Annotated[Path, Argument(metavar="MODEL", help="An ONNX file.")],
    output: Annotated[
        Path, Option("--output", "-o", metavar="SPEC", help="The YAML file; weights go beside it.")
    ],
    layout: Annotated[
        str, Option("--layout", metavar="L", help="The kernel's: NCHW, NHWC, CHW, HWC or HW.")
    ] = "NCHW",
    value_range: Annotated[
        tuple[float, float] | None,
        Option("--range", metavar="BLACK WHITE", help="As the model sees them. Default: 0 255."),
    ] = None,
    uint8: Annotated[
        bool, Option("--uint8", help="Add casts, so that the kernel takes and gives uint8.")
    ] = False,
) -> None:
    """Write a spec and its weights from an ONNX model."""
    if output.suffix.lower() not in (".yaml", ".yml"):
        raise Error(f"-o names the spec to write, which ends in .yaml or .yml; {output} does not")
    if not find_spec("onnx"):
        raise Error("importing needs the onnx package; install it with `pip install onnx`")
    with working(f"Importing {model}"):
        from ..importer import import_onnx

        imported = import_onnx(model, layout, value_range, uint8)
    weights = output.with_suffix(".npz")
    files = {}
    if imported.arrays:
        # The user did not name this file, so it may be something else of theirs.
        if weights.exists() and not output.exists():
            raise Error(f"the weights would replace {weights}; move it, or choose another -o")
        content = io.BytesIO()
        arrays: dict[str, Any] = imported.arrays
        np.savez(content, **arrays)
        files[weights] = content.getvalue()
    files[output] = imported.text(weights.name).encode()
    write_files(files)
    for line in imported.notes:
        note(line)
    report(f"wrote {' and '.join(map(str, reversed(files)))}")
