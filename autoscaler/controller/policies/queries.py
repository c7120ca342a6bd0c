"""One round of a policy's queries."""

import asyncio

from autoscaler.core.model.readings import ASSUMED_SAMPLE_AGE, Answers
from autoscaler.policy import QueueSpec
from autoscaler.prometheus import PrometheusClient


async def read_queue(
    client: PrometheusClient, queue: QueueSpec, namespace: str, asked_at: float, *, dated: bool
) -> Answers:
    """`dated` also asks how old the samples are, in the same request."""
    queries = queue.queries()
    if len(queries) == 1 and not dated:
        return Answers(queue, asked_at, depth=await client.query(queue.depth, namespace, queue.max_age))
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
    return Answers(
        queue,
        asked_at,
        depth=answers["depth"],
        in_flight=answers.get("inFlight"),
        throughput=answers.get("throughput"),
        heartbeat=answers.get("heartbeat"),
        sample_age=max((age for age in ages if age is not None), default=None),
    )
