"""The second stage: a spec's ops, with their shapes, types and weights worked out."""

from .nodes import Graph
from .resolving import resolve
from .signature import signature
from .weights import load_weights

__all__ = ["Graph", "load_weights", "resolve", "signature"]
