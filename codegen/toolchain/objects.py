"""The object files that extensions and test programs are linked from."""

import re
from importlib.resources import files
from pathlib import Path

from ..runtime.signature import Signature
from ..sources import Sources, has_function
from ..targets import TARGETS
from .compiler import Compiler

_TARGET_PRAGMA = re.compile(r'#pragma GCC target\("(.*?)"\)')


def kernel_object(compiler: Compiler, signature: Signature, sources: Sources) -> Path:
    """NAME.c, with the entry points of templates/host/entry.h."""
    import jinja2

    name, (template, header) = signature.name, host_sources("entry.c.j2", "entry.h").values()
    entry = jinja2.Template(template, undefined=jinja2.StrictUndefined, trim_blocks=True).render(
        signature=signature,
        takes_row_ranges=has_function(name, sources, "run_rows"),
        chooses_target=has_function(name, sources, "target"),
        stops_at_avx2=_stops_at_avx2(sources),
    )
    files = {**sources, "convgen-host-entry.h": header, f"entry_of_{name}.c": entry}
    return compiler.compile(f"entry_of_{name}.c", files)


def _stops_at_avx2(sources: Sources) -> bool:
    """Whether GCC's pragmas allow the C these x86 instructions, and no later ones."""
    allowed = {found for text in sources.values() for found in _TARGET_PRAGMA.findall(text)}
    return allowed == {",".join(TARGETS["avx2"].features)}


def host_sources(*names: str) -> dict[str, str]:
    folder = files("convgen.templates") / "host"
    return {name: (folder / name).read_text("utf-8") for name in names}
