"""Matching an object against thousands of label selectors at once."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from typing import Generic, TypeVar

from autoscaler.policy.fields.selector import Selector, SelectorTerm

T = TypeVar("T", bound=Hashable)
_Key = TypeVar("_Key")

_REMEMBERED = 4096


class SelectorIndex(Generic[T]):
    """Items, each with a label selector. Each takes the lowest free bit, and a set of them is an integer.

    So an object costs a few steps for each of its labels, however many selectors match it.
    """

    def __init__(self) -> None:
        self._entries: dict[T, tuple[int, Selector | None]] = {}
        self._items: dict[int, T] = {}  # By the length of their bit.
        self._taken = 0
        self._by_needed_keys: dict[frozenset[str], int] = {}
        # By a label's key: those that look at it, and those that take only the values that they name.
        self._readers: dict[str, int] = {}
        self._choosy: dict[str, int] = {}
        # By a label's key and value.
        self._takers: dict[tuple[str, str], int] = {}
        self._refusers: dict[tuple[str, str], int] = {}
        self._comparisons: dict[str, dict[SelectorTerm, int]] = {}
        self._remembered: dict[Hashable, int] = {}

    def add(self, item: T, selector: Selector | None) -> int:
        """Returns its bit. Without a selector it matches nothing."""
        bit = ~self._taken & (self._taken + 1)
        self._entries[item], self._items[bit.bit_length()] = (bit, selector), item
        self._toggle(bit, selector)
        return bit

    def discard(self, item: T) -> None:
        if item in self._entries:
            bit, selector = self._entries.pop(item)
            del self._items[bit.bit_length()]
            self._toggle(bit, selector)

    def items(self, bits: int) -> Iterator[T]:
        """The lowest bit first."""
        while bits:
            yield self._items[(bits & -bits).bit_length()]
            bits &= bits - 1

    def matching(self, labels: Mapping[str, str]) -> int:
        if len(self._remembered) > _REMEMBERED:
            self._remembered.clear()
        keys = frozenset(self._readers.keys() & labels)
        if (found := self._remembered.get(keys)) is None:
            groups = (bits for needed, bits in self._by_needed_keys.items() if needed <= keys)
            found = self._remembered[keys] = sum(groups)
        for key in keys:
            label = key, labels[key]
            found &= ~self._choosy.get(key, 0) | self._takers.get(label, 0)
            found &= ~self._refusers.get(label, 0)
            if key in self._comparisons:
                found &= ~self._failing_comparisons(*label)
        return found

    def _failing_comparisons(self, key: str, value: str) -> int:
        if (failing := self._remembered.get((key, value))) is None:
            failing = 0
            for term, bits in self._comparisons[key].items():
                if not term.matches({key: value}):
                    failing |= bits
            self._remembered[key, value] = failing
        return failing

    def _toggle(self, bit: int, selector: Selector | None) -> None:
        """Enters a selector in the tables or, if it is there, takes it out."""
        self._taken ^= bit
        if selector is None:
            return
        self._remembered.clear()
        by_key = defaultdict(set)
        for term in selector.requirements:
            by_key[term.key].add(term)
        needed = frozenset(term.key for term in selector.requirements if not term.matches({}))
        _flip(self._by_needed_keys, needed, bit)
        for key, terms in by_key.items():
            _flip(self._readers, key, bit)
            if choices := [set(term.values) for term in terms if term.operator in ("=", "in", "!")]:
                _flip(self._choosy, key, bit)
                for value in set.intersection(*choices):
                    _flip(self._takers, (key, value), bit)
            for value in {each for t in terms if t.operator in ("!=", "notin") for each in t.values}:
                _flip(self._refusers, (key, value), bit)
            for term in terms:
                if term.operator in ("<", ">"):
                    _flip(self._comparisons.setdefault(key, {}), term, bit)


def _flip(table: dict[_Key, int], key: _Key, bit: int) -> None:
    # A selector that is alone under thousands of keys shares one integer between them.
    table[key] = table[key] ^ bit if key in table else bit
    if not table[key]:
        del table[key]
