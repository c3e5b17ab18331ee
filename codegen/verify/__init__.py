"""Runs generated C under hostile conditions, and compares it with the reference."""

from .checker import Checker
from .harness import Failure
from .trials import Trial

__all__ = ["Checker", "Failure", "Trial"]
