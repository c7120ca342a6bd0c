"""One round of a policy's queries."""

import asyncio
import math
import re
from collections.abc import Callable
from functools import partial

from autoscaler.core.model.each_round import round_type
from autoscaler.core.model.readings import ASSUMED_SAMPLE_AGE, Missing, QueryResult, QueryRound
from autoscaler.core.model.reasons import Reason
from autoscaler.policy import QueueSpec
from autoscaler.prometheus import PrometheusClient

# Seconds of the event loop, roughly. A query's text is scanned when it is first asked.
_A_QUERY, _A_CHECK_OF_AGES, _A_NEW_CHARACTER = 50e-6, 200e-6, 3e-6
_PLAIN_LABEL = re.compile(r"[a-zA-Z_]\w*", re.ASCII)  # Older servers can group by no other.


def cost_of_reading(queue: QueueSpec, *, is_new: bool) -> float:
    each = _A_QUERY if queue.max_age is None else _A_CHECK_OF_AGES
    return sum(each + is_new * _A_NEW_CHARACTER * len(query) for query in queue.queries().values())


async def read_queue(
    client: PrometheusClient, queue: QueueSpec, namespace: str, asked_at: float, *, dated: bool
) -> Callable[[], QueryRound]:
    """`dated` also asks how old the samples are, in the same request.

    Indexing a large answer takes long, so that is left to a call of the result.
    """
    queries = queue.queries()
    if queue.each is not None and _PLAIN_LABEL.fullmatch(queue.each) and (dated or queue.max_age):
        return await _read_each(client, queue, queue.each, namespace, asked_at)
    if len(queries) == 1 and not dated:
        return partial(
            round_type(queue),
            queue,
            asked_at,
            depth=await client.query(queue.depth, namespace, queue.max_age),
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
    pod_ages = None
    if _may_hold_gone_pods(answers.get("inFlight"), ages) and (
        each := await _date_each_pod(client, queue, namespace)
    ):
        (answers["inFlight"], pod_ages), ages = each, ages[:1]
    sample_age = max((age for age in ages if age is not None), default=None)
    return partial(_round_of(queue, asked_at, answers), pod_ages=pod_ages, sample_age=sample_age)


async def _read_each(
    client: PrometheusClient, queue: QueueSpec, label: str, namespace: str, asked_at: float
) -> Callable[[], QueryRound]:
    """Each queue is dated by itself: the last sample of one that has gone may linger for minutes."""
    queries = queue.queries()
    counts = {name: queries[name] for name in ("depth", "inFlight") if name in queries}
    results, dates = await asyncio.gather(
        asyncio.gather(*(client.query(query, namespace, queue.max_age) for query in queries.values())),
        asyncio.gather(*(client.ages_by(label, query, namespace) for query in counts.values())),
    )
    answers, ages = dict(zip(queries, results, strict=True)), dict(zip(counts, dates, strict=True))
    for name, query in counts.items():
        is_stale = isinstance(answer := answers[name], Missing) and answer.reason is Reason.STALE_DATA
        if is_stale and _only_some_are_stale(ages[name], queue.max_age or math.inf):
            answers[name] = await client.query(query, namespace)
    return partial(_round_of(queue, asked_at, answers), ages=dates)


def _round_of(queue: QueueSpec, asked_at: float, answers: dict[str, QueryResult]) -> partial[QueryRound]:
    return partial(
        round_type(queue),
        queue,
        asked_at,
        depth=answers["depth"],
        in_flight=answers.get("inFlight"),
        throughput=answers.get("throughput"),
        oldest_age=answers.get("oldestAge"),
        heartbeat=answers.get("heartbeat"),
    )


def _only_some_are_stale(ages: dict[str, float], max_age: float) -> bool:
    named = [age for name, age in ages.items() if name]
    return bool(named) and max(ages.get("", 0.0), min(named)) <= max_age < max(named)


def _may_hold_gone_pods(in_flight: QueryResult | None, ages: list[float | None]) -> bool:
    if isinstance(in_flight, Missing):
        return in_flight.reason is Reason.STALE_DATA
    if not in_flight or not ages or "pod" not in in_flight[0].labels:
        return False
    of_depth, of_in_flight = ages
    return (of_in_flight or 0) > (of_depth or 0) + 2 * ASSUMED_SAMPLE_AGE


async def _date_each_pod(
    client: PrometheusClient, queue: QueueSpec, namespace: str
) -> tuple[QueryResult, dict[str, float]] | None:
    """`inFlight` and the age of each pod's sample, if every sample that is too old is one of those."""
    assert queue.in_flight is not None
    answer, ages = await asyncio.gather(
        client.query(queue.in_flight, namespace), client.pod_ages(queue.in_flight, namespace)
    )
    if isinstance(answer, Missing):
        return None
    pods = {series.labels.get("pod") for series in answer}
    stale = {pod for pod, age in ages.items() if age > (queue.max_age or math.inf)}
    return (answer, ages) if pods and stale <= pods <= ages.keys() - {""} else None
