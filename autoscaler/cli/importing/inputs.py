"""The Kubernetes objects in files, folders and Lists."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml

from autoscaler.cli.importing.fields import dig
from autoscaler.cli.importing.yaml_text import parse, repeats_agree
from autoscaler.policy import PolicyError, Problem, read_file, read_stream
from autoscaler.policy.document.loader import MANIFEST_LIMITS, Origin, load
from autoscaler.policy.document.repair import repaired
from autoscaler.policy.document.text import to_text
from autoscaler.policy.manifests import IMPORTED_KINDS
from autoscaler.policy.problems import did_you_mean


@dataclass(frozen=True, slots=True)
class InputObject:
    """One Kubernetes object, and the file that it came from."""

    file: str
    kind: str
    data: dict[str, Any]

    @property
    def name(self) -> str:
        return name if isinstance(name := dig(self.data, "metadata", "name"), str) else ""

    @property
    def namespace(self) -> str:
        return name if isinstance(name := dig(self.data, "metadata", "namespace"), str) else ""

    def metadata_for(self, name: str) -> dict[str, Any]:
        """That of a new object in the same namespace."""
        return {"name": name, "namespace": self.namespace} if self.namespace else {"name": name}

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}{'/' if self.namespace else ''}{self.name}"


@dataclass(slots=True)
class Inputs:
    """Everything that was read, and why the rest was not."""

    objects: list[InputObject] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    _by_name: dict[tuple[str, str], list[InputObject]] = field(default_factory=dict)

    def add(self, found: InputObject) -> None:
        self.objects.append(found)
        self._by_name.setdefault((found.kind, found.name), []).append(found)

    def find(self, kind: str, namespace: str, name: object) -> InputObject | None:
        """A manifest in Git often leaves its namespace to whoever applies it."""
        named = self._by_name.get((kind, str(name)), [])
        exact = [each for each in named if each.namespace == namespace]
        return next(iter(exact or [each for each in named if not each.namespace]), None)


def read_inputs(paths: list[Path]) -> Inputs:
    inputs = Inputs()
    for path, is_named in _files(paths):
        file, content = "<stdin>" if str(path) == "-" else str(path), None
        try:
            content = read_stream(sys.stdin.buffer) if str(path) == "-" else read_file(path)
            for document in _documents(content, file):
                for found in _objects(document, file):
                    inputs.add(found)
                    if _is_misspelt(found):
                        hint = did_you_mean(found.kind, IMPORTED_KINDS, "correct it")
                        inputs.problems.append(Problem(f"KEDA has no {found}", file, suggestion=hint))
        except PolicyError as error:
            # A repository also holds files that are no manifests.
            if is_named or content is None or _names_a_kind(content):
                inputs.problems += (_with_advice(problem, content or b"") for problem in error.problems)
    return inputs


def _is_misspelt(found: InputObject) -> bool:
    known = (*IMPORTED_KINDS, "TriggerAuthentication", "ClusterTriggerAuthentication")
    return str(found.data.get("apiVersion")).startswith("keda.sh/") and found.kind not in known


def _files(paths: list[Path]) -> Iterator[tuple[Path, bool]]:
    for path in paths:
        if str(path) == "-" or not path.is_dir():
            yield path, True
            continue
        for found in sorted(path.rglob("*")):
            hidden = any(part.startswith(".") for part in found.relative_to(path).parts)
            if found.suffix.lower() in (".yaml", ".yml", ".json") and not hidden and found.is_file():
                yield found, False


def _names_a_kind(content: bytes) -> bool:
    narrow = content.replace(b"\0", b"")  # It may be UTF-16.
    return any(kind.encode() in narrow for kind in IMPORTED_KINDS)


def _with_advice(problem: Problem, content: bytes) -> Problem:
    if b"{{" in content:
        return replace(problem, suggestion="if this is a Helm template, pipe in what `helm template` prints")
    return problem


def _documents(content: bytes, file: str) -> list[Any]:
    text = to_text(content, file, MANIFEST_LIMITS.size)
    checked = load(text, Origin(file), MANIFEST_LIMITS)
    # Helm charts often repeat a label, and kubectl takes the last. In a spec, two values are a slip.
    repeats = [
        each
        for document in checked
        if any(found.kind in IMPORTED_KINDS for found in _objects(document.data, file))
        for each in document.repeats
        if "metadata.labels" not in each.field
    ]
    try:
        text = repaired(text, yaml.BaseLoader, MANIFEST_LIMITS.values)
        if repeats and not repeats_agree(text):
            raise PolicyError(repeats[:1])
        return parse(text)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        raise PolicyError([Problem("is not valid YAML", file, line, "", "check for tabs and tags")]) from None


def _objects(data: object, file: str, implied_kind: str = "") -> Iterator[InputObject]:
    if isinstance(data, list):
        for item in data:
            yield from _objects(item, file, implied_kind)
    elif isinstance(data, dict):
        kind = data.get("kind") or implied_kind
        kind = kind if isinstance(kind, str) else ""
        if kind.endswith("List") and "items" in data:
            yield from _objects(data["items"], file, kind.removesuffix("List"))
        else:
            spelt = next((known for known in IMPORTED_KINDS if known.lower() == kind.strip().lower()), kind)
            yield InputObject(file, spelt or "without a kind", data)
