"""Which policy owns a target: the one rule, for the controller and for `scale`.

A policy claims the objects of its kind that it names or selects, and a CronJob's Jobs with the CronJob.
Of several claims the older ConfigMap's wins, then that of the first policy name. The winner alone decides,
so a dry run that wins shields its target from every later policy.
"""

from collections.abc import Hashable, Iterator, Mapping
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
    """The claims of one namespace's policies. A claimant is whatever stands for a policy to the caller."""

    def __init__(self) -> None:
        self._precedence: dict[Claimant, Precedence] = {}
        self._by_name: dict[tuple[Kind, str], list[Claimant]] = {}
        self._by_selector: dict[Kind, SelectorIndex[Claimant]] = {}

    def add(self, claimant: Claimant, precedence: Precedence, kind: Kind, target: TargetSpec) -> None:
        """`kind` is what `target.kind` was resolved to."""
        self._precedence[claimant] = precedence
        if target.selector is not None:
            self._by_selector.setdefault(kind, SelectorIndex()).add(claimant, target.selector)
        elif target.name is not None:
            self._by_name.setdefault((kind, target.name), []).append(claimant)

    def claimants(self, target: Claimable, cron_job: Claimable | None = None) -> list[Claimant]:
        """The owner first, then those that lose to it. `cron_job` is the CronJob that made a Job."""
        found = [*self._matching(target), *(self._matching(cron_job) if cron_job else ())]
        return sorted(found, key=self._precedence.__getitem__)

    def _matching(self, each: Claimable) -> Iterator[Claimant]:
        yield from self._by_name.get((each.kind, each.name), ())
        if each.labels is not None and each.kind in self._by_selector:
            yield from self._by_selector[each.kind].matching(each.labels)
