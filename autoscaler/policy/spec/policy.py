"""The policy, and the rules between its sections."""

from functools import partial
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from autoscaler.policy.fields import common as f
from autoscaler.policy.fields.common import Section
from autoscaler.policy.fields.values import read_choice
from autoscaler.policy.problems import FieldError
from autoscaler.policy.spec.placeholder import is_placeholder
from autoscaler.policy.spec.sections import (
    BudgetClaim,
    Combine,
    Fallback,
    GoalSpec,
    Lifetime,
    Mode,
    NamedQueueSpec,
    QueueSpec,
    ScaleDown,
    ScaleUp,
    Window,
    WorkerSpec,
    check_bounds,
    field_in_queues,
)
from autoscaler.policy.spec.target import TargetSpec

MAX_WINDOWS = 50
MAX_QUEUES = 20
# Stands in for the goal of a policy whose queues have their own.
_NO_GOAL = GoalSpec.model_construct()


class Policy(Section):
    """How batch-autoscaler sizes a Job or another scalable object."""

    version: f.Version = Field(default=1, description="Format version.")
    target: TargetSpec = Field(description="What to scale.")
    queue: QueueSpec | None = Field(
        default=None, description="Required, but for a deadline on a Job's completions."
    )
    goal: GoalSpec = Field(
        default_factory=lambda: _NO_GOAL,
        exclude_if=lambda goal: goal == _NO_GOAL,
        description="The outcome to reach. Required, but with queues.",
    )
    queues: Annotated[tuple[NamedQueueSpec, ...], f.at_most(MAX_QUEUES)] = Field(
        default=(), max_length=MAX_QUEUES, description="Several queues, in place of queue and goal."
    )
    combine: Annotated[Combine, BeforeValidator(partial(read_choice, Combine))] = Field(
        default=Combine.SUM, description="The sum, or the highest, of the workers that each of queues needs."
    )
    spare: f.Count = Field(default=0, description="Workers on top of demand, within max.")
    worker: WorkerSpec = Field(default_factory=WorkerSpec, description="Hints about the workers.")
    min: f.Count | None = Field(
        default=None, description="Default: 0, but 1 for a resized Job without completions or of a CronJob."
    )
    max: f.Count = Field(description="The most workers for each target.")
    max_per_queue: f.PositiveCount | None = Field(
        default=None, description="With queue.each: the most workers of one queue. Default: max."
    )
    interval: Annotated[f.Duration, f.at_least(1, "s")] = Field(
        default=5.0, description="How often the queue is read."
    )
    tolerance: f.Fraction = Field(default=0.1, description="A goal this close to the last one is skipped.")
    scale_up: ScaleUp = Field(default_factory=ScaleUp, description="Limits on growing.")
    scale_down: ScaleDown = Field(default_factory=ScaleDown, description="Limits on shrinking.")
    fallback: Fallback | None = Field(default=None, description="What to do without data. Default: hold.")
    schedule: Annotated[tuple[Window, ...], f.at_most(MAX_WINDOWS)] = Field(
        default=(), max_length=MAX_WINDOWS, description="Windows of time that override the bounds."
    )
    budget: BudgetClaim | None = Field(default=None, description="A pool shared between policies.")
    dry_run: f.Flag = Field(default=False, description="Decide and report; change no target.")

    @property
    def mode(self) -> Mode:
        """The scale-down mode in force."""
        return self.scale_down.mode or (Mode.DRAIN if self.target.is_batch else Mode.IDLE)

    @property
    def all_queues(self) -> tuple[QueueSpec, ...]:
        """`queue` or `queues`, whichever it has."""
        return self.queues if self.queue is None else (self.queue,)

    @property
    def goals(self) -> tuple[GoalSpec, ...]:
        """`goal`, or those of `queues`."""
        return tuple([queue.goal for queue in self.queues]) if self.queues else (self.goal,)

    @property
    def lag(self) -> float:
        """The longest of its queues'."""
        if self.queue is not None:
            return self.queue.lag
        return max((queue.lag for queue in self.queues), default=0.0)

    def queue_fields(self) -> dict[str, QueueSpec]:
        """Its queues, by their fields in a file."""
        if self.queue is not None:
            return {"queue": self.queue}
        return {f"queues.{index}": queue for index, queue in enumerate(self.queues)}

    def named_queries(self) -> dict[str, str]:
        """Every query, under a name such as `depth` or, for one of `queues`, `urgent.depth`."""
        if self.queue is not None:
            return self.queue.queries()
        return {
            f"{each.name}.{name}": query for each in self.queues for name, query in each.queries().items()
        }

    def for_queue(self, queue: NamedQueueSpec) -> Self:
        """This policy as it would be with only that one of its `queues`."""
        return self.model_copy(update={"queue": queue, "goal": queue.goal, "queues": ()})

    @property
    def each(self) -> str | None:
        """`queue.each`."""
        return None if self.queue is None else self.queue.each

    def for_one_of_each(self, most: int) -> Self:
        """This policy as it holds for one value of `queue.each`, where all together may have `most`."""
        assert self.queue is not None
        changes = {
            "queue": self.queue.model_copy(update={"each": None}),
            "max": min(most, self.max_per_queue or most),
            "max_per_queue": None,
            "schedule": (),
            "scale_up": ScaleUp(stabilize=self.scale_up.stabilize),
            "budget": None,
        }
        return self.model_copy(update=changes)

    @model_validator(mode="after")
    def _check(self) -> Self:
        check_bounds(self.min, self.max)
        self._check_placeholders()
        self._check_launch()
        self._check_each()
        if self.queues:
            self._check_queues()
        else:
            self._check_goal()
        self._check_mode()
        for index, window in enumerate(self.schedule):
            if window.max is None and window.min is not None and window.min > self.max:
                raise FieldError(
                    f"{window.min} is above the policy's max ({self.max})",
                    "give the window a max too",
                    field=f"schedule.{index}.min",
                )
        return self

    def _check_placeholders(self) -> None:
        for field, queue in self.queue_fields().items():
            for name, query in queue.queries().items():
                if is_placeholder(query) and not self.dry_run:
                    raise FieldError(
                        "is a placeholder, not a query",
                        "fill it in before you remove dryRun",
                        field=f"{field}.{name}",
                    )

    def _check_launch(self) -> None:
        if not self.target.launch:
            return
        if self.goal.is_deadline:
            raise FieldError(
                "a deadline needs work that ends, and target.launch is for a queue that never does",
                "use goal.maxWait",
                field="goal.finishWithin" if self.goal.finish_by is None else "goal.finishBy",
            )
        for name, value in (("mode", self.scale_down.mode), ("maxPerMinute", self.scale_down.max_per_minute)):
            if value is not None:
                raise FieldError(
                    "launched workers exit by themselves, and none is removed",
                    "remove it",
                    field=f"scaleDown.{name}",
                )

    def _check_each(self) -> None:
        for index, queue in enumerate(self.queues):
            if queue.each is not None:
                hint = "use queue and goal in place of queues"
                raise FieldError("cannot be used within queues", hint, field=f"queues.{index}.each")
        if self.each is None:
            if self.max_per_queue is not None:
                raise FieldError("applies only with queue.each", "use max", field="maxPerQueue")
            return
        if not self.target.launch:
            hint = "set target.launch, or use queue.seriesLabel to give each of many targets its own queue"
            raise FieldError("launches Jobs for each queue from a CronJob", hint, field="queue.each")
        if self.target.selector is not None:
            raise FieldError("cannot be used with queue.each", "name one CronJob", field="target.selector")
        idle_workers = {
            "min": self.min,
            "spare": self.spare,
            **{f"schedule.{index}.min": window.min for index, window in enumerate(self.schedule)},
        }
        for field, workers in idle_workers.items():
            if workers:
                raise FieldError(
                    "with queue.each a worker serves one queue, so none can stand by for the next item",
                    "remove it, or give that queue a policy of its own",
                    field=field,
                )
        if self.fallback is not None:
            raise FieldError(
                "with queue.each the queues are known only from the data, so none is known without it",
                "remove it",
                field="fallback",
            )

    def _check_queues(self) -> None:
        for field, given in (("queue", self.queue is not None), ("goal", self.goal != _NO_GOAL)):
            if given:
                raise FieldError("cannot be used with queues", "move it into an entry of queues", field=field)
        for index, queue in enumerate(self.queues):
            try:
                self._check_among_queues(queue, self.queues[:index])
                self.for_queue(queue)._check_goal()
            except FieldError as error:
                field = field_in_queues(error.field, index)
                raise FieldError(error.message, error.suggestion, field=field) from None

    def _check_among_queues(self, queue: NamedQueueSpec, earlier: tuple[NamedQueueSpec, ...]) -> None:
        first = self.queues[0]
        if any(queue.name == other.name for other in earlier):
            raise FieldError(f"two queues are named {queue.name}", "rename one", field="queue.name")
        if queue.goal.is_deadline:
            raise FieldError(
                "a deadline is for a whole Job, not for one of its queues",
                "use itemsPerWorker or maxWait, or one queue whose queries add the others up",
                field="goal.finishWithin" if queue.goal.finish_by is None else "goal.finishBy",
            )
        sums_a_wait = self.combine is Combine.SUM and any(each.goal.max_wait for each in self.queues)
        if queue.in_flight is None and (queue.goal.max_wait or sums_a_wait):
            raise FieldError(
                "is required: maxWait must know how many of the workers each queue keeps busy",
                "add a query for the items being worked on",
                field="queue.inFlight",
            )
        is_split, first_is_split = queue.series_label is not None, first.series_label is not None
        if self.target.selector and (is_split, queue.target_label) != (first_is_split, first.target_label):
            raise FieldError(
                f"differs from queue {first.name}'s, so targets would share some queues and not others",
                "give every queue a seriesLabel and the same targetLabel, or none",
                field="queue.targetLabel" if is_split == first_is_split else "queue.seriesLabel",
            )

    def _check_goal(self) -> None:
        batch, queue = self.target.is_batch, self.queue
        if self.goal == _NO_GOAL:
            hint = "add it, with itemsPerWorker, maxWait, finishWithin or finishBy"
            raise FieldError("is required", hint, field="goal")
        if self.goal.is_deadline and self.spare:
            raise FieldError(
                "a deadline keeps no workers waiting", "raise goal.margin instead", field="spare"
            )
        if self.goal.is_deadline and not batch:
            raise FieldError(
                f"a deadline needs a Job or a CronJob, and a {self.target.kind} never finishes",
                "use goal.maxWait",
                field="goal.finishWithin" if self.goal.finish_by is None else "goal.finishBy",
            )
        if self.worker.lifetime is Lifetime.ONE_ITEM and self.target.kind in ("Deployment", "StatefulSet"):
            raise FieldError(
                f"a {self.target.kind} restarts a worker that exits",
                "use long-lived",
                field="worker.lifetime",
            )
        if queue is None:
            if not self.goal.is_deadline:
                raise FieldError(
                    "is required for this goal", "add a query for the items waiting", field="queue.depth"
                )
            return
        long_lived = self.worker.lifetime is Lifetime.LONG_LIVED or (
            self.worker.lifetime is None and not batch
        )
        if self.goal.max_wait is not None and long_lived and (lacking := self.lacking_for_long_lived()):
            raise FieldError(
                "these queries cannot tell how fast long-lived workers get through items",
                f"add {lacking}",
                field="goal.maxWait",
            )

    def lacking_for_long_lived(self) -> str:
        """The queries to add before the pace of long-lived workers can be known; empty if none."""
        lacking, queues = [], self.all_queues
        if not self._reads_in_flight:
            lacking.append("queue.inFlight")
        if not (queues and all(queue.throughput for queue in queues)) and self.worker.item_duration is None:
            lacking.append("queue.throughput (or a worker.itemDuration hint)")
        return " and ".join(lacking)

    @property
    def _reads_in_flight(self) -> bool:
        return bool(self.all_queues) and all(queue.in_flight for queue in self.all_queues)

    def _check_mode(self) -> None:
        field = "scaleDown.mode"
        if self.target.elastic and self.mode is not Mode.IMMEDIATE:
            raise FieldError(
                "removes the highest indexes, running or not",
                f"set {field}: immediate",
                field="target.elastic",
            )
        if self.target.elastic and (not self.min or any(0 in (w.min, w.max) for w in self.schedule)):
            raise FieldError(
                "at 0 completions the Job would be marked complete",
                "set min to at least 1, in every schedule window too",
                field="target.elastic",
            )
        if self.mode is Mode.DRAIN and not self.target.is_batch:
            raise FieldError("drain applies only to Jobs", "use idle or immediate", field=field)
        if self.mode is Mode.IDLE and not self._reads_in_flight:
            query = "inFlight to every queue" if self.queues else "queue.inFlight"
            raise FieldError(
                f"nothing says which workers of this {self.target.kind} are busy",
                f"add {query}, or set {field}: immediate to let a shrink interrupt work",
                field=field,
            )
