"""What past releases offered, as the JSON files in `pinned/`.

A test describes one public surface as it is today, and `hold` fails if anything pinned is gone or has
changed. New keys pass. To pin them at a release, run `ADD_PINS=1 pytest tests/release`, which only adds.
"""

import json
import os
from pathlib import Path

PINNED = Path(__file__).with_name("pinned")


def hold(surface, today):
    path, today = PINNED / f"{surface}.json", json.loads(json.dumps(today, default=str))
    if os.environ.get("ADD_PINS"):
        pins = extended(json.loads(path.read_text()), today) if path.exists() else today
        path.write_text(json.dumps(pins, indent=1, sort_keys=True) + "\n")
    broken = list(breaches(json.loads(path.read_text()), today, surface))
    assert not broken, "\n".join(broken)


def breaches(released, today, where):
    """A mapping may gain keys. A list keeps its length and order."""
    if isinstance(released, dict) and isinstance(today, dict):
        for key, value in released.items():
            if key in today:
                yield from breaches(value, today[key], f"{where} > {key}")
            else:
                yield f"{where} > {key} is gone"
    elif isinstance(released, list) and isinstance(today, list) and len(released) == len(today):
        for index, pair in enumerate(zip(released, today, strict=True)):
            yield from breaches(*pair, f"{where} > {index}")
    elif released != today:
        yield f"{where} was {released!r}, and is {today!r}"


def extended(released, today):
    if isinstance(released, dict) and isinstance(today, dict):
        return today | {key: extended(value, today.get(key)) for key, value in released.items()}
    return released


def members(names):
    """A set that may grow."""
    return dict.fromkeys(map(str, names), True)


def shape(value):
    """The keys of some JSON, and the types of their values. A list is judged by its first item."""
    if isinstance(value, dict):
        return {key: shape(item) for key, item in value.items()}
    if isinstance(value, list):
        return {"[]": shape(value[0])} if value else {}
    return {str: "string", bool: "boolean", int: "number", float: "number", type(None): "null"}[type(value)]


def fields(schema, definitions):
    """A JSON Schema's keys, types and choices, without its wording or the names of its definitions."""
    if "$ref" in schema:
        return fields(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    types = schema.get("type", [])
    found = {"types": members([types] if isinstance(types, str) else types)}
    for branch in schema.get("anyOf", ()):
        inner = fields(branch, definitions)
        found |= inner | {"types": found["types"] | inner.get("types", {})}
    found["choices"] = found.get("choices", {}) | members(schema.get("enum", ()))
    found |= {f".{key}": fields(inner, definitions) for key, inner in schema.get("properties", {}).items()}
    for part in ("items", "additionalProperties"):
        if isinstance(schema.get(part), dict):
            found[part] = fields(schema[part], definitions)
    return {key: value for key, value in found.items() if value}
