"""The names that generated C declares, so that several targets' can be kept apart in one file.

This reads as much of C as the templates use. A macro that declares a name must be handed it
whole, as in `CG_LOOSE_VECTOR(cg_chunk, ...)`.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass

_COMMENT_OR_STRING = re.compile(r'/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\\n])*"', re.DOTALL)
_DIRECTIVE = re.compile(r"^ *#(?:.*\\\n)*.*", re.MULTILINE)
_MACRO = re.compile(r"^ *# *define +(\w+)", re.MULTILINE)
_ENUM = re.compile(r"\benum\b[\w\s]*\{(.*?)\}", re.DOTALL)
_POINTER_TO_FUNCTION = re.compile(r"\(\*(?:const )?(\w+)\)(?=\()")
_HANDED_TO_MACRO = re.compile(r"^CG_\w+\((cg_\w+)", re.MULTILINE)
_INITIALISER = re.compile(r"=[^,;]*")
# Where brackets hold nothing, a name that is being declared is followed by one of these.
_DECLARED = re.compile(r"\b([A-Za-z]\w*)\s*(?:[(\[{,;]|__attribute__|$)")
_UNTAGGED = {"enum", "struct", "union"}


@dataclass(frozen=True)
class Scope:
    macros: list[str]
    names: list[str]  # of the functions, types and constants outside any function


def scope_of(texts: Iterable[str]) -> Scope:
    code = _COMMENT_OR_STRING.sub(" ", "\n".join(texts))
    macros = set(_MACRO.findall(code))
    code = _POINTER_TO_FUNCTION.sub(r"\1", _DIRECTIVE.sub("", code))
    names = {name for part in (code, *_ENUM.findall(code)) for name in _declared(part)}
    names.update(_HANDED_TO_MACRO.findall(code))
    return Scope(sorted(macros), sorted(names - macros - _UNTAGGED))


def parameters_of(declaration: str) -> list[str]:
    """The names with which one entry point hands its arguments to another."""
    return [name for name in re.findall(r"(\w+)[,)]", declaration) if name != "void"]


def _declared(code: str) -> list[str]:
    outermost, depth = [], 0
    for piece in re.split(r"([][(){}])", code):
        depth -= piece in (")", "]", "}")
        if not depth:
            outermost.append(piece)
        depth += piece in ("(", "[", "{")
    return _DECLARED.findall(_INITIALISER.sub("", "".join(outermost)))
