"""Runs policies' queries, and reports what the controller would make of the answers."""

import asyncio
import time
from collections.abc import Iterator
from dataclasses import replace

import typer

from autoscaler.core.model.each_round import round_type
from autoscaler.core.model.readings import Missing, QueryResult, Reading
from autoscaler.core.model.reasons import Reason
from autoscaler.policy import NamedQueueSpec, OnMissingSeries, OperatorConfig, Parsed, Problem, QueueSpec
from autoscaler.prometheus import PrometheusClient, Source

_MAX_FINDINGS = 5
_DAY = 86400
_STEP = 15


async def run_queries(
    policies: list[Parsed], readings: list[dict[str, str]], url: str | None, operator: OperatorConfig | None
) -> list[Parsed]:
    sources = operator.sources if operator else {}
    try:
        clients = {name: PrometheusClient(Source(**source.connection())) for name, source in sources.items()}
        if url is not None:
            clients["default"] = PrometheusClient(Source(url))
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--prometheus-url") from None

    async def check(parsed: Parsed, reading: dict[str, str]) -> Parsed:
        if (policy := parsed.policy) is None:
            return parsed
        problems: list[Problem] = []
        for field, queue in policy.queue_fields().items():
            values: dict[str, str] = {}
            if client := clients.get(queue.source) or clients.get("default"):
                found = await _try_queue(client, queue, parsed.namespace or "", policy.target.name, values)
            else:
                found = [Problem("has no URL", field="queue.source", suggestion="give --prometheus-url")]
            problems += (replace(each, field=each.field.replace("queue", field, 1)) for each in found)
            prefix = f"{queue.name}." if isinstance(queue, NamedQueueSpec) else ""
            reading.update((prefix + name, value) for name, value in values.items())
        return parsed.with_problems(problems)

    try:
        return await asyncio.gather(*map(check, policies, readings))
    finally:
        for client in clients.values():
            await client.aclose()


async def _try_queue(
    client: PrometheusClient, queue: QueueSpec, scope: str, target: str | None, reading: dict[str, str]
) -> list[Problem]:
    queries = queue.queries()
    answers = await asyncio.gather(*(client.query(query, scope, queue.max_age) for query in queries.values()))
    problems = []
    named = dict(zip(queries, answers, strict=True))
    for name, answer in named.items():
        if isinstance(answer, Missing):
            reading[name] = answer.reason.value
            problems.append(Problem(f"{answer.reason.value}: {answer.detail}", field=f"queue.{name}"))
        else:
            reading[name] = f"{answer[0].value:.10g}" if len(answer) == 1 else f"{len(answer)} series"
    problems = problems or list(_judge(queue, named))[:_MAX_FINDINGS]
    if queue.on_missing_series is OnMissingSeries.ZERO and not problems:
        return await _never_matched(client, queue, named, target)
    return problems


def _judge(queue: QueueSpec, named: dict[str, QueryResult]) -> Iterator[Problem]:
    """What the controller would make of these answers."""
    depth, label = named["depth"], queue.series_label
    answers = round_type(queue)(
        queue,
        0.0,
        depth=depth,
        in_flight=named.get("inFlight"),
        throughput=named.get("throughput"),
        oldest_age=named.get("oldestAge"),
        heartbeat=named.get("heartbeat"),
    )
    keys = (
        {series.labels.get(label, "") for series in depth}
        if label and not isinstance(depth, Missing)
        else None
    )
    found: dict[Missing, bool] = {}
    readings = [(key, answers.reading(key)) for key in (sorted(keys) if keys else [None])]
    if isinstance(total := readings[0][1], Reading):
        readings += (total.busy_queues or {}).items()
    for key, reading in readings:
        if isinstance(reading, Missing):
            found[reading] = True
        elif reading.gap is not None:
            # Figures that the workers export are absent while none runs.
            found[reading.gap] = reading.gap.reason is not Reason.NO_SERIES
        elif (
            reading.depth
            and reading.busy_queues is None
            and isinstance(age := answers.oldest_age(key), Missing)
        ):
            found[age] = False  # The controller goes by its own estimate then.
    for missing, is_error in found.items():
        field, _, detail = missing.detail.partition(" ")
        message = f"{missing.reason.value}: {detail}"
        hint = "check the metric's name and labels" if missing.reason is Reason.NO_SERIES else ""
        yield Problem(
            message, field=field.rstrip(":"), suggestion=hint, severity="error" if is_error else "warning"
        )


async def _never_matched(
    client: PrometheusClient, queue: QueueSpec, named: dict[str, QueryResult], target: str | None
) -> list[Problem]:
    """Under `onMissingSeries: zero` a typo reads as an empty queue. Only the past can tell them apart."""
    label = queue.series_label
    wanted = {label: target} if label and target and queue.target_label is None else {}
    which = f' with {label}="{target}"' if wanted else ""
    problems, now = [], time.time()
    for name, answer in named.items():
        if isinstance(answer, Missing) or name in ("heartbeat", "oldestAge"):
            continue
        if any(wanted.items() <= series.labels.items() for series in answer):
            continue
        past = await client.query_range(queue.queries()[name], now - _DAY, now, _STEP)
        if isinstance(past, Missing):
            found = f"matches no series{which}"
        elif any(wanted.items() <= series.labels.items() for series in past):
            continue
        else:
            found = f"has matched no series{which} in the last day"
        message = f"{found}, which onMissingSeries: zero reads as 0"
        hint = "check the metric's name and labels, unless the queue has not been used yet"
        problems.append(Problem(message, field=f"queue.{name}", suggestion=hint, severity="warning"))
    return problems
