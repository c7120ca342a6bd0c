"""The sections of a policy: frozen values, each checked by itself. Durations are seconds."""

import datetime
from enum import StrEnum
from functools import partial
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from autoscaler.policy.fields import common as f
from autoscaler.policy.fields.common import Section
from autoscaler.policy.fields.values import is_same_cron, read_choice
from autoscaler.policy.problems import FieldError


class Mode(StrEnum):
    """A scale-down mode: which pods a shrink may remove."""

    DRAIN = "drain"
    IDLE = "idle"
    IMMEDIATE = "immediate"


class Lifetime(StrEnum):
    """How long a worker lives: for one item, or for many."""

    ONE_ITEM = "one-item"
    LONG_LIVED = "long-lived"


class OnMissingSeries(StrEnum):
    """What an absent series means: no data, or zero."""

    HOLD = "hold"
    ZERO = "zero"


class Combine(StrEnum):
    """How the workers that each of several queues needs become one number."""

    SUM = "sum"
    MAX = "max"


_read_series_label = f.matching(r"[^\s{}(),=\"'`]{1,128}", "a Prometheus label's name")


class QueueSpec(Section):
    """The queries that describe a queue."""

    depth: f.Query = Field(description="PromQL: items waiting.")
    in_flight: f.Query | None = Field(
        default=None, description="PromQL: items being worked on. A pod label says which pods are busy."
    )
    throughput: f.Query | None = Field(default=None, description="PromQL: items finished a second.")
    oldest_age: f.Query | None = Field(
        default=None, description="PromQL: the age in seconds of the oldest waiting item."
    )
    source: f.Name = Field(default="default", description="A Prometheus named in the operator's config.")
    series_label: Annotated[str, BeforeValidator(_read_series_label)] | None = Field(
        default=None, description="One query for many targets: the label that tells their series apart."
    )
    target_label: f.LabelKey | None = Field(
        default=None, description="The target's label that seriesLabel must equal. Default: its name."
    )
    each: Annotated[str, BeforeValidator(_read_series_label)] | None = Field(
        default=None, description="With target.launch: a label, each of whose values is a queue of its own."
    )
    on_missing_series: Annotated[OnMissingSeries, BeforeValidator(partial(read_choice, OnMissingSeries))] = (
        Field(default=OnMissingSeries.HOLD, description="What an absent series means. zero needs heartbeat.")
    )
    heartbeat: f.Query | None = Field(default=None, description="A bare selector: absent or 0 means no data.")
    max_age: f.PositiveDuration | None = Field(default=None, description="Older samples are no data.")
    lag: f.Duration = Field(default=0.0, description="How much older than its scrape the exporter's data is.")

    def queries(self) -> dict[str, str]:
        """Those that are set, by their names in a file."""
        queries = {
            "depth": self.depth,
            "inFlight": self.in_flight,
            "throughput": self.throughput,
            "oldestAge": self.oldest_age,
            "heartbeat": self.heartbeat,
        }
        return {name: query for name, query in queries.items() if query is not None}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.on_missing_series == "zero" and self.heartbeat is None:
            raise FieldError(
                "zero would read an exporter's outage as an empty queue",
                'add queue.heartbeat, such as up{job="rabbitmq"}',
                field="onMissingSeries",
            )
        if self.each is not None and self.series_label is not None:
            raise FieldError("cannot be used with queue.each", "remove it", field="seriesLabel")
        if self.target_label is not None and self.series_label is None:
            raise FieldError("has nothing to be compared with", "add queue.seriesLabel", field="targetLabel")
        return self


class FinishBy(Section):
    """A deadline as a time of day."""

    time: f.TimeOfDay = Field(description="A time of day.")
    timezone: f.Timezone = Field(default=datetime.UTC, description="An IANA time zone. Default: UTC.")


class GoalSpec(Section):
    """The outcome to reach: a ratio, a wait or a deadline."""

    items_per_worker: f.Positive | None = Field(
        default=None, description="Run ceil((depth + inFlight) / this) workers."
    )
    max_wait: f.PositiveDuration | None = Field(default=None, description="Start items within this time.")
    percentile: f.Percentile = Field(default=99.0, description="The percentage of items that maxWait covers.")
    finish_within: f.PositiveDuration | None = Field(
        default=None, description="Finish the Job this long after its start."
    )
    finish_by: FinishBy | None = Field(
        default=None, description="Finish the Job by the first such time after its start."
    )
    margin: f.Fraction = Field(default=0.1, description="How early to aim to finish, as a share of the time.")

    @property
    def is_deadline(self) -> bool:
        return self.finish_within is not None or self.finish_by is not None

    @model_validator(mode="after")
    def _check(self) -> Self:
        goals = {
            "itemsPerWorker": self.items_per_worker,
            "maxWait": self.max_wait,
            "finishWithin": self.finish_within,
            "finishBy": self.finish_by,
        }
        given = [name for name, value in goals.items() if value is not None]
        if not given:
            raise FieldError("states no goal", f"add one of {', '.join(goals)}")
        if len(given) > 1:
            raise FieldError(f"cannot be used with goal.{given[0]}", "keep exactly one goal", field=given[1])
        return self


class NamedQueueSpec(QueueSpec):
    """One of a policy's several queues, with a goal of its own."""

    name: f.Name = Field(description="What explain and the metrics call it.")
    goal: GoalSpec = Field(description="The outcome to reach for this queue: itemsPerWorker or maxWait.")


def field_in_queues(field: str, index: int) -> str:
    """Where a field of `queue` or `goal` lies for one of `queues`."""
    section, dot, rest = field.partition(".")
    return {"queue": f"queues.{index}{dot}{rest}", "goal": f"queues.{index}.{field}"}.get(section, field)


class WorkerSpec(Section):
    """Hints about the workers, and how long they live."""

    lifetime: Annotated[Lifetime, BeforeValidator(partial(read_choice, Lifetime))] | None = Field(
        default=None, description="Default: one-item with completions or launch, else long-lived."
    )
    concurrency: f.PositiveCount = Field(default=1, description="Items that one worker handles at once.")
    item_duration: f.PositiveDuration | None = Field(
        default=None, description="How long an item takes; used until it is measured."
    )
    startup: f.Duration | None = Field(
        default=None, description="How long a worker takes to start; used until it is measured."
    )


class ScaleUp(Section):
    """Limits on how soon and how fast a target grows."""

    stabilize: f.Duration = Field(default=0.0, description="Grow only to the lowest goal of this window.")
    max_per_minute: f.RateField | None = Field(default=None, description="A count, or a percentage.")


class ScaleDown(Section):
    """Limits on how soon and how fast a target shrinks, and which pods may go."""

    stabilize: f.Duration = Field(default=60.0, description="Shrink only to the highest goal of this window.")
    max_per_minute: f.RateField | None = Field(default=None, description="A count, or a percentage.")
    mode: Annotated[Mode, BeforeValidator(partial(read_choice, Mode))] | None = Field(
        default=None, description="Which pods may go. Default: drain for Jobs, else idle given inFlight."
    )


class Fallback(Section):
    """What to run once data has been missing for long."""

    after: f.Duration = Field(description="How long data must have been missing.")
    workers: f.Count = Field(description="Run at least this many workers from then on.")


class Window(Section):
    """A recurring period with bounds of its own."""

    cron: f.Cron = Field(description="When the window opens: minute, hour, day, month, weekday.")
    duration: f.PositiveDuration | None = Field(default=None, description="How long it stays open.")
    end: f.Cron | None = Field(default=None, description="When it closes, in place of duration.")
    timezone: f.Timezone = Field(default=datetime.UTC, description="An IANA time zone. Default: UTC.")
    min: f.Count | None = Field(default=None, description="Replaces the policy's min while open.")
    max: f.Count | None = Field(default=None, description="Replaces the policy's max while open.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.duration is None and self.end is None:
            raise FieldError("is required", "add it, or end", field="duration")
        if self.duration is not None and self.end is not None:
            raise FieldError("cannot be used with duration", "keep one of them", field="end")
        if self.end is not None and is_same_cron(self.cron, self.end):
            raise FieldError(
                "is the same as cron, so the window would never close",
                "give another time, or set the policy's own min and max",
                field="end",
            )
        if self.min is None and self.max is None:
            raise FieldError("changes nothing", "add min or max")
        check_bounds(self.min, self.max)
        return self


class BudgetClaim(Section):
    """A policy's claim on a shared budget."""

    name: f.Name = Field(description="A budget named in the operator's config.")
    cost: f.Positive = Field(default=1.0, description="The units that one worker takes.")
    priority: f.Integer = Field(default=0, description="Higher is served first.")
    weight: f.Positive = Field(default=1.0, description="The share within one priority.")
    priority_when_at_risk: f.Integer | None = Field(
        default=None, description="The priority of the workers that a deadline needs. Default: priority."
    )

    @property
    def raised_priority(self) -> int | None:
        """`priorityWhenAtRisk`, if it makes a difference."""
        return None if self.priority_when_at_risk == self.priority else self.priority_when_at_risk

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.priority_when_at_risk is not None and self.priority_when_at_risk < self.priority:
            raise FieldError(
                f"is below priority ({self.priority})", "raise or remove it", field="priorityWhenAtRisk"
            )
        return self


def check_bounds(lowest: int | None, highest: int | None) -> None:
    if lowest is not None and highest is not None and lowest > highest:
        raise FieldError(f"{lowest} is above max ({highest})", "lower min or raise max", field="min")
