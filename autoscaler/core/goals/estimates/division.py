"""Several queues, each seen as if it were the only one, with its part of the workers.

Nothing says which pod serves which queue. Under `combine: max` every worker serves them all. Under `sum` the
busy ones are divided by the items in flight, and the others by the items that wait.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from msgspec.structs import replace

from autoscaler.core.model.observation import Observation, is_one_item
from autoscaler.core.model.readings import Reading
from autoscaler.core.model.workers import Workers
from autoscaler.policy import Combine, NamedQueueSpec, Policy

_Known = list[tuple[NamedQueueSpec, Reading]]


class Part(NamedTuple):
    """One of `queues`, in the terms of a policy with one queue."""

    name: str
    policy: Policy
    reading: Reading
    observation: Observation
    current: int


def divide(policy: Policy, observation: Observation, current: int = 0) -> Iterator[Part]:
    """The queues that have data. `current` is the size to divide among them."""
    readings = dict(observation.queue.parts if observation.queue else ())
    known = [(q, reading) for q in policy.queues if isinstance(reading := readings.get(q.name), Reading)]
    # Only a wait goal looks at the workers.
    divides = policy.combine is Combine.SUM and any(queue.goal.max_wait for queue, _ in known)
    divided = (
        _workers_of_each(policy, observation, known, current) if divides and observation.targets else None
    )
    for index, (queue, reading) in enumerate(known):
        seen, size = replace(observation, queue=reading), current
        if divided is not None:
            workers, size = divided[index]
            like = min(observation.targets, key=lambda target: is_one_item(policy, target))
            seen = replace(seen, targets=(replace(like, workers=workers),), departed=())
        yield Part(queue.name, policy.for_queue(queue), reading, seen, size)


def _workers_of_each(
    policy: Policy, observation: Observation, known: _Known, current: int
) -> list[tuple[Workers, int]]:
    pods = [target.workers for target in observation.targets]
    running = sorted(began for workers in pods for began in workers.running_since)
    finishes = sorted((end for workers in pods for end in workers.finishes), key=lambda end: end.at)
    in_flight = [reading.in_flight or 0.0 for _, reading in known]
    waiting = [reading.depth / (queue.goal.items_per_worker or 1) for queue, reading in known]
    busy = min(math.ceil(sum(in_flight) / policy.worker.concurrency), len(running))
    sampled_at = min(reading.sampled_at for _, reading in known)
    unseen = [end for end in finishes if end.began is not None and end.began > sampled_at]
    held = min(busy, current)
    return [
        (
            Workers(
                unscheduled=len(unscheduled),
                starting=len(starting),
                running_since=(*(running[at] for at in working), *(running[busy + at] for at in free)),
                finishes=tuple(unseen[at] for at in ended),
            ),
            len(kept) + len(asked),
        )
        for working, free, starting, unscheduled, ended, kept, asked in zip(
            deal(busy, in_flight),
            deal(len(running) - busy, waiting),
            deal(sum(workers.starting for workers in pods), waiting),
            deal(sum(workers.unscheduled for workers in pods), waiting),
            deal(len(unseen), waiting),
            deal(held, in_flight),
            deal(current - held, waiting),
            strict=True,
        )
    ]


def deal(count: int, weights: Sequence[float]) -> list[range]:
    """Cut `range(count)` in proportion to the weights, or evenly if they are all 0."""
    sums = list(accumulate(weights if any(weights) else [1.0] * len(weights), initial=0.0))
    return [range(*ends) for ends in pairwise(round(count * part / sums[-1]) for part in sums)]
