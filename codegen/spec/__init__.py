"""The first stage: what the user wrote, read and checked field by field."""

from .loading import Source, Spec, load
from .schema import json_schema

__all__ = ["Source", "Spec", "json_schema", "load"]
