"""The planner: from a graph and a target to everything that the templates need."""

from .planning import Plan, make_plan
from .summary import describe

__all__ = ["Plan", "describe", "make_plan"]
