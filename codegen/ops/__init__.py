"""The ops. Each module here holds one op or a family: its fields, its shapes and its lowering."""

import importlib
import pkgutil

from ..spec import Source, Spec, read_spec
from ..spec.models import Op

# By what a spec's `op` says. A new module needs no entry.
OPS: dict[str, type[Op]] = {
    kind: value
    for module in pkgutil.iter_modules(__path__)
    for value in vars(importlib.import_module(f"{__name__}.{module.name}")).values()
    if isinstance(value, type) and issubclass(value, Op)
    for kind in value.kinds
}


def load(source: Source, backend: str | None = None) -> Spec:
    """Reads a spec from a YAML file or a mapping. `backend` overrides the spec's own."""
    return read_spec(source, OPS, backend)
