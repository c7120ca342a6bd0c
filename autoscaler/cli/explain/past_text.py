"""The report of `explain --at`."""

from collections.abc import Iterator

from autoscaler.cli.explain.past import Change, Past, PastTarget
from autoscaler.cli.history.moments import Moment
from autoscaler.cli.text import number, table, wrapped
from autoscaler.cli.waits import wait_in_words
from autoscaler.core.goals.wording import span
from autoscaler.core.model.reasons import Reason

_LABEL = 15
# Prometheus shows a sample for five minutes after scraping has stopped.
_OLD_SAMPLE = 90.0


def past_lines(past: Past, clock: Moment, width: int | None) -> Iterator[str]:
    yield f"At {clock.show(past.time)} ({past.zone})"
    for target in past.targets:
        yield from ("", f"{target.kind.lower()}/{target.name} in namespace {target.namespace}")
        for label, text in _facts(target, past, clock):
            yield from wrapped(f"  {label:<{_LABEL}}", text, width)
        if not target.changes:
            yield from ("", "Its size and conditions did not change within 6 hours of that time.")
            continue
        rows = [(change.time, _row(change, clock)) for change in target.changes]
        rows.append((past.time, (f"> {clock.show_near(past.time)}", "", "", "the time asked for")))
        ordered = [row for _, row in sorted(rows, key=lambda row: row[0])]
        yield from (
            "",
            "Changes around it:",
            *table([("  TIME", "SIZE", "QUEUE", "REASON"), *ordered], width, right=(2,)),
        )


def _facts(target: PastTarget, past: Past, clock: Moment) -> Iterator[tuple[str, str]]:
    figures = target.figures

    def known(**texts: str) -> str:
        return ", ".join(
            text.format(number(figures[name])) for name, text in texts.items() if figures[name] is not None
        )

    yield (
        "policy",
        f"{target.policy}: {known(max='max {}')}, mode {target.mode}" + ", dry run" * target.dry_run,
    )
    yield "reason", target.reason
    yield "conditions", ", ".join(target.conditions) or "none"
    if past.paused:
        yield "paused", f"{' and '.join(past.paused)}, by the operator's config"
    yield "queue", known(depth="{} waiting", in_flight="{} in flight") or "no reading"
    if age := figures["oldest_item_age"]:
        goal = "" if figures["max_wait"] is None else f", and maxWait was {span(figures['max_wait'])}"
        yield "wait", f"the oldest item had waited {wait_in_words(age, target.wait_source)}{goal}"
    elif age is None and figures["depth"] and target.reason != Reason.FINISHED:
        yield "wait", "unknown"
    yield "size", known(wanted="{} wanted", desired="{} decided on")
    yield "pods", known(current="{} in all", ready="{} ready", gated="{} more gated")
    if figures["remaining_completions"] is not None:
        yield "completions", known(remaining_completions="{} left")
    if figures["budget_share"] is not None:
        yield "budget", f"{target.budget}: {known(budget_share='entitled to {} workers')}"
    if (eta := figures["eta_seconds"]) is not None:
        yield "ETA", clock.show_near(target.sampled_at + eta)
    if (deadline := figures["deadline"]) is not None:
        yield "deadline", clock.show_near(deadline)
    age = past.time - target.sampled_at
    yield (
        "scraped",
        f"{span(age)} before"
        + ", so scraping had stopped, and this may be out of date" * (age > _OLD_SAMPLE),
    )


def _row(change: Change, clock: Moment) -> tuple[str, str, str, str]:
    size = number(change.desired)
    if change.before != change.desired:
        size = f"{number(change.before)} -> {size}"
    if change.desired is None:
        notes = ["no policy holds it any more"]
    else:
        notes = [
            change.reason or "",
            *(f"{each} began" for each in change.began),
            *(f"{each} ended" for each in change.ended),
        ]
    return f"  {clock.show_near(change.time)}", size, number(change.depth), "; ".join(notes)
