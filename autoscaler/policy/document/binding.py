"""From a loaded document to a model, with pydantic's errors reworded and given their lines."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, TypeVar, get_args, get_origin

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from autoscaler.policy.document.loader import Document, Map, Seq
from autoscaler.policy.document.shorthand import line_to_write
from autoscaler.policy.fields.common import Section
from autoscaler.policy.problems import FieldError, PolicyError, Problem, closest

MAX_PROBLEMS = 20

_Model = TypeVar("_Model", bound=Section)
_WORD = re.compile(r"[A-Za-z][-A-Za-z0-9_.]{0,62}")
# What other autoscalers and tools call our fields.
_SYNONYMS = {
    "minreplicas": "min",
    "minreplicacount": "min",
    "minworkers": "min",
    "maxreplicas": "max",
    "maxreplicacount": "max",
    "maxworkers": "max",
    "pollinginterval": "interval",
    "stabilizationwindowseconds": "stabilize",
    "scaletargetref": "target",
    "query": "depth",
    "deadline": "finishBy",
    "tz": "timezone",
    "token": "bearerTokenFile",
    "address": "url",
    "serveraddress": "url",
    "allowednamespaces": "namespaces",
}


def bind(
    model: type[_Model], document: Document, file: str, context: Mapping[str, object] | None = None
) -> _Model:
    """Raises PolicyError with everything that is wrong, in the file's order."""
    data = document.data
    if isinstance(data, dict):
        # Keys that start with x- hold anchors; $schema is for editors.
        data = {key: value for key, value in data.items() if not key.startswith(("x-", "$schema"))}
    problems = list(document.repeats)
    try:
        value = model.model_validate(data, by_name=False, context=context)
        if not problems:
            return value
    except ValidationError as error:
        problems += (place(problem, document, file) for problem in _reword_all(model, error.errors()))
    raise PolicyError(sorted(problems, key=lambda problem: problem.line or 0)[:MAX_PROBLEMS])


def place(problem: Problem, document: Document, file: str) -> Problem:
    """Give a problem the line of its field or, if that is absent, of the nearest field around it."""
    node, line, rest = document.data, document.line, f"{problem.field}."
    while isinstance(node, Map | Seq):
        keys = node if isinstance(node, Map) else map(str, range(len(node)))
        key = max((key for key in keys if rest.startswith(f"{key}.")), key=len, default=None)
        if key is None:
            break
        rest = rest[len(key) + 1 :]
        node, line = (
            (node[key], node.lines[key]) if isinstance(node, Map) else (node[int(key)], node.lines[int(key)])
        )
    return replace(problem, file=file, line=line)


def _reword_all(model: type[Section], errors: list[ErrorDetails]) -> list[Problem]:
    errors = sorted(errors, key=lambda error: error["type"] == "missing")[:MAX_PROBLEMS]
    problems = [_reword(model, error) for error in errors]
    # A misspelt key is one mistake, though it also leaves the right key missing.
    meant = {
        f"{problem.field.rpartition('.')[0]}.{problem.suggestion[len('did you mean ') : -1]}".lstrip(".")
        for problem in problems
        if problem.suggestion.startswith("did you mean ")
    }
    return [
        p
        for p, error in zip(problems, errors, strict=True)
        if error["type"] != "missing" or p.field not in meant
    ]


def _reword(model: type[Section], error: ErrorDetails) -> Problem:
    path = [str(part) for part in error["loc"] if part != "[key]"]
    field, context = ".".join(path), error.get("ctx", {})
    if isinstance(cause := context.get("error"), FieldError):
        return Problem(cause.message, field=f"{field}.{cause.field}".strip("."), suggestion=cause.suggestion)
    match error["type"]:
        case "extra_forbidden":
            return _unknown_key(model, path, error["input"])
        case "missing":
            inner = _keys_at(model, path)
            return Problem("is required", field=field, suggestion=f"add it{_listed(', with', inner)}")
        case "model_type" | "dict_type":
            hint = _spelt_out(model, path, error["input"]) or _listed("its fields are", _keys_at(model, path))
            return Problem("expected a mapping of keys to values", field=field, suggestion=hint)
        case "tuple_type":
            hint = _spelt_out(model, path, error["input"]) or "start each entry with '- '"
            return Problem("expected a list", field=field, suggestion=hint)
        case "too_long":
            return Problem(f"has more than the limit of {context['max_length']} entries", field=field)
    return Problem(error["msg"], field=field)


def _spelt_out(model: type[Section], path: list[str], value: object) -> str | None:
    section = _type_at(model, path)
    if _is_collection(section):
        section = _type_at(model, [*path, "0"])
    line = line_to_write(section, path, value) if _fields_of(section) else None
    return line and f"write {line}"


def _unknown_key(model: type[Section], path: list[str], value: object) -> Problem:
    *parents, key = path
    siblings = _keys_at(model, parents)
    synonym = _SYNONYMS.get(key.lower(), key)
    match = closest(synonym, siblings)
    if not _WORD.fullmatch(key) or (value is None and match is None and parents):
        # Most likely the tail of a value, which may be a secret, cut off at a comma: do not repeat it.
        hint = "put a space after each colon, and inside { } quote a value that holds a comma"
        return Problem(
            "holds something that is not one of its fields", field=".".join(parents), suggestion=hint
        )
    elsewhere = [other for other in _all_paths(model) if other.rpartition(".")[2].lower() == synonym.lower()]
    if "." in key and key in _all_paths(model):
        hint = "write it nested, as " + key.replace(".", ": {") + ": ..." + "}" * key.count(".")
    elif elsewhere and (match or "").lower() != synonym.lower():
        hint = f"it belongs at {' or '.join(elsewhere)}"
    else:
        hint = f"did you mean {match}?" if match else _listed("the fields here are", siblings)
    return Problem("unknown field", field=".".join(path), suggestion=hint)


def _listed(lead: str, keys: Sequence[str]) -> str:
    return f"{lead} {', '.join(keys)}" if keys else ""


@cache
def _all_paths(model: type[Section], path: tuple[str, ...] = ()) -> tuple[str, ...]:
    return tuple(
        found
        for key in _keys_at(model, path)
        for found in (".".join((*path, key)), *_all_paths(model, (*path, key)))
    )


def _keys_at(model: type[Section], path: Sequence[str]) -> list[str]:
    return list(_fields_of(_type_at(model, path)))


def _type_at(model: type[Section], path: Sequence[str]) -> Any:
    fields = _fields_of(model)
    current: Any = model
    for key in path:
        current = _unwrap(
            get_args(current)[get_origin(current) is dict] if _is_collection(current) else fields.get(key)
        )
        fields = _fields_of(current)
    return current


def _fields_of(annotation: Any) -> dict[str, Any]:
    if isinstance(annotation, type) and issubclass(annotation, Section):
        return {field.alias or name: field.annotation for name, field in annotation.model_fields.items()}
    return {}


def _is_collection(annotation: Any) -> bool:
    return get_origin(annotation) in (dict, tuple)


def _unwrap(annotation: Any) -> Any:
    """Strip `| None` and Annotated."""
    while get_args(annotation) and not _is_collection(annotation):
        annotation = get_args(annotation)[0]
    return annotation
