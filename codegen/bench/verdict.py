"""What a comparison of two times comes to."""

from dataclasses import dataclass
from enum import StrEnum


class Verdict(StrEnum):
    NO_SLOWER = "no slower"
    SLOWER = "slower"
    UNSURE = "can't tell"


@dataclass(frozen=True)
class Comparison:
    change: float  # of the time: 0.25 is a quarter longer
    verdict: Verdict
    doubt: str = ""  # why it can't tell
