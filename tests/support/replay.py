"""Recording a live controller's observations, and deciding on them again."""

import pickle
from collections import defaultdict

from autoscaler.core.decide import decide
from autoscaler.core.model.actions import Resize
from autoscaler.core.plan import History
from tests.support.deciding import landed


def _outcome(decision):
    return decision.stages, decision.reason, decision.conditions, decision.eta


class Recording:
    """Pass it as `on_decision`. For queues of one target each."""

    def __init__(self):
        self._steps = defaultdict(list)

    def __call__(self, policy, observation, history, now, plan):
        [decision] = plan.decisions
        known = history.targets.get(decision.target.uid)
        last_write = known.changes[-1][0] if known and known.changes else None
        step = (policy, pickle.dumps(observation), now, last_write, _outcome(decision))
        self._steps[decision.target.name].append(step)

    def replay(self, name):
        """Decisions made, and how many came out differently.

        The history is rebuilt from nothing: all that it takes from the live run is when writes succeeded.
        """
        history, resize, applied, different = History(), None, None, 0
        for policy, encoded, now, last_write, live in self._steps[name]:
            if last_write != applied:
                history, applied = landed(history, resize, last_write), last_write
            plan = decide(policy, pickle.loads(encoded), history, now)
            history, resize = plan.history, next((a for a in plan.actions if isinstance(a, Resize)), resize)
            different += _outcome(plan.decisions[0]) != live
        return len(self._steps[name]), different
