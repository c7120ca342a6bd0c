"""Label selectors in kubectl's syntax."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from autoscaler.policy.problems import FieldError, quote

_NAME = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_LABEL_KEY = re.compile(rf"(?:[a-z0-9](?:[-a-z0-9.]{{0,251}}[a-z0-9])?/)?{_NAME}")
_LABEL_VALUE = re.compile(rf"(?:{_NAME})?")
_INTEGER = re.compile(r"[0-9]{1,18}")
_WORD = r"[^\s,()=!<>]"
_TERM = re.compile(
    rf"""\s*+(?:
        !\s*+(?P<absent>{_WORD}++)
      | (?P<key>{_WORD}++)\s*+(?:
            (?P<operator>==|!=|=|<|>)\s*+(?P<value>{_WORD}*+)
          | (?P<set_operator>in|notin)\s*+\((?P<values>[^()]*+)\)
        )?
    )\s*+(?:,(?!\s*+\Z)|\Z)""",
    re.VERBOSE,
)
_EXAMPLE = "write it as for kubectl -l, such as app=render,tier in (gpu,cpu)"


def check_label_key(key: str) -> str:
    if not _LABEL_KEY.fullmatch(key):
        raise FieldError(f"{quote(key)} is not a label's name", "use letters, digits, '-', '_' and '.'")
    return key


@dataclass(frozen=True, slots=True)
class SelectorTerm:
    """One term of a label selector, such as `tier in (gpu,cpu)`."""

    key: str
    operator: str  # =, !=, in, notin, <, >, exists or !
    values: tuple[str, ...] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        value = labels.get(self.key)
        match self.operator:
            case "=" | "in":
                return value in self.values
            case "!=" | "notin":
                return value not in self.values
            case "exists":
                return value is not None
            case "!":
                return value is None
        if value is None or not _INTEGER.fullmatch(value):
            return False
        bound = int(self.values[0])
        return int(value) < bound if self.operator == "<" else int(value) > bound

    def __str__(self) -> str:
        match self.operator:
            case "exists":
                return self.key
            case "!":
                return f"!{self.key}"
            case "in" | "notin":
                return f"{self.key} {self.operator} ({','.join(self.values)})"
        return f"{self.key}{self.operator}{self.values[0]}"


@dataclass(frozen=True, slots=True)
class Selector:
    """A label selector: terms that must all match."""

    requirements: tuple[SelectorTerm, ...]

    @classmethod
    def parse(cls, text: str) -> Self:
        """Raises ValueError for bad syntax, and for an empty selector, which would match everything."""
        if not text.strip():
            raise FieldError("an empty selector would match every object", _EXAMPLE)
        requirements = []
        position = 0
        while position < len(text):
            term = _TERM.match(text, position)
            if term is None:
                raise FieldError(f"cannot read the selector at {quote(text[position:].strip())}", _EXAMPLE)
            requirements.append(_requirement(term))
            position = term.end()
        return cls(tuple(requirements))

    def matches(self, labels: Mapping[str, str]) -> bool:
        return all(requirement.matches(labels) for requirement in self.requirements)

    def __str__(self) -> str:
        return ",".join(map(str, self.requirements))


def _requirement(term: re.Match[str]) -> SelectorTerm:
    key = check_label_key(term["absent"] or term["key"])
    if term["set_operator"]:
        operator = term["set_operator"]
        values = tuple(sorted({value.strip() for value in term["values"].split(",")}))
    elif term["operator"]:
        operator, values = term["operator"].replace("==", "="), (term["value"],)
    else:
        return SelectorTerm(key, "!" if term["absent"] else "exists")
    for value in values:
        if not _LABEL_VALUE.fullmatch(value):
            raise FieldError(f"{quote(value)} is not a label's value", _EXAMPLE)
        if operator in ("<", ">") and not _INTEGER.fullmatch(value):
            raise FieldError(f"{operator} needs a whole number, not {quote(value)}")
    return SelectorTerm(key, operator, values)
