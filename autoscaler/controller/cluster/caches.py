"""The caches of one namespace: only those that its policies need."""

from collections.abc import Callable, Container, Hashable
from typing import Any, TypeVar, cast

from autoscaler.controller.cluster.informer import Informer
from autoscaler.core.ways.timed.lag import LagMeter


class Cache:
    """Objects of one sort, kept current by an informer."""

    informer: Informer[Any]

    def close(self) -> None:
        self.informer.release()


C = TypeVar("C", bound=Cache)


class Caches:
    """A namespace's open caches. `on_health` is called when one starts or stops receiving changes."""

    def __init__(self, namespace: str, on_health: Callable[[], None]) -> None:
        self.namespace = namespace
        self.on_health = on_health
        self.lag = LagMeter()
        self.by_key: dict[Hashable, Cache] = {}

    def open(self, key: Hashable, make: Callable[[], C]) -> C:
        if key not in self.by_key:
            self.by_key[key] = make()
        return cast(C, self.by_key[key])

    def close_all_but(self, needed: Container[Informer[Any]]) -> None:
        for key, cache in list(self.by_key.items()):
            if cache.informer not in needed:
                self.by_key.pop(key).close()
