"""Which policy owns a target: the one rule, for the controller and for `scale`.

A policy claims the objects of its kind that it names or selects, and a CronJob's Jobs with the CronJob.
Of several claims the older ConfigMap's wins, then that of the first policy name. The winner alone decides,
so a dry run that wins shields its target from every later policy.
"""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Generic, NamedTuple, TypeVar

from autoscaler.policy.selector_index import SelectorIndex
from autoscaler.policy.spec.target import TargetSpec

Claimant = TypeVar("Claimant", bound=Hashable)

Kind = tuple[str, str]
"""An API group and a plural: the same for every version in which a kind is served."""

CRON_JOB_KIND: Kind = ("batch", "cronjobs")


class Precedence(NamedTuple):
    """A policy's rank among those that claim one target. The lowest wins."""

    config_map_created_at: float
    policy_name: str


class Claimable(NamedTuple):
    """An object as a policy's `target` sees it. While its labels are unknown, no selector matches it."""

    kind: Kind
    name: str
    labels: Mapping[str, str] | None


class Ownership(Generic[Claimant]):
    """The claims of one namespace's policies. A claimant is whatever stands for a policy to the caller.

    Thousands may claim one target, so a set of claims is an integer: the lowest bit is the first in rank.
    """

    def __init__(self, claims: Iterable[tuple[Precedence, Claimant, Kind, TargetSpec]] = ()) -> None:
        """Each claim's kind is what its `target.kind` was resolved to."""
        self._by_name: dict[tuple[Kind, str], int] = {}
        self._by_kind: dict[Kind, int] = {}
        self._selectors = SelectorIndex[Claimant]()
        for _, claimant, kind, target in sorted(claims, key=lambda claim: claim[0]):
            bit = self._selectors.add(claimant, target.selector)
            if target.selector is not None:
                self._by_kind[kind] = self._by_kind.get(kind, 0) | bit
            elif target.name is not None:
                self._by_name[kind, target.name] = self._by_name.get((kind, target.name), 0) | bit

    def claimants(self, target: Claimable, cron_job: Claimable | None = None) -> list[Claimant]:
        """The owner first, then those that lose to it. `cron_job` is the CronJob that made a Job."""
        return list(self.ranked(self.claims_on(target, cron_job)))

    def claims_on(self, target: Claimable, cron_job: Claimable | None = None) -> int:
        return self._matching(target) | (self._matching(cron_job) if cron_job else 0)

    def ranked(self, claims: int) -> Iterator[Claimant]:
        return self._selectors.items(claims)

    def _matching(self, each: Claimable) -> int:
        claims = self._by_name.get((each.kind, each.name), 0)
        if each.labels is not None and each.kind in self._by_kind:
            claims |= self._selectors.matching(each.labels) & self._by_kind[each.kind]
        return claims
