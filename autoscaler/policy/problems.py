"""What is wrong with a file, where, and what to do about it."""

import difflib
import heapq
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from autoscaler.text import printable

_MAX_QUOTED = 60
_MAX_SUMMARISED = 3
_MANY_CHOICES, _SHORTLIST = 50, 5


@dataclass(frozen=True, slots=True)
class Problem:
    """An error or a warning, with its place in a file and a way to mend it."""

    message: str
    file: str = ""
    line: int | None = None
    field: str = ""
    suggestion: str = ""
    severity: Literal["error", "warning"] = "error"

    def __str__(self) -> str:
        place = self.file
        if self.line is not None:
            place = f"{place}:{self.line}" if place else f"line {self.line}"
        parts = (place, "warning" if self.severity == "warning" else "", self.field, self.message)
        text = ": ".join(part for part in parts if part)
        return printable(f"{text}; {self.suggestion}" if self.suggestion else text)


class PolicyError(ValueError):
    """A policy or config that cannot be used. As text it is one line, short enough for an Event."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = tuple(problems)
        super().__init__(self.problems)

    def __str__(self) -> str:
        shown = " | ".join(map(str, self.problems[:_MAX_SUMMARISED]))
        more = len(self.problems) - _MAX_SUMMARISED
        return f"{shown} (and {more} more)" if more > 0 else shown


class FieldError(ValueError):
    """A value that a validator refuses. `field` is a dotted path from that value to the culprit."""

    def __init__(self, message: str, suggestion: str = "", *, field: str = "") -> None:
        super().__init__(f"{message}; {suggestion}" if suggestion else message)
        self.message = message
        self.suggestion = suggestion
        self.field = field


def quote(value: object) -> str:
    """A short rendering of a user's value."""
    if isinstance(value, dict):
        return "a mapping"
    if isinstance(value, list | tuple):
        return "a list"
    if value is None:
        return "an empty value"
    text = str(value)
    return repr(text if len(text) <= _MAX_QUOTED else text[:_MAX_QUOTED] + "...")


def closest(word: str, choices: Iterable[str], cutoff: float = 0.66) -> str | None:
    word, folded = word[:_MAX_QUOTED].lower(), {choice.lower(): choice for choice in choices}
    if len(folded) > _MANY_CHOICES:  # Such as the time zones, with which difflib takes too long.
        pairs = _letter_pairs(word)
        likely = heapq.nlargest(_SHORTLIST, sorted(folded), key=lambda each: len(pairs & _letter_pairs(each)))
        folded = {choice: folded[choice] for choice in likely}
    matches = difflib.get_close_matches(word, folded, n=1, cutoff=cutoff)
    # Two swapped letters are most of a short word.
    matches = matches or [choice for choice in folded if sorted(choice) == sorted(word)]
    return folded[matches[0]] if matches else None


@lru_cache(maxsize=2048)
def _letter_pairs(word: str) -> frozenset[str]:
    return frozenset(sys.intern(word[at : at + 2]) for at in range(len(word) - 1))


def did_you_mean(word: str, choices: Iterable[str], otherwise: str = "") -> str:
    match = closest(word, choices)
    return f"did you mean {match}?" if match else otherwise
