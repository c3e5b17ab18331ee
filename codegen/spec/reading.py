"""From a YAML file or a Python mapping to plain data, within the limits.

The data is built straight from the parser's events. That keeps lines, finds repeated keys, weighs
aliases without expanding them, and reads numbers as YAML 1.2 does: 1e-3 is one, and 010 is ten.
"""

import math
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from ..errors import SpecError
from . import limits
from .origin import WrittenMapping

_BLANKS = ("", "~", "null")
_WORDS = dict.fromkeys((*_BLANKS, "none")) | {"true": True, "false": False}
_NUMBER = re.compile(
    r"[-+]?(?:(?P<decimal>\d{1,100})|(?P<hexadecimal>0x[\da-f]{1,100})|(?P<special>\.inf|\.nan)"
    r"|(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?)",
    re.ASCII,
)
_TEXT_FIELDS = ("name", "from", "like", "outputs", "weights")  # where 1.10 is not 1.1
_STANDARD_TAGS = {
    f"tag:yaml.org,2002:{kind}" for kind in ("str", "int", "float", "bool", "null", "seq", "map")
}
_PASTING_ACCIDENTS = {
    rb"[ -]*\t": "YAML can't be indented with a tab; use spaces",
    rb"[^#]*\xc2\xa0": "this line has a no-break space (U+00A0); type a plain space in its place",
    rb"```": "``` is Markdown, not YAML; remove the line",
}


def read_file(path: Path) -> tuple[Any, list[SpecError]]:
    """The file's data, and those mistakes in it that do not stop the reading."""
    try:
        with path.open("rb") as file:
            text = file.read(limits.SPEC_BYTES + 1)
    except OSError as error:
        raise SpecError(f"{path}: can't read the spec: {error.strerror}") from None
    if len(text) > limits.SPEC_BYTES:
        raise SpecError(f"{path}: {limits.TOO_LARGE}")
    reader = _Reader(path, text)
    try:
        return reader.document(), reader.mistakes
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(path, text, error) from None
    except yaml.reader.ReaderError as error:
        line = text.count(b"\n", 0, error.position) + 1
        raise SpecError(f"{path}:{line}: {error.reason}; a spec is YAML, saved as UTF-8") from None


def read_mapping(mapping: Mapping[str, Any]) -> Any:
    """A copy in which tuples, arrays, dtypes and paths have become what YAML would give."""
    size = 0

    def plain(value: Any, depth: int) -> Any:
        nonlocal size
        size += 2 * (math.prod(value.shape) if _is_array(value) else 1)
        if size > limits.SPEC_BYTES:
            raise SpecError(limits.TOO_LARGE)
        if depth > limits.NESTING:
            raise SpecError(limits.TOO_DEEP)
        if isinstance(value, Mapping):
            return {str(key): plain(item, depth + 1) for key, item in value.items()}
        if not isinstance(value, list | tuple):
            return _plain_leaf(value)
        if id(value) not in copies:
            before = size
            copies[id(value)] = value, [plain(item, depth + 1) for item in value], size - before
            size = before
        _, copy, weight = copies[id(value)]
        size += weight
        return copy

    # A list that occurs many times is Python's alias. Holding it keeps its id from being reused.
    copies: dict[int, tuple[object, list[Any], int]] = {}
    data = plain(mapping, 0)
    if size > limits.SPEC_BYTES:
        raise SpecError(limits.TOO_LARGE)
    return data


def _is_array(value: Any) -> bool:
    """NumPy's or another library's, such as a PyTorch tensor."""
    return hasattr(value, "shape") and hasattr(value, "tolist") and not isinstance(value, type)


def _plain_leaf(value: Any) -> Any:
    if _is_array(value):
        return value.tolist()
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.number)):
        return np.dtype(value).name
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def scalar(text: str) -> Any:
    """What an unquoted word means."""
    word = text.lower()
    if not (number := _NUMBER.fullmatch(word)):
        return _WORDS.get(word, text)
    if number["decimal"] or number["hexadecimal"]:
        return int(word, 10 if number["decimal"] else 16)
    return float(word.replace(".", "") if number["special"] else word)


class _Reader:
    def __init__(self, path: Path, text: bytes) -> None:
        self.path = path
        self.events = yaml.parse(text, yaml.CSafeLoader)
        self.anchors: dict[str, tuple[Any, int]] = {}  # the value, and its bytes when expanded
        self.size = 0
        self.fields = 0
        self.mistakes: list[SpecError] = []

    def document(self) -> Any:
        documents: list[Any] = []
        for event in self.events:
            if isinstance(event, yaml.NodeEvent):
                if documents and getattr(event, "value", None) != "":
                    raise self.error(event, "a second YAML document; one file is one kernel")
                documents.append(self.value(event, "", 0))
        return documents[0] if documents else None

    def error(self, event: Any, message: str) -> SpecError:
        return SpecError(f"{self.path}:{_line(event)}: {message}")

    def grow(self, event: Any, size: int) -> None:
        self.size += size
        if self.size > limits.SPEC_BYTES:
            raise self.error(event, limits.TOO_LARGE)

    def count_field(self, event: Any) -> None:
        self.fields += 1
        if self.fields > limits.FIELDS:
            raise self.error(event, limits.TOO_MANY_FIELDS)

    def value(self, event: Any, field: str, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise self.error(event, f"*{event.anchor} needs a whole &{event.anchor} above it")
            value, size = self.anchors[event.anchor]
            self.grow(event, size)
            return value
        if event.tag and event.tag not in _STANDARD_TAGS:
            raise self.error(event, f"a spec is plain data; remove the tag {event.tag}")
        if depth > limits.NESTING:
            raise self.error(event, limits.TOO_DEEP)
        before = self.size
        if isinstance(event, yaml.ScalarEvent):
            self.grow(event, len(event.value) + 1)
            is_text = event.tag.endswith("str") if event.tag else bool(event.style)
            value = event.value if is_text else scalar(event.value)
            if field in _TEXT_FIELDS and event.value.lower() not in _BLANKS:
                value = event.value
        else:
            self.grow(event, 1)
            is_list = isinstance(event, yaml.SequenceStartEvent)
            value = self.sequence(field, depth) if is_list else self.mapping(event, depth)
        if event.anchor:
            self.anchors[event.anchor] = value, self.size - before
        return value

    def sequence(self, field: str, depth: int) -> list[Any]:
        items: list[Any] = []
        while not isinstance(event := next(self.events), yaml.SequenceEndEvent):
            if field == "ops" and len(items) == limits.OPS:
                raise self.error(event, f"ops: {limits.TOO_MANY_OPS}")
            items.append(self.value(event, field, depth + 1))
        return items

    def mapping(self, start: Any, depth: int) -> WrittenMapping:
        self.count_field(start)
        mapping = WrittenMapping(_line(start))
        merged: list[Any] = []
        while not isinstance(event := next(self.events), yaml.MappingEndEvent):
            if not isinstance(event, yaml.ScalarEvent):
                raise self.error(event, "a field's name must be a word")
            key = event.value
            self.count_field(event)
            self.grow(event, len(key) + 1)
            anchors_before = len(self.anchors)
            value = self.value(next(self.events), key, depth + 1)
            if len(self.anchors) > anchors_before:
                mapping.anchor_holders.add(key)
            if key == "<<":
                merged += value if isinstance(value, list) else [value]
            elif key in mapping:
                message = f"{key} is given twice, first on line {mapping.key_lines[key]}; keep one"
                self.mistakes.append(self.error(event, message))
            else:
                mapping[key], mapping.key_lines[key] = value, _line(event)
        for base in merged:
            if not isinstance(base, WrittenMapping):
                raise self.error(start, "<< takes a mapping, or a list of them")
            for key in base:
                mapping.setdefault(key, base[key])
                mapping.key_lines.setdefault(key, base.key_lines[key])
        return mapping


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _syntax_error(path: Path, text: bytes, error: yaml.MarkedYAMLError) -> SpecError:
    line = error.problem_mark.line if error.problem_mark else 0
    # YAML often notices only on the next line.
    nearby = list(enumerate(text.split(b"\n", line + 1)[: line + 1], start=1))[-2:]
    for number, written in nearby:
        for pattern, cause in _PASTING_ACCIDENTS.items():
            if re.match(pattern, written):
                return SpecError(f"{path}:{number}: {cause}")
    context = ""
    if error.context and error.context_mark:
        context = f" {error.context} that starts on line {error.context_mark.line + 1}"
    return SpecError(
        f"{path}:{line + 1}: not valid YAML: {error.problem}{context}; "
        "check the indentation, brackets and quotes"
    )
