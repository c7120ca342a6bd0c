"""How much policy one ConfigMap and one namespace may hold, so that no tenant can exhaust the controller."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from autoscaler.policy.problems import Problem
from autoscaler.policy.spec.policy import Policy

POLICY_ENDINGS = (".yaml", ".yml")


class Volume(NamedTuple):
    """An amount of policy. Entries are schedule windows, `queues`, and the terms and values of selectors."""

    policies: int = 0
    characters: int = 0
    entries: int = 0

    def plus(self, other: "Volume", times: int = 1) -> "Volume":
        return Volume(*(ours + times * theirs for ours, theirs in zip(self, other, strict=True)))


MAX_POLICIES_IN_CONFIG_MAP = 2_000
NAMESPACE_QUOTA = Volume(policies=5_000, characters=4 * 1024 * 1024, entries=50_000)
_UNITS = ("policies", "characters of policy", "windows, queues and selector terms")


def unread_volume(data: Mapping[str, str]) -> Volume:
    """What can be told of a ConfigMap without parsing it."""
    sizes = [len(text) for key, text in data.items() if key.endswith(POLICY_ENDINGS)]
    return Volume(max(len(sizes), 1), sum(sizes))


def entries_in(policies: Iterable[Policy | None]) -> int:
    entries = 0
    for policy in filter(None, policies):
        terms = policy.target.selector.requirements if policy.target.selector else ()
        entries += len(policy.schedule) + len(policy.queues) + sum(len(term.values) or 1 for term in terms)
    return entries


def config_map_excess(policies: int) -> Problem | None:
    if policies <= MAX_POLICIES_IN_CONFIG_MAP:
        return None
    message = f"the ConfigMap has {policies:,} policies, and the limit is {MAX_POLICIES_IN_CONFIG_MAP:,}"
    return Problem(message, suggestion="split it, or serve many targets from one policy with a selector")


def namespace_excess(volume: Volume) -> Problem | None:
    for amount, limit, unit in zip(volume, NAMESPACE_QUOTA, _UNITS, strict=True):
        if amount > limit:
            message = f"with this ConfigMap the namespace would have more than the limit of {limit:,} {unit}"
            return Problem(message, suggestion="make room, then edit or annotate the ConfigMap")
    return None
