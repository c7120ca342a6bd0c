"""One pass over the targets that share a queue: observe, `core.decide`, apply, report."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from autoscaler.controller.cluster.pod_set import REMEMBER_FINISHES
from autoscaler.controller.kinds.adapter import Workload
from autoscaler.controller.reconcile.active_policy import ActivePolicy
from autoscaler.controller.reconcile.budget import Budget
from autoscaler.controller.reconcile.target_state import TargetState
from autoscaler.core.decide import decide
from autoscaler.core.goals.estimates.learning import Learned
from autoscaler.core.model.observation import Observation, Target
from autoscaler.core.model.readings import Missing, Reading, says_the_same
from autoscaler.core.model.workers import Workers
from autoscaler.core.plan import History
from autoscaler.policy import Policy

# A queue of thousands rests between passes, so that its pods' events cannot take the whole core.
_MANY_TARGETS = 20
_REST_PER_TARGET = 0.0005
# Those of `queue.each` count as targets, but their places stand empty meanwhile.
_LONGEST_REST_FOR_QUEUES = 1.0


class QueueMemory(NamedTuple):
    """What outlasts a queue's targets, for a CronJob's next run."""

    learned: Learned = Learned()
    departed: tuple[Target, ...] = ()  # With only their recent finishes.


class Reconciler:
    """The owner of one queue's targets. Watches and ticks only enqueue it."""

    __slots__ = (
        "_active",
        "_budget",
        "_is_settled",
        "_on_tick",
        "_paused",
        "_reading",
        "_rest_until",
        "_states",
        "_terms",
        "_timer",
        "memory",
        "pods_changed_at",
    )

    def __init__(self, active: ActivePolicy, memory: QueueMemory, reading: Reading | Missing | None) -> None:
        self.memory = memory
        self.pods_changed_at = 0.0
        self._active = active
        self._reading = reading
        self._states: dict[str, TargetState] = {}
        self._budget: Budget | None = active.budget
        self._terms = active.terms
        self._paused = active.services.reloader.config.paused
        self._is_settled = self._on_tick = False
        self._rest_until = 0.0
        self._timer = active.services.timer(self._wake)

    @property
    def targets(self) -> int:
        return len(self._states)

    @property
    def is_idle(self) -> bool:
        """Whether its queue was empty, and nothing has happened since."""
        queue = self._reading
        return self._is_settled and isinstance(queue, Reading) and not queue.depth and not queue.in_flight

    def add(self, state: TargetState) -> None:
        self._states[state.workload.ref.uid] = state
        self._keep_departed(each for each in self.memory.departed if each.uid != state.workload.ref.uid)
        state.join(self._active)
        self._join_budget(state)
        self.enqueue(urgent=False)

    def remove(self, state: TargetState, *, for_good: bool) -> None:
        """Unless `for_good`, another reconciler is about to add it."""
        workload, policy = state.workload, self._active.policy
        del self._states[workload.ref.uid]
        state.leave()
        if self._budget is not None:
            self._budget.leave(workload)
        if policy is not None and workload.pods is not None and not workload.pods.is_quiet:
            last = workload.observe(policy, self._active.services.clock.now())
            if finishes := last.workers.finishes:
                self._forget_departed(policy)
                self._keep_departed(
                    (*self.memory.departed, replace(last, workers=Workers(finishes=finishes)))
                )
        if for_good:
            state.abandon()
        if self._states:
            self.enqueue(urgent=False)
        else:
            self._timer.cancel()  # It may be set for an ETA hours away, and would keep us in memory.

    def follow_policy(self) -> None:
        """Call when the policy's budget or terms, or the operator's config, may have changed."""
        if self._paused != (paused := self._active.services.reloader.config.paused):
            self._paused = paused
            self.enqueue(urgent=False)
        if self._terms == self._active.terms:
            return
        old, self._budget, self._terms = self._budget, self._active.budget, self._active.terms
        for state in self._states.values():
            if old is not None:
                old.leave(state.workload)
            self._join_budget(state)
        self.enqueue(urgent=False)

    def forget(self) -> None:
        """Another process has been deciding meanwhile."""
        for state in self._states.values():
            state.forget()
            self._join_budget(state)

    def _join_budget(self, state: TargetState) -> None:
        if self._budget is not None and self._terms is not None:
            self._budget.join(state.workload, self, self._terms)

    def drop_reading(self) -> None:
        self._reading = None

    def tick(self, reading: Reading | Missing | None) -> None:
        unchanged = self._is_settled and says_the_same(reading, self._reading)
        self._reading = reading
        if not unchanged:
            self._on_tick = True
            self.enqueue(urgent=False)

    def target_changed(self, workload: Workload, *, pods: bool) -> None:
        if pods:
            self.pods_changed_at = self._active.services.clock.now()
        if not self._active.services.role.active:
            workload.take_deleted_pods()  # Or they would pile up on a standby.
        state = self._states.get(workload.ref.uid)  # A template lets go of its pods as it is removed.
        decision = state.report.decision if state else None
        shrinking = decision is not None and decision.wanted < decision.current
        self.enqueue(urgent=shrinking or workload.job.runs_to_completion)

    def enqueue(self, *, urgent: bool) -> None:
        self._is_settled = False
        services = self._active.services
        if services.role.active:
            services.work.enqueue(self._active.namespace, self, urgent=urgent)

    def can_decide(self) -> bool:
        policy = self._active.policy
        has_reading = self._reading is not None or (policy is not None and not policy.all_queues)
        is_held = self._active.namespace in self._active.services.work.held
        return has_reading and bool(self._states) and not is_held and self._active.can_decide()

    def reconcile(self) -> None:
        policy, now = self._active.policy, self._active.services.clock.now()
        if now < self._rest_until:
            self._timer.set(self._rest_until)
            return
        states = list(self._states.values())
        if len(states) > _MANY_TARGETS:
            # Finished Jobs pile up on a queue, and must not slow the drain steps of those that still run.
            relevant = [state for state in states if not state.is_over]
            self._rest_until = now + _REST_PER_TARGET * max(len(relevant) - _MANY_TARGETS, 0)
            states = states if self._on_tick or not relevant else relevant
        elif isinstance(self._reading, Reading) and self._reading.busy_queues:
            rest = _REST_PER_TARGET * (len(self._reading.busy_queues) - _MANY_TARGETS)
            self._rest_until = now + min(rest, _LONGEST_REST_FOR_QUEUES)
        for state in states:
            state.catch_up(now)
        must_divide = self._budget is not None and self._budget.is_due
        if (
            policy
            and self.can_decide()
            and (must_divide or not all(state.is_in_flux(now) for state in states))
        ):
            self._pass(policy, states, now)

    def _pass(self, policy: Policy, states: list[TargetState], now: float) -> None:
        services, budget = self._active.services, self._budget
        observation = self._observe(policy, states, now)
        histories = {state.workload.ref.uid: state.history for state in states if state.history}
        history, ledger = (
            History(histories, self.memory.learned),
            budget.ledger(self._terms) if budget else None,
        )

        plan = decide(policy, observation, history, now, ledger)

        self.memory, self._is_settled = (
            QueueMemory(plan.history.learned, self.memory.departed),
            plan.is_settled,
        )
        self._on_tick = self._on_tick and len(plan.decisions) < len(states)
        for state in states:
            state.history = plan.history.targets.get(state.workload.ref.uid)
        if budget is not None and ledger is not None:
            budget.enter(ledger, plan.accounts, self, now)
        for decision in plan.decisions:
            self._states[decision.target.uid].record(decision)
        for action in plan.actions:
            self._states[action.decision.target.uid].apply(action)
        if plan.look_again_at is not None:
            self._timer.set(plan.look_again_at)
        if services.on_decision is not None:
            services.on_decision(policy, observation, history, now, plan)

    def _observe(self, policy: Policy, states: list[TargetState], now: float) -> Observation:
        services = self._active.services
        self._forget_departed(policy)
        return Observation(
            self._reading,
            tuple(state.observe(policy, now) for state in states),
            services.lag_in(self._active.namespace),
            self.memory.departed,
            self._active.hold,
            services.role.took_over_at,
            self._on_tick,
            services.clock.wall_offset(),
            services.settings.dry_run,
            creates_slowly=True,
        )

    def _forget_departed(self, policy: Policy) -> None:
        if self.memory.departed:
            since = self._active.services.clock.now() - REMEMBER_FINISHES - policy.lag
            self._keep_departed(
                each for each in self.memory.departed if each.workers.finishes[-1].at >= since
            )

    def _keep_departed(self, departed: Iterable[Target]) -> None:
        self.memory = QueueMemory(self.memory.learned, tuple(departed))

    def _wake(self) -> None:
        self.enqueue(urgent=True)
