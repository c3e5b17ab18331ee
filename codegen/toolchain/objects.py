"""The object files that extensions and test programs are linked from."""

from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path

from ..runtime.signature import Signature
from .compiler import Compiler


def kernel_object(compiler: Compiler, signature: Signature, sources: Mapping[str, str]) -> Path:
    """NAME.c, with the entry points of templates/host/entry.h."""
    import jinja2

    name, (template, header) = signature.name, host_sources("entry.c.j2", "entry.h").values()
    entry = jinja2.Template(template, undefined=jinja2.StrictUndefined, trim_blocks=True).render(
        signature=signature, takes_row_ranges=takes_row_ranges(name, sources)
    )
    files = {**sources, "convgen-host-entry.h": header, f"entry_of_{name}.c": entry}
    return compiler.compile(f"entry_of_{name}.c", files)


def takes_row_ranges(name: str, sources: Mapping[str, str]) -> bool:
    return f"{name}_run_rows(" in sources.get(f"{name}.h", "")


def host_sources(*names: str) -> dict[str, str]:
    folder = files("convgen.templates") / "host"
    return {name: (folder / name).read_text("utf-8") for name in names}
