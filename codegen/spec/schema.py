"""The JSON Schema of a spec, for editors."""

from typing import Any

from pydantic.json_schema import models_json_schema

from . import fields, limits
from .loading import OpTable
from .models import Document, Part


def json_schema(table: OpTable) -> dict[str, Any]:
    """Takes what `read_spec` takes. Rules that need shapes are beyond it."""
    models: list[type[Part]] = [Document, *dict.fromkeys(table.values())]
    references, schema = models_json_schema([(model, "validation") for model in models])
    for definition in schema["$defs"].values():
        for name, field in definition["properties"].items():
            field.pop("title", None)
            if field.get("default") in ("", []):
                del field["default"]
            if name not in definition.get("required", ()):
                definition["properties"][name] = _or_blank(field)
    document = schema["$defs"].pop(Document.__name__)
    # `if` rather than `oneOf`, so that an editor shows the mistakes of the op that was meant.
    cases = [
        {
            "if": {"properties": {"op": fields.choice(kind).schema}, "required": ["op"]},
            "then": references[model, "validation"],
        }
        for kind, model in table.items()
    ]
    op = {"type": "object", "properties": {"op": fields.choice(*table).schema}, "required": ["op"]}
    document["properties"]["ops"] |= {"items": op | {"allOf": cases}, "maxItems": limits.OPS}
    document["properties"]["name"]["anyOf"].append({"type": "number"})
    document["oneOf"] = [
        {"required": [field], "properties": {field: {"type": "object"}}}
        for field in ("input", "inputs")
    ]
    # Unknown fields may hold anchors, which a schema can't see. Unknown text is surely a mistake.
    document["additionalProperties"] = {"type": ["object", "array", "number"]}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **document,
        "title": "convgen spec",
        **schema,
    }


def _or_blank(field: dict[str, Any]) -> dict[str, Any]:
    default = {"default": field.pop("default")} if "default" in field else {}
    forms = field.get("anyOf", [field])
    blank = {"type": ["null", "string"], "pattern": "^[Nn]one$"}
    return {"anyOf": [*forms, blank], **default}
