"""From an ONNX model to a spec and its weights. Needs the `onnx` extra.

model -> facts (shapes and constants) -> steps (one for each node) -> fewer steps -> spec
"""

from .document import Imported, import_onnx

__all__ = ["Imported", "import_onnx"]
