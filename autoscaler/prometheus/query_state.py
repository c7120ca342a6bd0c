"""What is remembered of each expression, and how that groups expressions into requests."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from autoscaler import promql
from autoscaler.prometheus import joining
from autoscaler.prometheus.pools import Pool

MAX_BATCH = 64
MAX_BATCH_BYTES = 15_000  # VictoriaMetrics refuses a query above 16 KiB.
MEMORY = 600.0
CUT_OFF_MEMORY = 120.0
_OVERHEAD = len(joining.join(["", ""])) // 2 + 4


class SelectorFacts(NamedTuple):
    """What an expression reads, as far as dating it goes."""

    selectors: tuple[promql.SeriesSelector, ...]
    latest_only: bool
    templated: str | None


@dataclass(slots=True, eq=False, weakref_slot=True)
class QueryState:
    """What is remembered of one expression: how many it may share a request with, and in which pool."""

    expression: str
    enclosable: str | None
    used: float
    batch_limit: int = MAX_BATCH
    pool: Pool = Pool.QUICK
    until: float = 0.0  # When the limit and the pool are forgotten.
    cut_off_until: float = 0.0  # Above 0 while it is taken to need a store that is down.
    # Whether its last request was answered quickly, briefly and without fault. None before the first.
    proven: bool | None = None
    shared_limit: int = MAX_BATCH  # How many expressions a request of several scopes may have with it.
    _facts: SelectorFacts | None = None

    def restrict(self, now: float, batch_limit: int = 1, pool: Pool = Pool.QUICK) -> None:
        self.batch_limit, self.pool, self.until = batch_limit, pool, now + MEMORY

    @property
    def size(self) -> int:
        """The bytes that it adds to a joint query."""
        return len((self.enclosable or "").encode(errors="replace")) + _OVERHEAD

    def selector_facts(self) -> SelectorFacts:
        if self._facts is None:
            text = self.expression
            selectors = tuple(dict.fromkeys(promql.selectors(text)))
            self._facts = SelectorFacts(selectors, promql.latest_only(text), promql.templated_selector(text))
        return self._facts


class QueryStates:
    """The states of the expressions in use. One that is no longer asked for is forgotten."""

    def __init__(self) -> None:
        self._known: dict[str, QueryState] = {}
        self._next_sweep = 0.0

    def of(self, expression: str, now: float) -> QueryState:
        if now >= self._next_sweep:
            self._known = {text: state for text, state in self._known.items() if now - state.used < MEMORY}
            self._next_sweep = now + MEMORY
        state = self._known.get(expression)
        if state is None:
            state = self._known[expression] = QueryState(expression, joining.enclosable(expression), now)
        state.used = now
        if now >= state.until:
            state.batch_limit, state.shared_limit, state.pool = MAX_BATCH, MAX_BATCH, Pool.QUICK
        if now >= state.cut_off_until:
            state.cut_off_until = 0.0
        return state


def batches(states: Collection[QueryState]) -> Iterator[list[QueryState]]:
    """The fewest requests that respect each expression's limit. Those likely to be quick come first."""
    yield from _batches(state for state in states if not state.cut_off_until)
    yield from _batches(state for state in states if state.cut_off_until)


def _batches(states: Iterable[QueryState]) -> Iterator[list[QueryState]]:
    batch: list[QueryState] = []
    size = 0
    alone = []
    for state in sorted(states, key=lambda state: -state.batch_limit):
        if state.enclosable is None or state.batch_limit == 1:
            alone.append([state])
            continue
        length = state.size
        if batch and (len(batch) >= state.batch_limit or size + length > MAX_BATCH_BYTES):
            yield batch
            batch, size = [], 0
        batch.append(state)
        size += length
    if batch:
        yield batch
    yield from alone
