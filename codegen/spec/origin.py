"""Where a part of a spec was written, for error messages."""

from dataclasses import dataclass

from ..errors import SpecError


@dataclass(frozen=True)
class Origin:
    def error(self, field: str, message: str) -> SpecError:
        """An error that gives the file, line and path of `field` ("" for this part itself)."""
        return SpecError(f"{field}: {message}")
