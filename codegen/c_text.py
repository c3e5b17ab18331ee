"""Values as C spells them. Users' text goes through here, and stays text."""

import math
import re
import textwrap
from collections.abc import Iterable, Mapping

import numpy as np

from .expression import Integer, symbol

Constants = Mapping[str, Mapping[str, int | float | str]]  # by a heading, then by their names in C

_FLOATS = {"float32": "float", "float64": "double"}
_LARGEST_INT_FACTOR = 2**15  # larger constants get 64 bits, so that no product of two overflows


def c_type(dtype: str) -> str:
    """Types that C lacks, which kernels only move, become the unsigned integer of their size."""
    if dtype in _FLOATS:
        return _FLOATS[dtype]
    kind = np.dtype(dtype)
    return f"{'int' if kind.kind == 'i' else 'uint'}{8 * kind.itemsize}_t"


def c_float(value: float, dtype: str) -> str:
    """A hexadecimal literal, which holds the very bits."""
    with np.errstate(over="ignore"):
        rounded = float(np.dtype(dtype).type(value))
    if math.isinf(rounded):
        return "-__builtin_inff()" if rounded < 0 else "__builtin_inff()"
    return re.sub(r"\.?0*p", "p", rounded.hex()) + ("f" if dtype == "float32" else "")


def c_number(value: float, dtype: str) -> str:
    return c_float(value, dtype) if dtype in _FLOATS else str(int(value))


def c_list(items: Iterable[object]) -> str:
    lines = textwrap.wrap(", ".join(map(str, items)), 100, break_on_hyphens=False)
    return f"{{{lines[0]}}}" if len(lines) == 1 else "{\n    " + "\n    ".join(lines) + ",\n}"


def c_string(text: str) -> str:
    """`?` is escaped too, since it starts trigraphs."""
    plain = set(range(32, 127)) - set(b'"\\?')
    return '"' + "".join(chr(b) if b in plain else f"\\{b:03o}" for b in text.encode()) + '"'


def c_comment(text: str) -> str:
    return re.sub(r"[^\w .,:\[\]-]", "_", text, flags=re.ASCII)


def c_plus(start: str, *offsets: Integer) -> str:
    """A pointer or an index, moved on."""
    return str(sum(offsets, symbol(start)))


def with_constants(code: str, constants: Constants) -> str:
    """Defines those that the code uses, for its length only, so that their names can be short.

    They are macros since an enumeration stops at 2^31, and a `const` can't size an array.
    """
    used, values, lines = set(re.findall(r"\w+", code)), dict[str, int | float | str](), []
    for heading, group in constants.items():
        new = [name for name in group if name in used and name not in values]
        values |= {name: group[name] for name in new}
        assert all(values.get(name, value) == value for name, value in group.items()), heading
        lines += [f"/* {heading} */"] * bool(new)
        lines += [f"#define {name} {_constant(values[name])}" for name in new]
    if not values:
        return code
    return "\n".join([*lines, "", code.strip(), "", *(f"#undef {name}" for name in values), ""])


def _constant(value: int | float | str) -> str:
    if not isinstance(value, int):
        return str(value)
    text = f"{value:d}{'LL' if abs(value) > _LARGEST_INT_FACTOR else ''}"
    return f"({text})" if value < 0 else text


def c_identifier(text: str) -> str:
    name = re.sub(r"\W", "_", text, flags=re.ASCII)
    return name if name[0].isalpha() else f"op{name}"


def c_identifiers(texts: Iterable[str]) -> list[str]:
    """Texts that differ only in what C can't spell get a number."""
    names: dict[str, None] = {}
    for number, text in enumerate(texts):
        name = c_identifier(text)
        while name in names:
            name += f"_{number}"
        names[name] = None
    return list(names)


def c_fields(indent: int = 0, /, **fields: object) -> str:
    """A struct's initialiser that names its fields. They must be all of them, in order, for C++."""
    items = [f".{name} = {int(v) if isinstance(v, bool) else v}" for name, v in fields.items()]
    lines = [""]
    for item in items:
        if lines[-1] and indent + len(lines[-1]) + len(item) > 110:
            lines.append("")
        lines[-1] += f"{item}, "
    return "{" + f"\n{' ' * (indent + 1)}".join(line.rstrip() for line in lines)[:-1] + "}"
