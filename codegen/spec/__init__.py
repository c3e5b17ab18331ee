"""The first stage: what the user wrote, read and checked field by field."""

from .loading import Source, Spec, read_spec
from .schema import json_schema

__all__ = ["Source", "Spec", "json_schema", "read_spec"]
