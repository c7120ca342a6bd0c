"""The places in which items run, which are workers times their concurrency, and how many a backlog needs."""

import math

from msgspec import Struct

from autoscaler.core.goals.estimates.durations import normal_quantile
from autoscaler.core.goals.estimates.flow import Flow
from autoscaler.core.goals.estimates.startup import Startup
from autoscaler.core.model.observation import Observation
from autoscaler.policy import Policy

# The share of the expected turns not to count on while there is still time to add workers.
MARGIN = 0.25
# The spread of items' durations, relative to their mean, that plans allow for.
VARIATION = 0.7
# The Job controller's delay in replacing a finished pod.
REPLACEMENT = 1.0


class Places(Struct, gc=False):
    """The places that there are or will be, and how fast they take items."""

    turn: float  # Seconds from one item's start in a place to the next one's.
    startup: float
    delay: float  # From a place falling free to its next item.
    each: int  # Places to a worker.
    running: float
    coming: float  # Starting or loading.
    up_in: float  # Seconds until those take work, on average.
    credit: float  # Items that the running places have taken, or will at once, beyond the sample.
    age: float  # Of the sample.
    caution: float  # In standard deviations of a count of random arrivals.
    reaction: float
    discount: float  # The share of the expected finishes not to count on at the last moment.

    @property
    def there(self) -> float:
        return self.running + self.coming

    def needed_for(self, items: float, within: float, up_in: float, *, warily: bool = False) -> float:
        """How many start that many of the sample's items within that time, if new ones are up in `up_in`.

        Bad luck counts for more as the time to make up for it runs out. `warily` takes it in full.
        """
        items -= self.credit
        if items <= 0:
            return 0.0
        # Places fall free by chance, so count on fewer turns than the mean. Early on, a margin is cheap:
        # a worker that is added at the last moment pays a whole start-up to save an item or two.
        urgency = min(self.reaction / within, 1.0)
        share = 1 - self.discount * urgency - MARGIN * (1 - urgency)
        caution = self.caution * (1.0 if warily else urgency)

        def sure(turns: float) -> float:
            return max(share * turns - caution * math.sqrt(turns), 0.0)

        turns = self.running * max(within + self.age - self.delay, 0.0) / self.turn
        if items <= sure(turns):
            return self.running * items / sure(turns)
        there = self.running
        for more, wait in ((self.coming, self.up_in), (math.inf, up_in)):
            # A new place takes an item the moment it is up, and `each` more in the time that is left.
            each = max((within - wait) / self.turn, 1e-6)
            # Solve for the root of the turns that, less the caution, leave no item over.
            weight, rest = share + 1 / each, items + turns / each
            root = (caution + math.sqrt(caution * caution + 4 * weight * rest)) / (2 * weight)
            added = min((root * root - turns) / each, items)
            if added <= more:
                break
            there, items, turns = there + more, items - more, turns + more * each
        return there + added


def count_places(
    policy: Policy,
    observation: Observation,
    flow: Flow,
    known: Startup,
    now: float,
    *,
    duration: float,
    startup: float,
    one_item: bool,
) -> Places:
    loading, loaded_then = known.loading(policy), known.loaded_at(flow.at)
    # A pod that was overdue at the last sample is still loading, for all we know.
    loaded_now = loaded_then if known.loading_for > loading else max(loaded_then, now - loading)
    running = coming = began = 0
    to_go = 0.0
    for target in observation.targets:
        workers = target.workers
        loaded = workers.running_by(loaded_now)
        running += loaded
        coming += workers.active - loaded
        undated = max(workers.active - workers.running - len(workers.coming_since), 0)
        to_go += undated * startup / 2
        to_go += sum([max(since + startup - now, loading) for since in workers.coming_since])
        to_go += sum([max(since + loading - now, 0.0) for since in workers.running_since[loaded:]])
        if one_item:
            began += loaded - workers.running_by(loaded_then)
            for end in workers.ended_since(flow.at):
                began += end.began is not None and end.began > loaded_then
    each, delay = (1, startup + REPLACEMENT) if one_item else (policy.worker.concurrency, 0.0)
    return Places(
        turn=duration + delay,
        startup=startup,
        delay=delay,
        each=each,
        running=running * each,
        coming=coming * each,
        up_in=min(to_go / coming, startup) if coming else 0.0,
        credit=began if one_item else max(running * each - flow.busy, 0.0),
        age=0.0 if one_item else now - flow.at,
        caution=VARIATION * normal_quantile(min(max(policy.goal.percentile / 100, 0.5), 0.9999)),
        reaction=startup + flow.period,
        # Long items that began together end together, and a worker too many costs little beside them.
        discount=min(0.25 * duration / (policy.goal.max_wait or duration), 0.6),
    )
