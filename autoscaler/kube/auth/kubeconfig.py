"""Merges kubeconfig files by kubectl's rules, which differ from kubernetes-asyncio's."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from autoscaler.kube.errors import CredentialsError

Section = dict[str, Any]

_FILE_KEYS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


@dataclass(frozen=True)
class Context:
    """A kubeconfig's chosen context. Its file paths are absolute."""

    name: str
    cluster: Section = field(repr=False)
    user: Section = field(repr=False)
    namespace: str


def read_context(paths: Sequence[Path], name: str | None) -> Context:
    """The first file to set the current context, or to define a name, wins."""
    entries: dict[str, dict[str, Section]] = {"cluster": {}, "user": {}, "context": {}}
    for path in paths:
        document = _read(path)
        name = name or document.get("current-context")
        for kind, known in entries.items():
            try:
                for entry in document.get(f"{kind}s") or ():
                    known.setdefault(str(entry["name"]), _anchored(entry.get(kind) or {}, path))
            except (AttributeError, KeyError, TypeError):
                raise CredentialsError(f"kubeconfig {path}: `{kind}s` is malformed") from None

    source = "kubeconfig " + ", ".join(map(str, paths))
    if not name:
        raise CredentialsError(f"{source} sets no current-context: pass --context")

    def find(kind: str, wanted: object) -> Section:
        if str(wanted) not in entries[kind]:
            known = ", ".join(sorted(entries[kind])) or "none"
            raise CredentialsError(f"{source} has no {kind} {wanted!r} (it has: {known})")
        return entries[kind][str(wanted)]

    context = find("context", name)
    cluster = find("cluster", context.get("cluster"))
    if not isinstance(cluster.get("server"), str):
        raise CredentialsError(f"{source}: cluster {context['cluster']!r} has no server")
    user = find("user", context["user"]) if "user" in context else {}
    return Context(str(name), cluster, user, str(context.get("namespace", "default")))


def _read(path: Path) -> Section:
    try:
        document = yaml.safe_load(path.read_bytes()) or {}
    except OSError as error:
        raise CredentialsError(f"cannot read kubeconfig {path}: {error.strerror}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        # The parser's own message quotes the line, which may hold a token.
        mark = getattr(error, "problem_mark", None)
        where = f" (line {mark.line + 1})" if mark else ""
        raise CredentialsError(f"kubeconfig {path} is not valid YAML{where}") from None
    if not isinstance(document, dict):
        raise CredentialsError(f"{path} is not a kubeconfig")
    return document


def _anchored(section: Section, source: Path) -> Section:
    """Drop empty values, and resolve paths against the file that names them."""
    folder = source.absolute().parent
    section = {key: value for key, value in section.items() if value not in (None, "")}
    for key in _FILE_KEYS:
        if key in section:
            section[key] = str(folder / section[key])
    plugin = section.get("exec", {})
    if "/" in plugin.get("command", ""):
        section["exec"] = {**plugin, "command": str(folder / plugin["command"])}
    return section
