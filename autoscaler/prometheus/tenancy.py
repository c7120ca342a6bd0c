"""What scopes (namespaces) may share of a source, and how often one may repeat its failures."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import TypeVar
from weakref import WeakKeyDictionary

from autoscaler.core.model.readings import Missing
from autoscaler.prometheus.query_state import MAX_BATCH, MAX_BATCH_BYTES, QueryState

Owner = TypeVar("Owner")
OwnedBatch = tuple[Owner, list[QueryState]]

RETRIES_A_SECOND = 20


def shared_requests(parts: Iterable[OwnedBatch[Owner]]) -> Iterator[list[OwnedBatch[Owner]]]:
    """Batches in groups, each for one request. A batch is never divided, as it is read at one instant.

    Proven ones go with each other, new ones with each other, and any other alone.
    """
    proven: list[OwnedBatch[Owner]] = []
    others: list[OwnedBatch[Owner]] = []
    for part in parts:
        (proven if all(state.proven for state in part[1]) else others).append(part)
    yield from _packed(proven)
    yield from _packed(others)


def _packed(parts: list[OwnedBatch[Owner]]) -> Iterator[list[OwnedBatch[Owner]]]:
    group: list[OwnedBatch[Owner]] = []
    count = size = 0
    for limit, part in sorted(((_limit(part[1]), part) for part in parts), key=lambda each: -each[0]):
        more, larger = len(part[1]), sum(state.size for state in part[1])
        if group and (count + more > limit or size + larger > MAX_BATCH_BYTES):
            yield group
            group, count, size = [], 0, 0
        group.append(part)
        count, size = count + more, size + larger
    if group:
        yield group


def _limit(batch: Sequence[QueryState]) -> int:
    may_share = all(
        s.proven is not False and s.enclosable is not None and s.batch_limit == MAX_BATCH for s in batch
    )
    return min(state.shared_limit for state in batch) if may_share else 0


class FailingQueries:
    """The expressions that fail by themselves. Each takes a request, so a scope's many are asked rarely."""

    def __init__(self) -> None:
        self._by_scope: dict[Hashable, WeakKeyDictionary[QueryState, tuple[Missing, float]]] = {}

    def standing(self, scope: Hashable, state: QueryState, now: float) -> Missing | None:
        """Its last failure, unless it is time to ask again."""
        failing = self._by_scope.get(scope)
        if failing is None or len(failing) <= RETRIES_A_SECOND or state not in failing:
            return None
        failure, retry_at = failing[state]
        return failure if now < retry_at else None

    def failed(self, scope: Hashable, state: QueryState, failure: Missing, now: float) -> None:
        if scope not in self._by_scope:
            self._by_scope = {key: failing for key, failing in self._by_scope.items() if failing}
            self._by_scope[scope] = WeakKeyDictionary()
        failing = self._by_scope[scope]
        failing[state] = (failure, now + len(failing) / RETRIES_A_SECOND)

    def answered(self, scope: Hashable, state: QueryState) -> None:
        """What has mended one has probably mended the others."""
        if state in self._by_scope.get(scope, ()):
            del self._by_scope[scope]
