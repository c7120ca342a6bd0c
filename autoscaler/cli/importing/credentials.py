"""Keeping credentials that are written into a manifest out of what is printed."""

import re
from collections.abc import Collection
from typing import Any

from autoscaler.cli.importing.fields import dig, mappings

_WORDS = r"(?:password|passwd|secret|token|(?:api|access|secret|private|account)[-_]?key(?:[-_]?id)?)"
_SECRET_NAME = re.compile(rf"(?:{_WORDS}|[-_](?:pass|pwd)|^authorization)$", re.IGNORECASE)
# The group is the password of a URL, or the value in --password=x, ?token=x or ;AccountKey=x.
_WITHIN = re.compile(
    rf"""(?:://[^\s:/@]{{0,256}}:(?=[^\s/]{{1,512}}@)|{_WORDS}=(?!["']))
    ((?<=:)[^\s/]+(?=@)|(?<==)[^\s&;"']+)""",
    re.IGNORECASE | re.VERBOSE,
)
_REFERENCE = re.compile(r"\$[({A-Za-z_]|(?:true|false)$")
REDACTED = "REDACTED"


def holds_credential(text: str, name: str = "") -> bool:
    return bool(_credentials(text, name))


def _credentials(text: str, name: str) -> list[tuple[int, int]]:
    """Where they lie in the text: known by their form, or by the name that the whole is given."""

    def is_one(value: str, before: str) -> bool:
        is_a_count = value.isdigit() and len(value) < 8 and before.lower().rstrip("=").endswith("token")
        return bool(value) and not is_a_count and not _REFERENCE.match(value)

    if _SECRET_NAME.search(name) and is_one(text, name):
        return [(0, len(text))]
    return [
        each.span(1) for each in _WITHIN.finditer(text) if is_one(each[1], text[each.start() : each.start(1)])
    ]


def without_credentials(url: str) -> str:
    """A password may hold any character unescaped, so all before the last @ goes."""
    scheme, _, rest = url.partition("://") if re.match(r"\w+://", url) else ("", "", url)
    place = re.split("[?#]", rest.rpartition("@")[2])[0]
    return f"{scheme}://{place}" if scheme else place


def move_to_secret(pod: object, secret: str, known: Collection[str]) -> dict[str, str]:
    """Have a pod spec's containers read their credentials from a Secret. `known` names variables that are.

    Returns each key that the Secret needs, with where its value was.
    """
    moved: dict[str, str] = {}
    for container in (*mappings(dig(pod, "initContainers")), *mappings(dig(pod, "containers"))):
        moved |= _move_from(container, secret, known)
    return moved


def _move_from(container: dict[str, Any], secret: str, known: Collection[str]) -> dict[str, str]:
    moved: dict[str, str] = {}
    added: list[dict[str, Any]] = []

    def reference(variable: str, was: str) -> dict[str, Any]:
        key = f"{container.get('name')}.{variable}"
        moved[key] = was
        return {"secretKeyRef": {"name": secret, "key": key}}

    def cut_out(text: str, name: str, where: str) -> str:
        """Kubernetes expands $(NAME) in a command, its arguments and later variables."""
        for start, end in reversed(_credentials(text, name)):
            variable = f"CREDENTIAL_{len(added) + 1}"
            added.append({"name": variable, "valueFrom": reference(variable, f"cut from {where}")})
            text = f"{text[:start]}$({variable}){text[end:]}"
        return text

    variables = mappings(container.get("env"))
    for variable in variables:
        label, value = str(variable.get("name")), variable.get("value")
        if not isinstance(value, str) or not (holds_credential(value, label) or (value and label in known)):
            continue
        if "$(" in value:  # A Secret's value would not be expanded.
            variable["value"] = cut_out(value, label, label)
        else:
            del variable["value"]
            variable["valueFrom"] = reference(label, f"the value of {label}")
    for part in ("command", "args"):
        words = container[part] if isinstance(container.get(part), list) else []
        for at, word in enumerate(words):
            if isinstance(word, str):
                follows_flag = at and str(words[at - 1]).startswith("--") and not word.startswith("-")
                words[at] = cut_out(word, str(words[at - 1]) if follows_flag else "", f"{part}[{at}]")
    if added:
        container["env"] = [*added, *variables]
    return moved


def redact(data: object, path: str) -> list[str]:
    """Blank the credentials that no Secret can stand in for. Returns their paths."""
    found = []
    entries = data.items() if isinstance(data, dict) else enumerate(data) if isinstance(data, list) else ()
    for key, value in entries:
        where = f"{path}[{key}]" if isinstance(key, int) else f"{path}.{key}"
        header = str(dig(data, "name")) if key == "value" and ".httpHeaders[" in path else ""
        if isinstance(value, str) and holds_credential(value, header):
            data[key] = REDACTED  # type: ignore[index]
            found.append(where)
        else:
            found += redact(value, where)
    return found
