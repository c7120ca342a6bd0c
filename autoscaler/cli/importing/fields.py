"""Reading another autoscaler's object so that whatever was not read can be listed.

No message repeats a value, which may be a credential.
"""

import math
import re
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from autoscaler.limits import MAX_SIZE
from autoscaler.policy.fields.values import read_flag, read_number
from autoscaler.policy.problems import FieldError
from autoscaler.quantities import split_quantity

_Value = TypeVar("_Value")
UNRENDERED = re.compile(r"\$\{|\{\{|<[A-Z][A-Z0-9_]+>")


class Untranslatable(Exception):  # noqa: N818
    """A part of an object that no policy can stand for. As text: its field, why, and what to do."""


class Fields:
    """A mapping in a manifest, which remembers the keys that were read."""

    def __init__(self, data: object, path: str = "") -> None:
        if not isinstance(data, dict | None):
            raise Untranslatable(f"{path}: is not a mapping; check its indentation")
        self.data: dict[str, Any] = {key: value for key, value in (data or {}).items() if value is not None}
        self.path = path
        self._read: set[str] = set()
        self._children: dict[str, list[Fields]] = {}

    def __contains__(self, key: str) -> bool:
        return key in self.data

    def at(self, key: str) -> str:
        return f"{self.path}.{key}" if self.path else key

    def left_out(self, since: str) -> Untranslatable:
        """For a trigger or a metric that the policy has to do without."""
        return Untranslatable(f"{self.path}: is left out, since {since}")

    def no_query(self, since: str) -> Untranslatable:
        """For one whose query a person has to write."""
        return Untranslatable(f"{self.path}: has a QUERY TO FILL IN, since {since}")

    def take(self, *keys: str) -> list[str]:
        """Count these as read. Returns those that are there."""
        self._read.update(keys)
        return [key for key in keys if key in self.data]

    def take_all(self) -> None:
        self.take(*self.data)
        self._children.clear()

    def child(self, key: str) -> "Fields":
        if key not in self._children:
            self._children[key] = [Fields(self.data.get(key), self.at(key))]
        self.take(key)
        return self._children[key][0]

    def each(self, key: str) -> list["Fields"]:
        if not isinstance(items := self.data.get(key, []), list):
            raise Untranslatable(f"{self.at(key)}: is not a list; start each entry with a dash")
        self.take(key)
        self._children[key] = [Fields(item, f"{self.at(key)}[{at}]") for at, item in enumerate(items)]
        return self._children[key]

    def text(self, key: str, default: str | None = None) -> str:
        """Without a default, the key is required."""
        return self._scalar(key, default, str, "text")

    def choice(self, key: str, *choices: str) -> str:
        """One of `choices`, in any letter case. The first is the default."""
        spellings = {choice.lower(): choice for choice in choices}
        return self._scalar(key, choices[0], lambda text: spellings[text.lower()], " or ".join(choices))

    def flag(self, key: str, *, default: bool = False) -> bool:
        return self._scalar(key, default, _flag, "true or false")

    def count(self, key: str, default: int | None = None) -> int:
        return self._scalar(key, default, _count, f"a whole number from 0 to {MAX_SIZE}")

    def number(self, key: str, default: float | None = None) -> float:
        """Also as Kubernetes writes quantities: 500m, 2k."""
        return self._scalar(key, default, _quantity, "a number, 0 or more")

    def unread(self) -> Iterator[str]:
        yield from (self.at(key) for key in self.data if key not in self._read)
        for children in self._children.values():
            for child in children:
                yield from child.unread()

    def _scalar(self, key: str, default: _Value | None, read: Callable[[str], _Value], what: str) -> _Value:
        self.take(key)
        value = self.data.get(key, "")
        if isinstance(value, str) and not value.strip():
            if default is None:
                raise Untranslatable(f"{self.at(key)}: is missing; add it, or render the manifest first")
            return default
        if isinstance(value, str) and UNRENDERED.search(value) and key not in ("query", "serverAddress"):
            raise Untranslatable(f"{self.at(key)}: holds a placeholder; render the manifest first")
        try:
            if isinstance(value, str):
                return read(value.strip())
        except (FieldError, KeyError):
            pass
        raise Untranslatable(f"{self.at(key)}: is not {what}; correct it")


def _flag(text: str) -> bool:
    """Go also reads a single letter."""
    return read_flag({"t": "true", "f": "false"}.get(text.lower(), text))


def _count(text: str) -> int:
    number = read_number(text)
    if not number.is_integer() or not 0 <= number <= MAX_SIZE:
        raise FieldError("is no count")
    return int(number)


def _quantity(text: str) -> float:
    digits, unit = split_quantity(text)
    if not 0 <= (number := read_number(digits) * unit) < math.inf:
        raise FieldError("is no quantity")
    return float(f"{number:.12g}")


def dig(data: object, *keys: str) -> Any:
    """What lies under these keys, or None."""
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data


def mappings(items: object) -> list[dict[str, Any]]:
    """Those in a list, if it is one."""
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []
