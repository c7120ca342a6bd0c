"""From text to one policy, the policies in a ConfigMap, or the operator's config."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from autoscaler.policy.document.binding import bind, place
from autoscaler.policy.document.loader import CONFIG_LIMITS, POLICY_LIMITS, Document, Origin, load
from autoscaler.policy.document.text import read_file
from autoscaler.policy.problems import PolicyError, Problem
from autoscaler.policy.quota import POLICY_ENDINGS, config_map_excess
from autoscaler.policy.readable_parts import NOTHING_READABLE, ReadableParts, readable_parts
from autoscaler.policy.spec.advice import advise
from autoscaler.policy.spec.config import OperatorConfig
from autoscaler.policy.spec.policy import Policy


@dataclass(frozen=True, slots=True)
class Parsed:
    """One policy, or why it cannot be used."""

    name: str
    policy: Policy | None
    errors: tuple[Problem, ...] = ()
    warnings: tuple[Problem, ...] = ()
    namespace: str | None = None
    file: str = ""
    readable: ReadableParts = NOTHING_READABLE  # Of an invalid policy in a ConfigMap.
    # Kept for files only: the controller holds thousands of these.
    document: Document | None = field(default=None, repr=False, compare=False)

    @property
    def error(self) -> str:
        """The errors as one line; empty for a valid policy."""
        return str(PolicyError(self.errors))

    def with_problems(self, problems: Iterable[Problem]) -> "Parsed":
        """Add problems found later, giving each the line of its field."""
        placed = [
            place(problem, self.document, self.file) if self.document and problem.line is None else problem
            for problem in problems
        ]
        errors = self.errors + tuple(problem for problem in placed if problem.severity == "error")
        warnings = self.warnings + tuple(problem for problem in placed if problem.severity == "warning")
        return replace(self, policy=None if errors else self.policy, errors=errors, warnings=warnings)


def parse_policy(text: str | bytes, file: str = "") -> Policy:
    """Raises PolicyError, a ValueError."""
    return bind(Policy, _only_document(load(text, Origin(file), POLICY_LIMITS), Origin(file)), file)


def parse_config_map(name: str, data: Mapping[str, str] | None) -> dict[str, Parsed]:
    """The policies in a ConfigMap's data, by their names (`configmap/key`), in order. Never raises."""
    return {parsed.name: parsed for parsed in parse_one_by_one(name, data or {})}


def parse_one_by_one(name: str, data: Mapping[str, str]) -> Iterator[Parsed]:
    """As `parse_config_map`, for a caller that has other work to do in between."""
    texts = {key: (text, Origin(key)) for key, text in data.items() if key.endswith(POLICY_ENDINGS)}
    return (replace(parsed, document=None) for parsed in parse_keys(name, texts))


def parse_keys(config_map: str, texts: Mapping[str, tuple[str, Origin]]) -> Iterator[Parsed]:
    keys = sorted(key for key in texts if key.endswith(POLICY_ENDINGS))
    if excess := config_map_excess(len(keys)):
        origin = texts[keys[0]][1]
        yield Parsed(f"{config_map}/", None, (replace(excess, file=origin.file),), file=origin.file)
        return
    for stem, key in sorted({key.rpartition(".")[0]: key for key in keys}.items()):
        name, (text, origin) = f"{config_map}/{stem}", texts[key]
        try:
            if key.endswith(".yml") and f"{stem}.yaml" in texts:
                text += "\n" + texts[f"{stem}.yaml"][0]  # What both state is then unreadable.
                message = f"{key} and its .yaml twin are both the policy {name}"
                raise PolicyError([Problem(message, origin.file, origin.first_line, "", "rename one")])
            document = _only_document(load(text, origin, POLICY_LIMITS), origin)
        except PolicyError as error:
            parsed = Parsed(name, None, error.problems, file=origin.file)
        else:
            parsed = parse_document(name, document, origin.file)
        yield parsed if parsed.policy is not None else replace(parsed, readable=readable_parts(text))


def parse_document(name: str, document: Document, file: str) -> Parsed:
    try:
        policy = bind(Policy, document, file)
    except PolicyError as error:
        return Parsed(name, None, error.problems, file=file)
    return Parsed(name, policy, file=file, document=document).with_problems(advise(policy))


def parse_config(content: str | bytes, file: str = "") -> OperatorConfig:
    """Raises PolicyError. Relative paths start from the folder of `file`."""
    documents = load(content, Origin(file), CONFIG_LIMITS)
    return bind(OperatorConfig, _only_document(documents, Origin(file)), file, {"folder": Path(file).parent})


def load_config(path: Path) -> OperatorConfig:
    return parse_config(read_file(path), str(path))


def _only_document(documents: list[Document], origin: Origin) -> Document:
    if not documents:
        raise PolicyError([Problem("is empty", origin.file, origin.first_line)])
    if len(documents) > 1:
        hint = "remove the ---, or move what follows it to a key or file of its own"
        raise PolicyError([Problem("holds a second YAML document", origin.file, documents[1].line, "", hint)])
    return documents[0]
