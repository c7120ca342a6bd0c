"""What can still be read of an invalid policy's claim on a budget, so that its workers stay charged.

It reads the text, which need not be YAML any more, and forgives one slip in each key.
"""

import contextlib
import re
import textwrap
from dataclasses import dataclass
from functools import cache

from autoscaler.policy.document.loader import POLICY_LIMITS, Origin, load
from autoscaler.policy.problems import PolicyError
from autoscaler.policy.spec.sections import BudgetClaim
from autoscaler.policy.spec.target import TargetSpec

_LONGEST_SECTION = 2048
_COMMENT = re.compile(r"(?<!\S)#.*")
_WORD = r"""[ \t"']*([\w./-]{1,253})"""


@dataclass(frozen=True, slots=True)
class Remnant:
    """An invalid policy's claim. The budget's name is empty if it is illegible."""

    claim: BudgetClaim
    dry_run: bool
    target: TargetSpec | None  # If it says which objects.
    kind: TargetSpec | None  # If it says at least of what kind they are. Its name means nothing.


def remnant_of(text: str) -> Remnant | None:
    """None if it shows no sign of a budget."""
    text = _COMMENT.sub("", text[: POLICY_LIMITS.size]).replace("\r", "").replace("\t", "  ")
    budget = _section(text, "budget")
    if budget is None:
        return None
    shorthand = re.match(_WORD + r"""["']?\s*(?:[,}]|$)""", budget)
    claim = BudgetClaim.model_construct(name=_value(budget, "name") or (shorthand[1] if shorthand else ""))
    with contextlib.suppress(ValueError):
        stated = _value(budget, "cost") or _value(text, "cost")  # It may have lost its indentation.
        cost = BudgetClaim.model_validate({"name": "any", "cost": stated}).cost
        claim = claim.model_copy(update={"cost": cost})
    dry_run = (_value(text, "dryRun") or "").lower() in ("true", "yes", "on")
    target = _section(text, "target") or ""
    kind = {key: value for key in ("kind", "apiVersion", "launch") if (value := _value(target, key))}
    # A selector may have a label called name.
    name = _value(target, "name") if _section(target, "selector") is None else None
    exact = _as_target(_as_yaml(target)) or _as_target({**kind, "name": name})
    return Remnant(claim, dry_run, exact, _as_target({**kind, "name": "any"}))


def is_slip_for(typed: str, word: str) -> bool:
    """Whether it is the word, but for its case and one character that is wrong, missing, extra or swapped."""
    return re.fullmatch(_slips(word), typed, re.IGNORECASE) is not None


def _slips(word: str) -> str:
    cuts = [(word[:at], word[at:]) for at in range(len(word) + 1)]
    forms = [
        form
        for head, tail in cuts
        for form in (
            rf"{re.escape(head)}[\w-]?{re.escape(tail[1:])}",
            rf"{re.escape(head)}[\w-]{re.escape(tail)}",
            re.escape(head + tail[:2][::-1] + tail[2:]),
        )
    ]
    return f"(?:{'|'.join(forms)})"


@cache
def _key(word: str) -> re.Pattern[str]:
    """At the start of a line or of an entry in braces, with its colon or without."""
    return re.compile(
        rf"""(?:^|[{{,])( *+)["']?{_slips(word)}["']?(?: *+:|(?![^ \n{{]))""", re.IGNORECASE | re.MULTILINE
    )


def _section(text: str, word: str) -> str | None:
    """What follows the least indented such key, as far as it is indented more."""
    found = min(_key(word).finditer(text), key=lambda key: (key[0][0] in "{,", len(key[1])), default=None)
    if found is None:
        return None
    rest = text[found.end() : found.end() + _LONGEST_SECTION]
    if rest.lstrip().startswith("{"):
        # Up to the closing brace or, if that is what it lacks, the next key at the margin.
        return re.split(r"(?<=})(?!\s*})|\n(?=\w)", rest.lstrip(), maxsplit=1)[0]
    below = re.split(rf"\n(?= {{0,{len(found[1])}}}\S)", rest, maxsplit=1)[0]
    # With nothing under it, the indentation is what is wrong.
    return below if below.strip() else "\n".join(rest.split("\n")[:5])


def _value(section: str, word: str) -> str | None:
    key = _key(word).search(section)
    value = key and re.match(_WORD, section[key.end() : key.end() + _LONGEST_SECTION])
    return value[1] if value else None


def _as_yaml(section: str) -> object:
    try:
        return next((each.data for each in load(textwrap.dedent(section), Origin(), POLICY_LIMITS)), None)
    except PolicyError:
        return None


def _as_target(data: object) -> TargetSpec | None:
    try:
        return TargetSpec.model_validate(data, by_name=False)
    except ValueError:
        return None
