"""What `explain` says of a template's queues, with `queue.each`."""

from collections.abc import Iterator

from autoscaler.cli.errors import CommandError
from autoscaler.cli.status.text import label_of
from autoscaler.cli.text import number, table, wrapped
from autoscaler.cli.waits import wait_in_a_cell, wait_in_words
from autoscaler.core.goals.wording import span
from autoscaler.core.model.readings import quoted
from autoscaler.telemetry.queues import EachStatus, OneQueueStatus
from autoscaler.telemetry.status import TargetStatus

_LABEL = 15


def longest_waiting(each: EachStatus, now: float, width: int | None) -> Iterator[str]:
    counts = "no data"
    if each.queues is not None:
        counts = (
            f"{each.queues:,} in all, {each.busy:,} with work, {each.unserved:,} of them without a worker"
        )
    yield from wrapped("", f"Queues, by the label {each.label}: {counts}", width, 2)
    rows = [
        (
            f"  {quoted(queue.name)}",
            number(queue.depth),
            wait_in_a_cell(_age(queue.oldest_item_at, now), queue.oldest_item_source),
            f"{queue.workers}/{queue.wanted}",
            queue.reason,
        )
        for queue in each.longest_waiting
    ]
    if rows:
        yield from table(
            [("  QUEUE", "WAITING", "OLDEST", "WORKERS", "REASON"), *rows], width, right=(1, 2, 3)
        )


def asked_queue(target: TargetStatus, each: EachStatus | None, name: str) -> OneQueueStatus:
    if each is None:
        raise CommandError(
            f"--queue is for a policy with queue.each, and that of {label_of(target)} has none"
        )
    if each.queue is None:
        cause = (
            f"the target has no data ({target.reason})"
            if each.queues is None
            else f"no series has that {each.label}"
        )
        raise CommandError(f"{label_of(target)} knows no queue {quoted(name)}: {cause}")
    return each.queue


def one_queue(target: TargetStatus, queue: OneQueueStatus, now: float, width: int | None) -> Iterator[str]:
    yield f"queue {quoted(queue.name)} of {label_of(target)} in namespace {target.namespace}"
    items = ["no data" if queue.depth is None else f"{number(queue.depth)} waiting"]
    if (age := _age(queue.oldest_item_at, now)) is not None:
        items.append(f"the oldest for {wait_in_words(age, queue.oldest_item_source)}")
    items += [] if queue.in_flight is None else [f"{number(queue.in_flight)} in flight"]
    unserved = _age(queue.unserved_since, now)
    none_for = "" if unserved is None else f", and none for {span(unserved)}"
    facts = [
        ("reason", queue.reason),
        ("items", ", ".join(items)),
        ("workers", f"{queue.workers} of {queue.wanted} wanted{none_for}"),
        *(("condition", f"{each.reason}: {each.message}") for each in queue.conditions),
    ]
    for label, text in facts:
        yield from wrapped(f"  {label:<{_LABEL}}", text, width)
    digits = max((len(str(stage.workers)) for stage in queue.stages), default=1)
    for stage in queue.stages:
        lead = f"  > {stage.stage:<{_LABEL - 2}} {stage.workers:>{digits}}  "
        yield from wrapped(lead, f"{stage.reason}: {stage.message}", width)


def _age(moment: float | None, now: float) -> float | None:
    return None if moment is None else max(round(now - moment), 0)
