"""The JSON Schema of rowcall.yml, which gives editors completion."""

import json
from typing import Any

from rowcall.config.project import ProjectFile
from rowcall.core.column_types import DECLARABLE

FILE_NAME = "rowcall.schema.json"
_VARIABLE = {"type": "string", "pattern": r"\$\{"}


def schema_text() -> str:
    schema = ProjectFile.model_json_schema()
    definitions = schema["$defs"]
    plain_types = [name for name in DECLARABLE if "(" not in name]
    decimal = {"type": "string", "pattern": r"^decimal\(\d+, ?\d+\)$", "examples": ["decimal(10,2)"]}
    for table in (definitions[name]["properties"] for name in ("FileTable", "PythonTable")):
        table["columns"]["additionalProperties"] = {"anyOf": [{"enum": plain_types}, decimal]}
        table["key"]["type"] = ["array", "string"]
    for section in ("pipelines", "sources", "enrichments"):
        schema["properties"][section]["type"] = ["object", "null"]
    for definition in definitions.values():
        for name, setting in definition.get("properties", {}).items():
            if name != "type":
                definition["properties"][name] = _or_variable(setting)
    # Which kind a source is depends on its url, which may be a variable: more than one kind can fit.
    return json.dumps(schema, indent=2, ensure_ascii=False).replace('"oneOf"', '"anyOf"') + "\n"


def _or_variable(setting: dict[str, Any]) -> dict[str, Any]:
    """Any plain value may be written as `${VAR}`."""
    setting.pop("title", None)
    options = setting.get("anyOf", [setting])
    if not any("enum" in option or option.get("type") in ("integer", "number", "boolean") for option in options):
        return setting
    about = {key: setting.pop(key) for key in ("description", "default") if key in setting}
    return about | {"anyOf": [setting, _VARIABLE]}
