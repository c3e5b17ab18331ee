"""A spec from wherever users keep one: a mapping, a YAML file or an ONNX model."""

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from .errors import SpecError
from .extras import require_extra
from .ops import load
from .spec import Source, Spec
from .spec.names import identifier

if TYPE_CHECKING:
    from .importer import Imported


def load_spec(source: Source, backend: str | None = None) -> Spec:
    """`backend` overrides the spec's own. A model is taken as `convgen import` would write it."""
    if not isinstance(source, Mapping | str | PathLike):
        hint = '; for a PyTorch model, use torch.compile(model, backend="convgen")'
        raise TypeError(
            "a spec is a mapping, or the path of a YAML or ONNX file, not "
            f"{type(source).__name__}{hint * hasattr(source, 'forward')}"
        )
    if isinstance(source, Mapping) or Path(source).suffix.lower() != ".onnx":
        return load(source, backend)
    require_extra("onnx", "importing")
    from .importer import import_onnx

    try:
        return imported_spec(import_onnx(Path(source)), Path(source).stem, backend)
    except SpecError as error:
        if " --" not in str(error):
            raise
        raise SpecError(f"{error}\nThat is an option of `convgen import`.") from None


def imported_spec(imported: "Imported", name: str, backend: str | None = None) -> Spec:
    return replace(load(imported.spec, backend), name=identifier(name), weights=imported.arrays)
