"""One round of a policy's queries."""

import asyncio
from collections.abc import Callable
from functools import partial

from autoscaler.core.model.readings import ASSUMED_SAMPLE_AGE, Answers
from autoscaler.policy import QueueSpec
from autoscaler.prometheus import PrometheusClient

# Seconds of the event loop, roughly. A query's text is scanned when it is first asked.
_A_QUERY, _A_CHECK_OF_AGES, _A_NEW_CHARACTER = 50e-6, 200e-6, 3e-6


def cost_of_reading(queue: QueueSpec, *, is_new: bool) -> float:
    each = _A_QUERY if queue.max_age is None else _A_CHECK_OF_AGES
    return sum(each + is_new * _A_NEW_CHARACTER * len(query) for query in queue.queries().values())


async def read_queue(
    client: PrometheusClient, queue: QueueSpec, namespace: str, asked_at: float, *, dated: bool
) -> Callable[[], Answers]:
    """`dated` also asks how old the samples are, in the same request.

    Indexing a large answer takes long, so that is left to a call of the result.
    """
    queries = queue.queries()
    if len(queries) == 1 and not dated:
        return partial(
            Answers, queue, asked_at, depth=await client.query(queue.depth, namespace, queue.max_age)
        )
    to_date = [query for query in (queue.depth, queue.in_flight) if query is not None and dated]
    results, ages = await asyncio.gather(
        asyncio.gather(*(client.query(query, namespace, queue.max_age) for query in queries.values())),
        asyncio.gather(*(client.sample_age(query, namespace) for query in to_date)),
    )
    answers = dict(zip(queries, results, strict=True))
    # Series that cannot be dated must not pass for as fresh as the others.
    answered = [query for name, query in queries.items() if answers[name]]
    ages = [
        ASSUMED_SAMPLE_AGE if age is None and query in answered else age
        for query, age in zip(to_date, ages, strict=True)
    ]
    return partial(
        Answers,
        queue,
        asked_at,
        depth=answers["depth"],
        in_flight=answers.get("inFlight"),
        throughput=answers.get("throughput"),
        heartbeat=answers.get("heartbeat"),
        sample_age=max((age for age in ages if age is not None), default=None),
    )
