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
    """By its form, or by the name that it is given."""
    if _SECRET_NAME.search(name) and text and not _REFERENCE.match(text):
        return True
    return any(not _REFERENCE.match(found[1]) for found in _WITHIN.finditer(text))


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

    def reference(container: str, variable: str, was: str) -> dict[str, Any]:
        key = f"{container}.{variable}"
        moved[key] = was
        return {"secretKeyRef": {"name": secret, "key": key}}

    for container in (*mappings(dig(pod, "initContainers")), *mappings(dig(pod, "containers"))):
        name, variables = str(container.get("name")), mappings(container.get("env"))
        for variable in variables:
            label, value = str(variable.get("name")), variable.get("value")
            if isinstance(value, str) and value and (label in known or holds_credential(value, label)):
                del variable["value"]
                variable["valueFrom"] = reference(name, label, f"the value of {label}")
        for part in ("command", "args"):
            words = container[part] if isinstance(container.get(part), list) else []
            for at, word in enumerate(words):
                flag = str(words[at - 1]) if at and str(words[at - 1]).startswith("--") else ""
                if isinstance(word, str) and holds_credential(word, "" if word.startswith("-") else flag):
                    # Kubernetes expands $(NAME) in these.
                    label = f"{part.upper()}_{at}"
                    variables.append({"name": label, "valueFrom": reference(name, label, f"{part}[{at}]")})
                    words[at], container["env"] = f"$({label})", variables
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
