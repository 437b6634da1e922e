"""JSON Schema of our config, widened from the settings to the ways a file may write them."""

from typing import Any

from trimtab.config.settings import Settings

Schema = dict[str, Any]

DIALECT = "https://json-schema.org/draft/2020-12/schema"
TEXT = {"type": ["string", "number"]}  # a VMID needs no quotes


def json_schema() -> Schema:
    schema = Settings.model_json_schema()
    schema["$defs"]["ProxmoxSettings"]["required"].remove("user")  # a full token_id holds it
    for section in (schema, *schema["$defs"].values()):
        for key, value in section.get("properties", {}).items():
            options = [each for option in value.get("anyOf", [value]) for each in _written_as(option)]
            if value.get("default") is not None and {"type": "null"} in options:
                options.append({"const": "none"})
            if key not in section.get("required", ()) and {"type": "null"} not in options:
                options.append({"type": "null"})  # a blank is an absent key
            default = {"default": value["default"]} if "default" in value else {}
            section["properties"][key] = {"anyOf": options, **default}
    return {"$schema": DIALECT, **schema, "title": "trimtab config"}


def _written_as(option: Schema) -> list[Schema]:
    option = {key: value for key, value in option.items() if key not in ("default", "title", "le", "format")}
    if option.get("type") == "string" and not option.keys() & {"enum", "const"}:
        return [option | TEXT]
    if option.get("items", {}).get("type") == "string":
        return [option | {"items": TEXT}, TEXT]
    return [option]
