"""convgen import."""

import hashlib
import io
import re
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Argument, Option
from typer.core import TyperCommand

from ..errors import Error
from ..extras import require_extra
from ..files import write_files
from .console import note, report, working

_LISTS = ("--inputs", "--outputs", "--mean", "--std")
# A spec's first line ends in checksums of its other lines and of its weights file.
_HEADING = b"# Imported from ONNX by convgen. Checksums, to tell edits: "


class ListingCommand(TyperCommand):
    """Reads `--mean 1 2` as `--mean 1 --mean 2`, up to the next option or the model."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spelt: list[str] = []
        listing = ""
        for word in args:
            if re.match(r"-(?![\d.])", word) or word.lower().endswith(".onnx"):
                name = word.partition("=")[0]
                listing = name if name in _LISTS else ""
            elif listing and spelt[-1] != listing:
                spelt.append(listing)
            spelt.append(word)
        return super().parse_args(ctx, spelt)


def import_model(
    model: Annotated[Path, Argument(metavar="MODEL", help="An ONNX file.")],
    output: Annotated[
        Path, Option("--output", "-o", metavar="SPEC", help="The YAML file; weights go beside it.")
    ],
    layout: Annotated[
        str | None,
        Option("--layout", metavar="L", help="Such as NHWC, HW or NCW; by default the model's."),
    ] = None,
    inputs: Annotated[
        list[str] | None,
        Option("--inputs", metavar="NAME...", help="Tensors of the model to start at."),
    ] = None,
    outputs: Annotated[
        list[str] | None,
        Option("--outputs", metavar="NAME...", help="Tensors of the model to end at."),
    ] = None,
    mean: Annotated[
        list[float] | None,
        Option(
            "--mean", metavar="M...", help="To take off the input: one, or one for each channel."
        ),
    ] = None,
    std: Annotated[
        list[float] | None, Option("--std", metavar="S...", help="To divide it by, after that.")
    ] = None,
    value_range: Annotated[
        tuple[float, float] | None,
        Option("--range", metavar="BLACK WHITE", help="As the model sees them: often 0 1."),
    ] = None,
    uint8: Annotated[
        bool, Option("--uint8", help="Add casts, so that the kernel takes and gives uint8.")
    ] = False,
    force: Annotated[
        bool, Option("--force", help="Replace files that were edited, or not written by import.")
    ] = False,
) -> None:
    """Write a spec and its weights from an ONNX model."""
    if output.suffix.lower() not in (".yaml", ".yml"):
        raise Error(f"-o names the spec to write, which ends in .yaml or .yml; {output} does not")
    require_extra("onnx", "importing")
    with working(f"Importing {model}"):
        from ..importer import import_onnx

        imported = import_onnx(
            model, layout, value_range, uint8, outputs or (), mean or (), std or (), inputs or ()
        )
    weights = output.with_suffix(".npz")
    files = {}
    if imported.arrays:
        content = io.BytesIO()
        arrays: dict[str, Any] = imported.arrays
        np.savez(content, **arrays)
        files[weights] = content.getvalue()
    body = imported.text(weights.name).encode()
    checksums = " ".join(map(_checksum, (body, *files.values())))
    files[output] = _HEADING + checksums.encode() + b"\n" + body
    if not force:
        _refuse_to_lose(files, output)
    write_files(files)
    for line in imported.notes:
        note(line)
    report(f"wrote {' and '.join(map(str, reversed(files)))}")


def _refuse_to_lose(files: dict[Path, bytes], spec: Path) -> None:
    """Only what an earlier import left, and nobody has changed since, may be replaced."""
    heading, _, body = (spec.read_bytes() if spec.is_file() else b"").partition(b"\n")
    checksums = re.fullmatch(re.escape(_HEADING) + rb"(\w+) ?(\w*)", heading)
    recorded = checksums.groups() if checksums else ()

    def is_lost(path: Path) -> bool:
        if not path.is_file():
            return path.is_symlink() or (path.exists() and not path.is_dir())
        old = path.read_bytes()
        is_ours = _checksum(body if path == spec else old).encode() in recorded
        return old != files[path] and (path.is_symlink() or not is_ours)

    if lost := [str(path) for path in reversed(files) if is_lost(path)]:
        raise Error(
            f"this would replace {' and '.join(lost)}, edited since an import or not written by "
            "one; choose another -o, or add --force"
        )


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
