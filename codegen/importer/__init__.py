"""From an ONNX model to a spec and its weights. Needs the `onnx` extra.

file -> model (sorted, inlined, folded, rewritten) -> steps (node by node) -> fewer steps -> spec
"""

from .document import Imported, import_onnx

__all__ = ["Imported", "import_onnx"]
