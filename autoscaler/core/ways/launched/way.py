"""Launched Jobs: growing is creating Jobs, and shrinking is creating none."""

import math

from msgspec.structs import replace

from autoscaler.core.budget.charges import Charge
from autoscaler.core.goals.wording import span
from autoscaler.core.model.actions import Action
from autoscaler.core.model.decision import Decision, Stage, Step, Summary
from autoscaler.core.model.draft import Count, Draft
from autoscaler.core.model.history import RATE_PERIOD
from autoscaler.core.model.now import Now
from autoscaler.core.model.observation import Finding, Observation, Target, is_one_item
from autoscaler.core.model.readings import whole
from autoscaler.core.model.reasons import Reason
from autoscaler.core.ways.launched import brake as brakes
from autoscaler.core.ways.launched import obstacles
from autoscaler.core.ways.launched.jobs import State, take_census
from autoscaler.core.ways.launched.model import (
    Brake,
    ExpireJobs,
    Launch,
    LaunchMemory,
    Template,
    WithdrawJobs,
    WorkerJob,
)
from autoscaler.core.ways.stuck_drain import report_stuck_drain
from autoscaler.core.ways.way import Way
from autoscaler.policy import Policy

# No decision is made while Jobs are being created, which takes a second for this many.
LAUNCH_AT_ONCE = 50


class LaunchedJobs(Way):
    """A worker is a Job, which ends by itself."""

    memory: LaunchMemory

    def __init__(
        self,
        policy: Policy,
        observation: Observation,
        target: Target,
        now: Now,
        template: Template,
        memory: LaunchMemory | None,
    ) -> None:
        self._template, self._census = template, take_census(target, template, now)
        self._to_withdraw: list[WorkerJob] = []
        target = self._census.target
        if memory is None:  # Only a recent launch can have used up a rate limit.
            target = replace(target, ever_resized=now.stamp - template.launched_at < RATE_PERIOD)
        super().__init__(policy, observation, target, now)
        self.memory = memory or LaunchMemory(template.revision, target.size)
        if self.memory.revision != template.revision:
            self.memory = LaunchMemory(template.revision, self.memory.level, Brake(since=now.stamp))

    def problem(self) -> Finding | None:
        problem = self._template.problem
        return None if problem is None else Finding(Reason.INVALID_TEMPLATE, problem)

    def count(self, hold: Finding | None) -> Count:
        template, size, workers = self._template, self.target.size, self.target.workers
        if hold is not None:
            self.memory = LaunchMemory(template.revision, size)
        # Growth is counted as its Jobs appear, so neither a lost reply nor a refusal miscounts it.
        if grown := max(size - self.memory.level, 0):
            self.memory = replace(self.memory, level=size)
        known_since = template.exits_known_since
        if not is_one_item(self.policy, self.target):  # One that has succeeded found the queue empty.
            known_since = max([known_since, *(end.at for end in workers.finishes if end.succeeded)])
        return Count(
            size,
            lacking=max(len(self._census.jobs[State.NEW]) - workers.held, 0) * workers.known,
            # In a busy stream, some new Job is always without its pod.
            arrivals=workers.started if workers.unschedulable else template.pods_created,
            in_use=size,
            level=self.memory.level,
            grown=grown,
            exits_known_since=known_since,
            last_start=template.launched_at,
            inert=obstacles.count_inert(self._census, template),
        )

    def restrain(self, draft: Draft) -> None:
        """Neither `min` nor a pin is worth an endless run of failures."""
        if draft.left_alone:
            return
        known = self.memory
        if self.policy.dry_run:  # The items in flight are then another scaler's.
            draft.conditions = [
                each for each in draft.conditions if each.reason is not Reason.ITEMS_ABANDONED
            ]
        obstacles.report_obstacles(draft, self._census, self.now)
        brake = self._apply_brake(draft)
        draft.add(obstacles.keep_few_waiting(draft, self._census, self._template))
        level = min(known.level, max(draft.workers, self.target.size))
        draft.history = draft.history.with_change(level - known.level, self.now.stamp)
        self.memory = replace(known, level=level, brake=brake)

    def charge(self, draft: Draft) -> Charge:
        wanted, size = (
            0 if draft.left_alone else draft.workers,
            max(self.target.size, self.target.pending.size),
        )
        return Charge(wanted, size, filled_to=None, fixed=draft.left_alone, ever_resized=True)

    def step(self, draft: Draft) -> None:
        size = self.target.size
        if draft.workers < size:
            message = f"{draft.workers} wanted; {size} Jobs are unfinished, and no worker is ever stopped"
            draft.add(Stage(Step.FLOOR, size, Reason.DRAINING, message))
        report_stuck_drain(self.policy, draft, "make workers exit when they find no item", self.now, math.inf)
        if not draft.left_alone and not self.policy.dry_run and self.target.workers.known:
            self._choose_withdrawals(draft)

    def summary(self) -> Summary:
        figures = {"launched_jobs_total": self._template.launched, "failed_jobs_total": self._template.failed}
        return Summary("a template", "unfinished Jobs", "launch", figures=figures)

    def actions(self, decision: Decision) -> list[Action]:
        if self.policy.dry_run or decision.left_alone:
            return []
        actions: list[Action] = [ExpireJobs(decision)] if self._template.to_expire else []
        if self._to_withdraw and self.now.reached(self.target.pending.pods_retry_at):
            actions.append(WithdrawJobs(decision, tuple(self._to_withdraw[:LAUNCH_AT_ONCE])))
        size = min(decision.desired, self.target.size + LAUNCH_AT_ONCE)
        if size > self.target.size and self.now.reached(self.target.pending.retry_at):
            actions.append(Launch(decision, size, only_replaces=size <= self.memory.level))
        return actions

    def _apply_brake(self, draft: Draft) -> Brake:
        workers = self.target.workers
        brake = brakes.judge(
            self.memory.brake, whole(draft.queue), workers.finishes, workers.running_since, self.now
        )
        if brakes.is_on(brake) and (draft.workers or brake.depth):
            self._hold_back(draft, brake)
        return brake

    def _choose_withdrawals(self, draft: Draft) -> None:
        known, census = self.memory, self._census
        overdue = obstacles.overdue_jobs(draft, census, known.withdrawals, self.now)
        if any(job.created_at > known.withdrawn_at for job in overdue):
            withdrawals, obstacle = known.withdrawals + 1, obstacles.warning_of(draft)
            self.memory = replace(
                known, withdrawals=withdrawals, withdrawn_at=self.now.stamp, obstacle=obstacle
            )
        elif known.withdrawals and (not draft.workers or self._has_started_since(known.withdrawn_at)):
            all_run = self.target.workers.running == self.target.size
            self.memory = replace(known, withdrawals=0 if all_run else known.withdrawals, obstacle=None)
        elif known.obstacle and obstacles.warning_of(draft) is None:
            draft.conditions.append(known.obstacle)  # Or it would vanish with each Job that is replaced.
        in_the_way = obstacles.jobs_in_the_way(draft, census, self._template)
        self._to_withdraw = list(dict.fromkeys((*in_the_way, *overdue)))

    def _has_started_since(self, moment: float) -> bool:
        workers = self.target.workers
        starts = (*workers.running_since, *(end.began for end in workers.ended_since(moment)))
        return any(began is not None and began > moment for began in starts)

    def _hold_back(self, draft: Draft, brake: Brake) -> None:
        pause, size = brakes.pause(brake), self.target.size
        if brake.failed:
            reason, cause = (
                Reason.WORKERS_FAILING,
                "workers fail and the queue does not move; read their logs",
            )
        elif brake.depth:
            reason, cause = (
                Reason.WORKERS_EXITING,
                "workers exit and leave the items waiting; read their logs",
            )
        else:
            reason = Reason.WORKERS_EXITING
            cause = "workers exit at once, with no item known to wait; min and spare need workers that stay"
        finding = Finding(reason, f"{cause}. The next try comes {span(pause)} after the last")
        draft.conditions.append(finding)
        is_due = self.now.reached(max(brake.since, self._template.launched_at) + pause)
        if is_due and brake.depth is None and not brake.failed:
            return  # The fallback's workers may be doing their work.
        if draft.workers > size + is_due or (draft.workers == size and not size):
            draft.add(Stage(Step.BRAKE, size + is_due, reason, finding.message))
