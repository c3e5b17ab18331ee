"""convgen schema."""

import json

from ..ops import OPS
from ..spec import json_schema
from .console import report


def schema() -> None:
    """Print the JSON Schema of a spec, for editors."""
    report(json.dumps(json_schema(OPS), indent=2))
