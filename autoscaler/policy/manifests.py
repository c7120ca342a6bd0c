"""The policies in a file: bare ones, and those in ConfigMaps among any other Kubernetes objects."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePath

from autoscaler.policy.annotations import POLICY_LABEL
from autoscaler.policy.document.loader import MANIFEST_LIMITS, POLICY_LIMITS, Document, Map, Origin, Seq, load
from autoscaler.policy.document.text import read_file
from autoscaler.policy.parser import Parsed, parse_document, parse_keys
from autoscaler.policy.problems import PolicyError, Problem
from autoscaler.policy.quota import POLICY_ENDINGS
from autoscaler.policy.spec.policy import Policy

_TELLING_KEYS = {"target", "goal", "queue", "queues"}
IMPORTED_KINDS = ("ScaledJob", "ScaledObject", "HorizontalPodAutoscaler")


@dataclass(slots=True)
class ParsedFile:
    """The policies found in one file."""

    policies: list[Parsed] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)  # Those of no single policy.
    importable: set[str] = field(default_factory=set)  # The kinds of other autoscalers' objects in it.


def parse_file(content: str | bytes, file: str) -> ParsedFile:
    """Never raises. A bare policy is named after its file."""
    found = ParsedFile()
    try:
        documents = load(content, Origin(file), MANIFEST_LIMITS)
        bare = [document for document in documents if not _is_manifest(document.data)]
        if len(bare) == len(documents) == 1:
            load(content, Origin(file), POLICY_LIMITS)
    except PolicyError as error:
        return ParsedFile(problems=list(error.problems))
    for document in documents:
        if _is_manifest(document.data):
            before = len(found.policies)
            for kind, manifest in _objects(document.data):
                if _may_hold_policies(kind, manifest):
                    _read_config_map(manifest, document.line, file, found)
                elif kind in IMPORTED_KINDS:
                    found.importable.add(kind)
            if len(found.policies) > before:
                found.problems += document.repeats
        else:
            name = PurePath(file).stem + (f":{document.line}" if len(bare) > 1 else "")
            found.policies.append(parse_document(name, document, file))
    return found


def load_policies(path: Path) -> dict[str, Policy]:
    """The policies in a file, by name. Raises PolicyError if one is invalid or there is none."""
    found = parse_file(read_file(path), str(path))
    errors = [problem for problem in found.problems if problem.severity == "error"]
    errors += (error for parsed in found.policies for error in parsed.errors)
    if errors or not found.policies:
        raise PolicyError(errors or [Problem("holds no policy", str(path))])
    return {parsed.name: parsed.policy for parsed in found.policies if parsed.policy}


def _is_manifest(data: object) -> bool:
    if isinstance(data, Seq):
        return bool(data) and all(map(_is_manifest, data))
    return (
        isinstance(data, Map) and not _TELLING_KEYS & data.keys() and ("kind" in data or "apiVersion" in data)
    )


def _objects(data: object, implied_kind: str = "") -> Iterator[tuple[str, Map]]:
    if isinstance(data, Seq):
        for item in data:
            yield from _objects(item, implied_kind)
    elif isinstance(data, Map):
        kind = str(data.get("kind") or implied_kind)
        yield kind, data
        if kind.endswith("List"):
            yield from _objects(data.get("items"), kind.removesuffix("List"))


def _may_hold_policies(kind: str, manifest: Map) -> bool:
    labels = _child(_child(manifest, "metadata"), "labels")
    return kind == "ConfigMap" or ("data" in manifest and POLICY_LABEL in labels)


def _child(mapping: Map, key: str) -> Map:
    child = mapping.get(key)
    return child if isinstance(child, Map) else Map()


def _read_config_map(config_map: Map, line: int, file: str, found: ParsedFile) -> None:
    metadata, data = _child(config_map, "metadata"), _child(config_map, "data")
    labels, name = _child(metadata, "labels"), str(metadata.get("name") or "configmap")
    label_line = labels.lines.get(POLICY_LABEL) or config_map.lines.get("metadata", line)
    labelled = labels.get(POLICY_LABEL) == "true"

    def refuse(line: int, field: str, message: str, suggestion: str) -> None:
        found.problems.append(Problem(message, file, line, field, suggestion))

    def warn(line: int, field: str, message: str, suggestion: str) -> None:
        found.problems.append(Problem(message, file, line, field, suggestion, "warning"))

    if config_map.get("kind", "ConfigMap") != "ConfigMap":
        refuse(config_map.lines["kind"], "kind", "only a ConfigMap can hold policies", "write ConfigMap")
    texts = {}
    for key, value in data.items():
        is_policy = key.endswith(POLICY_ENDINGS)
        if is_policy and (labelled or _looks_like_policy(value)):
            if isinstance(value, str | None):
                start = data.blocks.get(key)
                texts[key] = value or "", Origin(file, start or data.lines[key], start is not None)
            else:
                refuse(data.lines[key], f"data.{key}", "is not text", "put | after the colon")
        elif labelled and _looks_like_policy(value):
            warn(data.lines[key], f"data.{key}", "is ignored", "end the key in .yaml or .yml")
    if labelled and not texts:
        warn(label_line, "data", f"ConfigMap {name} holds no policy", "add a key that ends in .yaml")
    if texts and not labelled:
        warn(
            label_line,
            "metadata.labels",
            f"the controller will not see ConfigMap {name}",
            f'add {POLICY_LABEL}: "true"',
        )
    if labelled and POLICY_LABEL in labels.unquoted_true:
        hint = 'write "true" in quotes'
        refuse(label_line, "metadata.labels", "Kubernetes refuses a label that is not text", hint)
    namespace = metadata.get("namespace")
    for parsed in parse_keys(name, texts):
        found.policies.append(replace(parsed, namespace=namespace if isinstance(namespace, str) else None))


def _looks_like_policy(value: object) -> bool:
    try:
        documents = load(value, Origin(), POLICY_LIMITS) if isinstance(value, str) else [Document(value, 0)]
    except PolicyError:
        return all(f"{key}:" in str(value) for key in ("target", "goal"))
    return any(isinstance(d.data, Map) and len(_TELLING_KEYS & d.data.keys()) >= 2 for d in documents)
