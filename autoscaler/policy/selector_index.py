"""Finding the label selectors that match an object, without trying them all."""

from collections.abc import Iterator, Mapping
from typing import Generic, TypeVar

from autoscaler.policy.fields.selector import Selector

T = TypeVar("T")


class SelectorIndex(Generic[T]):
    """Items, each with a label selector, found by the labels that they match."""

    def __init__(self) -> None:
        # Each selector is filed under one label that it requires, or under None.
        self._filed: dict[tuple[str, str] | None, dict[T, Selector]] = {}
        self._places: dict[T, tuple[str, str] | None] = {}

    def add(self, item: T, selector: Selector) -> None:
        required = [(each.key, each.values[0]) for each in selector.requirements if each.operator == "="]
        place = min(required, key=lambda label: len(self._filed.get(label, ())), default=None)
        self._filed.setdefault(place, {})[item] = selector
        self._places[item] = place

    def discard(self, item: T) -> None:
        if item in self._places:
            place = self._places.pop(item)
            del self._filed[place][item]
            if not self._filed[place]:
                del self._filed[place]

    def matching(self, labels: Mapping[str, str]) -> Iterator[T]:
        if not self._filed:
            return
        for place in (None, *labels.items()):
            if filed := self._filed.get(place):
                yield from (item for item, selector in filed.items() if selector.matches(labels))
