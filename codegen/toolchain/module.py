"""The files of an importable module.

All but `__init__.py` are in a subpackage that is named for its content. Replacing that one file
therefore switches from one whole module to the next.
"""

import io
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from pprint import pformat

import jinja2
import numpy as np

from .. import runtime
from ..graph import Graph
from ..graph.locality import find_locality
from ..runtime.library import digest
from ..runtime.weights import Array
from ..sources import Sources, banner
from ..targets import Target
from .extension import build_extension, find_extension, module_signature
from .objects import host_sources

ENTRY = "__init__.py"
PAYLOAD = re.compile("_[0-9a-f]{32}")
WEIGHTS_FILE = "weights.npz"


def module_files(
    graph: Graph, targets: Sequence[Target], sources: Sources, arrays: Mapping[str, Array]
) -> dict[str, bytes]:
    """By their paths inside the module's folder, with ENTRY last."""
    signature = module_signature(graph, targets)
    first_line = f"# {banner(signature.targets)}\n"
    extension = find_extension(graph, targets) or build_extension(graph, targets, sources)
    weights = io.BytesIO()
    np.savez(weights, **arrays)  # type: ignore[arg-type]
    files = {
        path.name: first_line.encode() + path.read_bytes()
        for path in sorted(Path(runtime.__file__).parent.glob("*.py"))
    }
    files |= {extension.name: extension.read_bytes(), WEIGHTS_FILE: weights.getvalue()}
    payload = "_" + digest(b"".join(files.values()))
    (template,) = host_sources("module.py.j2").values()
    entry = jinja2.Template(template, undefined=jinja2.StrictUndefined).render(
        name=graph.name,
        payload=payload,
        signature=pformat(signature, width=96),
        locality=pformat(find_locality(graph), width=96),
        extension=extension.name,
        weights_file=WEIGHTS_FILE,
    )
    inner = {f"{payload}/{name}": content for name, content in files.items()}
    return inner | {"py.typed": b"", ENTRY: (first_line + entry).encode()}
