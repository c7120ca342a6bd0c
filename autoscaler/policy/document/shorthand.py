"""The line to write, for a single value where a section is due, as in `goal: 5`."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic import ValidationError

from autoscaler.policy.fields.common import Section

_LONGEST = 200
_PLAIN = re.compile(r"\w[-\w./%]*")
_VALUE = "..."
_Fields = dict[str, Any]

# What the value may stand for, by the section's key, the likeliest first. `*` is any entry of a collection.
# A value that may be a secret is never repeated, so its section has no _VALUE.
_MEANINGS: dict[str, list[_Fields]] = {
    "target": [{"kind": "Job", "name": _VALUE}, {"kind": "Job", "selector": _VALUE}],
    "queue": [{"depth": _VALUE}],
    "queues.*": [{"name": "NAME", "depth": _VALUE, "goal": {"itemsPerWorker": "1"}}],
    "goal": [{"itemsPerWorker": _VALUE}, {"maxWait": _VALUE}, {"finishBy": {"time": _VALUE}}],
    "finishBy": [{"time": _VALUE}],
    "worker": [{"lifetime": _VALUE}, {"concurrency": _VALUE}, {"itemDuration": _VALUE}],
    "scaleUp": [{"maxPerMinute": _VALUE}, {"stabilize": _VALUE}],
    "scaleDown": [{"mode": _VALUE}, {"maxPerMinute": _VALUE}, {"stabilize": _VALUE}],
    "fallback": [{"after": "5m", "workers": _VALUE}, {"after": _VALUE, "workers": "1"}],
    "schedule.*": [{"cron": _VALUE, "duration": "1h", "min": "1"}],
    "budget": [{"name": _VALUE}],
    "sources.*": [{"url": "URL"}],
    "basicAuth": [{"username": "USER", "passwordFile": "FILE"}],
    "oauth2": [{"tokenUrl": "URL", "clientId": "ID", "clientSecretFile": "FILE"}],
    "google": [{}],
    "azure": [{}],
    "sigv4": [{"region": _VALUE}],
    "tls": [{"caFile": "FILE"}],
    "budgets.*": [{"limit": _VALUE, "namespaces": ["default"]}],
}


def line_to_write(section: type[Section], path: Sequence[str], value: object) -> str | None:
    """`path` leads to a section, or to a collection of them. None if the value suggests nothing."""
    if not path or not isinstance(value, str):
        return None
    key, entry_of = path[-1], f"{path[-2]}.*" if len(path) > 1 else ""
    meanings = _MEANINGS.get(entry_of) or _MEANINGS.get(key) or _MEANINGS.get(f"{key}.*", [])
    fields = _likeliest(section, meanings, value.strip())
    if fields is None:
        return None
    if entry_of in _MEANINGS:
        return f"- {_flow(fields)}" if key.isdecimal() else f"{key}: {_flow(fields)}"
    if key in _MEANINGS:
        return f"{key}: {_flow(fields)}"
    return f"{key}: {_flow([fields] if key in ('queues', 'schedule') else {'default': fields})}"


def _likeliest(section: type[Section], meanings: list[_Fields], text: str) -> _Fields | None:
    if meanings and _VALUE not in str(meanings):
        return meanings[0]
    if not meanings or not text.isprintable() or len(text) > _LONGEST:
        return None
    for fields in (*_in_parts(text), *(_filled(meaning, text) for meaning in meanings)):
        try:
            valid = section.model_validate(fields, by_name=False)
        except ValidationError:
            continue
        return fields | {"kind": getattr(valid, "kind", "")} if "kind" in fields else fields
    return None


def _in_parts(text: str) -> Iterator[_Fields]:
    """Two things in one value: `maxWait=5m`, `job/render`, `06:00 Europe/Berlin`."""
    if parts := re.fullmatch(r"(\w+) ?[=: ] ?(.+)", text):
        yield {parts[1]: parts[2]}
    if parts := re.fullmatch(r"([\w.]+)[/ ]([^/ =]+)", text):
        yield {"kind": parts[1], "name": parts[2]}
    if re.fullmatch(r"[A-Z][a-z]\w+", text):
        yield {"kind": text, "name": "my-workers"}
    time, _, zone = text.rpartition(" ")
    yield {"time": time, "timezone": zone}
    yield {"finishBy": {"time": time, "timezone": zone}}


def _filled(meaning: Any, text: str) -> Any:
    if isinstance(meaning, dict):
        return {key: _filled(inner, text) for key, inner in meaning.items()}
    return text if meaning == _VALUE else meaning


def _flow(node: object) -> str:
    if isinstance(node, dict):
        return "{" + ", ".join(f"{key}: {_flow(inner)}" for key, inner in node.items()) + "}"
    if isinstance(node, list):
        return f"[{', '.join(map(_flow, node))}]"
    text = str(node)
    return text if _PLAIN.fullmatch(text) else "'" + text.replace("'", "''") + "'"
