"""Matching an object against thousands of label selectors at once."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from autoscaler.policy.fields.selector import Selector, SelectorTerm

_REMEMBERED = 4096


def bit_set(numbers: Iterable[int]) -> int:
    bits = 0
    for number in numbers:
        bits |= 1 << number
    return bits


@dataclass(slots=True)
class _Column:
    """What the selectors ask of one label, if an object has it."""

    choosy: list[int] = field(default_factory=list)  # They take only the values that they name, if any.
    takers: dict[str, list[int]] = field(default_factory=lambda: defaultdict(list))
    refusers: dict[str, list[int]] = field(default_factory=lambda: defaultdict(list))
    comparisons: list[tuple[int, SelectorTerm]] = field(default_factory=list)

    def add(self, number: int, terms: list[SelectorTerm]) -> None:
        if choices := [set(term.values) for term in terms if term.operator in ("=", "in", "!")]:
            self.choosy.append(number)
            for value in set.intersection(*choices):
                self.takers[value].append(number)
        for term in terms:
            if term.operator in ("<", ">"):
                self.comparisons.append((number, term))
            elif term.operator in ("!=", "notin"):
                for value in term.values:
                    self.refusers[value].append(number)


class SelectorTable:
    """Numbered selectors. An answer is a set of their numbers, as the bits of an integer.

    So an object costs a few steps for each of its labels, however many selectors match it.
    """

    def __init__(self, selectors: Mapping[int, Selector]) -> None:
        self._columns: dict[str, _Column] = defaultdict(_Column)
        self._by_needed_keys: dict[frozenset[str], list[int]] = defaultdict(list)
        self._remembered: dict[object, int] = {}
        for number, selector in selectors.items():
            by_key = defaultdict(list)
            for term in selector.requirements:
                by_key[term.key].append(term)
            for key, terms in by_key.items():
                self._columns[key].add(number, terms)
            needed = frozenset(term.key for term in selector.requirements if not term.matches({}))
            self._by_needed_keys[needed].append(number)

    def matching(self, labels: Mapping[str, str]) -> int:
        if len(self._remembered) > _REMEMBERED:
            self._remembered.clear()
        keys = frozenset(key for key in labels if key in self._columns)
        if (found := self._remembered.get(keys)) is None:
            groups = (numbers for needed, numbers in self._by_needed_keys.items() if needed <= keys)
            found = self._remembered[keys] = bit_set(number for numbers in groups for number in numbers)
        for key in keys:
            found &= ~self._refusing(key, labels[key])
        return found

    def _refusing(self, key: str, value: str) -> int:
        known, column = self._remembered, self._columns[key]
        if key not in known:
            known[key] = bit_set(column.choosy)
        if (key, value) not in known:
            compared = (number for number, term in column.comparisons if not term.matches({key: value}))
            known[key, value] = (
                known[key] & ~bit_set(column.takers.get(value, ()))
                | bit_set(column.refusers.get(value, ()))
                | bit_set(compared)
            )
        return known[key, value]
