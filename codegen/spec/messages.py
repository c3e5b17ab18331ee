"""Pydantic's findings in the words of a spec, each with a remedy."""

import re
from typing import Any

from pydantic_core import ErrorDetails

from . import fields, limits
from .models import Input, Part, Pva, Quantize
from .origin import suggestion

# What other tools call our fields, where spelling alone would not find them.
_FOREIGN_FIELDS = {
    "out_channels": "filters",
    "num_output": "filters",
    "use_bias": "bias",
    "padding_mode": "border",
    "upscale_factor": "scale",
    "block_size": "scale",
    "data_format": "layout",
    "inputs": "from",
    "input": "from",
    "value": "border_value",
    "constant_values": "border_value",
    "layers": "ops",
}
_BRACKETS = "a list goes in square brackets, with commas, as in [3, 3]"


def message_for(model: type[Part], details: ErrorDetails) -> str:
    match details["type"]:
        case "value_error":
            return str(details["ctx"]["error"]) + _typing_hint(details["input"])
        case "string_type":
            wanted = "the path of an .npz file" if details["loc"] == ("weights",) else "text"
            return f"expected {wanted}, not {fields.shown(details['input'])}"
        case "missing":
            return "is required; add it"
        case "extra_forbidden":
            *parents, key = map(str, details["loc"])
            if ":" in key:
                return "a field needs a plain space after its colon"
            if re.fullmatch(r"\d+|.*\)", key):
                return f"unknown field; {_BRACKETS}"
            parts: dict[str, type[Part]] = {"input": Input, "inputs": Input, "pva": Pva}
            owner = Quantize if parents[-1:] == ["quantize"] else parents and parts[parents[0]]
            known = (owner or model).field_names()
            word = _FOREIGN_FIELDS[key] if _FOREIGN_FIELDS.get(key) in known else key
            return f"unknown field; {suggestion(word, known)}"
        case "model_type":
            return f"expected a mapping of fields, not {fields.shown(details['input'])}"
        case "dict_type" | "too_short" | "too_long" if details["loc"] == ("inputs",):
            example = "{image: {shape: [H, W]}, mask: {shape: [H, W]}}"
            return f"expected 1 to {limits.PORTS} inputs by name, as in {example}"
        case "list_type" | "too_short":
            return "expected a list of one or more ops, each starting with `- `"
        case _:
            return details["msg"]


def _typing_hint(value: Any) -> str:
    """For a value that was typed as in Python or MATLAB, or pasted from a typeset page."""
    while isinstance(value, list) and value:
        value = next((item for item in value if isinstance(item, str)), value[0])
    if not isinstance(value, str):
        return ""
    if re.fullmatch(r"(-?\d*:){1,2}-?\d*", value):
        parts = ", ".join(part or "null" for part in value.split(":"))
        return f"; for Python's {value}, write [{parts}]"
    if re.fullmatch("[-+]?inf|nan", value.lower()):
        return "; YAML writes .inf, -.inf and .nan"
    if re.match(r"\(|-?[\d.]+[ ,]+-?\d", value):
        return f"; {_BRACKETS}"
    if odd := re.search("[\u2010-\u201f\u2212]", value):
        return f"; {odd[0]} is U+{ord(odd[0]):04X}, so type a plain dash or quote in its place"
    return ""
