"""What an invalid policy still says exactly. Nothing is guessed: a section is valid, or it is unreadable."""

import math
import re
from typing import NamedTuple, TypeVar

from autoscaler.policy.document.loader import POLICY_LIMITS, Document, Origin, load
from autoscaler.policy.fields.common import Section
from autoscaler.policy.fields.values import read_flag
from autoscaler.policy.problems import PolicyError
from autoscaler.policy.spec.sections import BudgetClaim
from autoscaler.policy.spec.target import TargetSpec

_Section = TypeVar("_Section", bound=Section)

# No budget can have this name.
UNREADABLE_CLAIM = BudgetClaim.model_construct(name="(unreadable)", cost=math.inf)
_BEFORE_A_TOP_KEY = re.compile(r"[\r\n](?=\w+:)")


class ReadableParts(NamedTuple):
    """The parts of an invalid policy that say what its workers hold."""

    target: TargetSpec | None = None
    claim: BudgetClaim | None = None  # None only if it has no `budget`.
    dry_run: bool = False


NOTHING_READABLE = ReadableParts()


def readable_parts(text: str) -> ReadableParts:
    data = _mapping(text) or _section_by_section(text[: POLICY_LIMITS.size])
    claim = _section(BudgetClaim, "budget", data)
    if claim is None and any(_may_hide_a_claim(key, str(value)) for key, value in data.items()):
        claim = UNREADABLE_CLAIM
    try:
        dry_run = read_flag(data.get("dryRun"))
    except ValueError:
        dry_run = False
    return ReadableParts(_section(TargetSpec, "target", data), claim, dry_run)


def _mapping(text: str) -> dict[str, object]:
    """Empty unless the text is one mapping. A key that holds a repeated key loses its value."""
    try:
        documents = load(text, Origin(), POLICY_LIMITS)
    except PolicyError:
        return {}
    match documents:
        case [Document(data=dict(data), repeats=repeats)]:
            return data | {problem.field.partition(".")[0]: "" for problem in repeats}
    return {}


def _section_by_section(text: str) -> dict[str, object]:
    """A syntax error spoils only the section that it is in. The others that we do not need stay text."""
    texts: dict[str, str] = {}
    for section in _BEFORE_A_TOP_KEY.split(text):
        key = section.partition(":")[0]
        texts[key] = f"{texts.get(key, '')}{section}\n"
    needed = (_mapping(texts.get(key, "")) for key in ("target", "budget", "dryRun"))
    return texts | {key: value for section in needed for key, value in section.items()}


def _section(model: type[_Section], key: str, data: dict[str, object]) -> _Section | None:
    fields = tuple(field.alias or "" for field in model.model_fields.values())
    if any(each.endswith(fields) for each in data):
        return None  # One of its fields has lost its indentation.
    try:
        return model.model_validate(data.get(key), by_name=False)
    except ValueError:
        return None


def _may_hide_a_claim(key: str, text: str) -> bool:
    """A typo leaves either the word `budget` in place, or a `name` that is no target's and no queue's."""
    keys = re.findall(r"\b(name|kind)[\"']? *:", text)
    targets = 1 if key == "target" else keys.count("kind")
    return "budget" in key + text or (key != "queues" and keys.count("name") > targets)
