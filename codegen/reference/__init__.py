"""NumPy's answer for a spec, against which kernels are checked.

It follows the definitions, from the spec's own fields, and shares no shape, padding or index
arithmetic with the graph or the planner.
"""

from .evaluation import evaluate, reference, trace, window_scales

__all__ = ["evaluate", "reference", "trace", "window_scales"]
