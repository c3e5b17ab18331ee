"""Where a part of a spec was written, for error messages."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from ..errors import SpecError
from . import limits


class WrittenMapping(dict[str, Any]):
    """A mapping of a YAML file, which knows its own line and those of its keys."""

    def __init__(self, line: int = 1) -> None:
        self.line = line
        self.key_lines: dict[str, int] = {}
        self.anchor_holders: set[str] = set()  # keys whose values define anchors


@dataclass(frozen=True)
class Origin:
    file: str | None = None  # None for a spec given as a mapping
    path: tuple[str | int, ...] = ()
    document: object = field(default=None, repr=False, compare=False)

    def at(self, *steps: str | int) -> "Origin":
        return Origin(self.file, (*self.path, *steps), self.document)

    def error(self, field: str, message: str) -> SpecError:
        """An error that gives the file, line and path of `field` ("" for this part itself)."""
        place = self.at(*field.split(".")) if field else self
        path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in place.path)
        parts = (self.file and f"{self.file}:{place.line}", path.removeprefix("."))
        prefix = "".join(f"{part}: " for part in parts if part)
        return SpecError("\n".join(prefix + line for line in message.split("\n")))

    @property
    def line(self) -> int:
        """The line of this part or, if it is absent, of the nearest part around it."""
        part, line = self.document, 1
        for step in self.path:
            if isinstance(part, WrittenMapping) and isinstance(step, str) and step in part:
                part, line = part[step], part.key_lines[step]
            elif isinstance(part, list) and isinstance(step, int) and step < len(part):
                part = part[step]
                line = part.line if isinstance(part, WrittenMapping) else line
            else:
                break
        return line


def raise_all(errors: Iterable[SpecError]) -> None:
    """Raises one error with a line for each of `errors`, if there are any."""
    if lines := list(dict.fromkeys(map(str, errors))):
        more = ["and more"] if len(lines) > limits.MISTAKES else []
        raise SpecError("\n".join(lines[: limits.MISTAKES] + more))


def suggestion(word: object, choices: Iterable[str]) -> str:
    """The remedy for a word that is not one of `choices`."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    if close := difflib.get_close_matches(str(word)[:64].lower(), by_lower_case, n=1):
        return f"did you mean '{by_lower_case[close[0]]}'?"
    names = list(by_lower_case.values())
    return f"choose from {', '.join(names[:20])}{', ...' if names[20:] else ''}"
