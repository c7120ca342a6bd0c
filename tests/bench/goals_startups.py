"""maxWait with slow starts, against the lower bound and against peers that are tuned in hindsight."""

import json
from bisect import bisect_left
from functools import cache, partial
from typing import NamedTuple

from autoscaler.policy import parse_policy
from autoscaler.simulator import Settings, simulate, simulate_hpa, simulate_keda
from autoscaler.simulator.bound import bound_for
from tests.bench.goals_waits import TARGETS, WINDOWS
from tests.bench.workloads import NAMES, thinned, workload

KINDS = ("Deployment", "launched")
# Start-up and maxWait. In the last pair, no item can be waited for: a worker must be there before it.
TIMES = ((30, 300), (90, 300), (300, 900), (300, 300))
POLLING = (10, 30, 60, 120, 180, 300, 480)
_TARGETS = (*TARGETS, 60, 100)


class Case(NamedTuple):
    name: str
    trickle: bool
    kind: str
    startup: int
    max_wait: int

    @property
    def group(self):
        return self.startup, self.max_wait, self.trickle, self.kind

    @property
    def policy(self):
        target = "kind: CronJob, launch: true" if self.kind == "launched" else "kind: Deployment"
        return parse_policy(f"""
target: {{{target}, name: workers}}
queue:
  depth: sum(waiting)
  inFlight: sum by (pod) (in_flight)
  throughput: sum(rate(finished_total[1m]))
goal: {{maxWait: {self.max_wait}}}
worker: {{lifetime: long-lived, startup: {self.startup}}}
max: 500
""")

    @property
    def settings(self):
        return Settings(startup=self.startup, grace=600)


CASES = [
    Case(name, trickle, kind, *times)
    for times in TIMES
    for trickle in (True, False)
    for kind in KINDS
    for name in NAMES
]


@cache
def items_of(folder, name, trickle, variant):
    items = workload(folder, name, variant)
    return thinned(items) if trickle else items


def run_ours(case, items):
    return simulate(items, case.policy, case.settings).scores


def compare(case, items, peers):
    """Our share in time and our cost over the bound, and the peer's if a worker can start in time."""
    ours, least = run_ours(case, items), bound_for(items, case.policy, case.settings, case.max_wait)
    in_time, seconds = peers.best(case, items) if case.startup < case.max_wait else (0.0, 0.0)
    return ours.within_goal, ours.worker_seconds / least, in_time, seconds / least


class Peers:
    """Tuning takes far longer than our own runs, and does not depend on our rules."""

    def __init__(self, folder, variant):
        self._path = folder and folder / f"peer{variant}.json"
        self._known = json.loads(self._path.read_text()) if folder and self._path.exists() else {}

    def best(self, case, items):
        key = " ".join(map(str, case))
        if key not in self._known:
            scores = tune_peer(case, items)
            self._known[key] = scores.within_goal, scores.worker_seconds
            if self._path:
                self._path.write_text(json.dumps(self._known))
        return self._known[key]


def tune_peer(case, items):
    """The scores of the cheapest setting that starts 99% in time, or else of the closest."""
    given = (items, case.policy, case.settings)
    if case.kind == "launched":
        models = [
            partial(simulate_keda, *given, one_item=False, accurate=accurate, polling=polling)
            for accurate in (False, True)
            for polling in POLLING
            if polling < case.max_wait - case.startup
        ]
    else:
        models = [partial(simulate_hpa, *given, window=window) for window in WINDOWS]
    runs = [scores for model in models for scores in _near_the_limit(model)]
    return min(runs, key=lambda scores: (-min(scores.within_goal, 0.99), scores.worker_seconds))


def _near_the_limit(model):
    """More items a worker are cheaper and later, so only the highest targets that are in time can win."""
    run = cache(lambda target: model(target=target).scores)
    late = bisect_left(_TARGETS, True, key=lambda target: run(target).within_goal < 0.99)
    return [run(target) for target in _TARGETS[max(late - 3, 0) : late + 1]]
