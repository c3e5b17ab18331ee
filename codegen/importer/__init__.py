"""From an ONNX model to a spec and its weights. Needs the `onnx` extra.

file -> model (sorted, inlined, folded, rewritten) -> steps (node by node) -> fewer steps -> spec
"""

from .document import Imported, import_model, import_onnx
from .refusals import Refusal

__all__ = ["Imported", "Refusal", "import_model", "import_onnx"]
