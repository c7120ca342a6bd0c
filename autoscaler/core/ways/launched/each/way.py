"""Many queues: each says what it wants, the template's limits cut the sum, and they take turns."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from msgspec.structs import asdict, replace

from autoscaler.core.budget.service import Party, Standing, record_service
from autoscaler.core.budget.turns import share_out
from autoscaler.core.demand import bounds as limits
from autoscaler.core.demand import capacity, pauses, smoothing
from autoscaler.core.goals.estimates.learning import Learned
from autoscaler.core.goals.wording import span
from autoscaler.core.model.actions import Action
from autoscaler.core.model.decision import Decision, Stage, Step, Summary
from autoscaler.core.model.draft import Draft
from autoscaler.core.model.now import Now
from autoscaler.core.model.observation import Finding, Observation, Target, is_one_item
from autoscaler.core.model.oldest import OldestItem, oldest_among
from autoscaler.core.model.readings import Missing, Reading, quoted
from autoscaler.core.model.reasons import Reason
from autoscaler.core.watchdog import PATIENCE
from autoscaler.core.ways.launched.each.model import QueuePlan, QueuesMemory, QueuesSummary, stages_of
from autoscaler.core.ways.launched.each.plans import Planner
from autoscaler.core.ways.launched.model import Brake, Launch, LaunchMemory, Template
from autoscaler.core.ways.launched.way import LaunchedJobs
from autoscaler.core.ways.stuck_drain import STUCK_AFTER
from autoscaler.core.ways.way import Decide
from autoscaler.policy import Policy

# Places are overdue when no worker has ended in so many of their usual lives.
OVERDUE_LIVES = 2
_UNSERVED = Standing()


class JobsForEachQueue(LaunchedJobs):
    """A worker is a Job that works on one queue. What keeps Jobs from running is dealt with for all."""

    def __init__(
        self,
        policy: Policy,
        observation: Observation,
        target: Target,
        now: Now,
        template: Template,
        memory: LaunchMemory | None,
    ) -> None:
        super().__init__(policy, observation, target, now, template, memory)
        known = memory.of_queues if memory else None
        self._queues = known if isinstance(known, QueuesMemory) else QueuesMemory()
        self._observed = target
        self._granted: dict[str, int] = {}

    def find_own_demand(self, draft: Draft, learned: Learned, decide: Decide) -> bool:
        if draft.left_alone:
            self._queues = QueuesMemory()
            return False
        draft.queue, draft.item_duration = self.observation.queue, learned.item_duration
        pin = draft.target.annotations.pinned
        self._plan(decide, learned, draft.bounds.max if pin is None else pin)
        capacity.note_stuck_workers(draft, self.now)
        self._add_up(draft)
        level, useful = draft.count.level or 0, draft.workers
        draft.add(smoothing.limit_rate(max(useful, level), level, draft.history, self.policy, self.now))
        # Failing pods may be one queue's, and must not hold up the others.
        if draft.stuck is not None and draft.stuck.reason is not Reason.PODS_FAILING:
            draft.add(capacity.stop_growth(draft))
        if pin is None:
            draft.add(limits.within_bounds(draft.workers, draft.bounds))
        elif draft.workers >= pin:
            draft.add(limits.pinned(draft.target))
        draft.add(pauses.within_pauses(draft, useful))
        return True

    def step(self, draft: Draft) -> None:
        if not draft.left_alone:
            self._take_turns(draft.workers)
            self._report_starvation(draft)
        super().step(draft)
        first = {each.reason: each for each in reversed(draft.conditions)}
        draft.conditions = [each for each in draft.conditions if first[each.reason] is each]

    def summary(self) -> Summary:
        return QueuesSummary(**asdict(super().summary()), plans=self._queues.plans, granted=self._granted)

    def actions(self, decision: Decision) -> list[Action]:
        actions, plans = super().actions(decision), self._queues.plans
        if actions and isinstance(launch := actions[-1], Launch):
            # If not all can be launched at once, each queue has its first before any has its second.
            places = [
                (n, name) for name, size in self._granted.items() for n in range(plans[name].size, size)
            ]
            queues = tuple(name for _, name in sorted(places)[: launch.size - launch.before])
            actions[-1:] = (
                [replace(launch, size=launch.before + len(queues), queues=queues)] if queues else []
            )
        return actions

    def _apply_brake(self, draft: Draft) -> Brake:
        """Each queue has applied its own. Here is what they have to say that the template has not."""
        draft.conditions.extend(_conditions(self._queues.plans, {each.reason for each in draft.conditions}))
        return self.memory.brake

    def _plan(self, decide: Decide, learned: Learned, most: int) -> None:
        known, target, template = self._queues, self._observed, self._template
        premises = (self.policy, most, template.revision, target.annotations, target.workers.known)
        afresh = premises != known.premises
        policy = self.policy.for_one_of_each(most) if afresh or known.policy is None else known.policy
        planner = Planner(decide, policy, self.observation, target, template, learned, self.now)
        lives = [end.at - end.began for end in target.workers.finishes[-20:] if end.began is not None]
        plans = planner.plan(known.plans, afresh=afresh)
        self._remember(
            QueuesMemory(premises, policy, plans, known.services, max(lives, default=known.longest_life))
        )

    def _add_up(self, draft: Draft) -> None:
        queue, plans, size = draft.queue, self._queues.plans, self.target.size
        if isinstance(queue, Missing):
            if queue.reason is not Reason.AWAITING_DATA:
                draft.conditions.append(Finding(queue.reason, queue.detail))
            draft.missing = queue
            draft.add(Stage(Step.GOAL, size, queue.reason, f"holding: {queue.detail}"))
            return
        assert queue is not None
        if queue.gap is not None:
            draft.conditions.append(Finding(queue.gap.reason, queue.gap.detail))
        draft.oldest = _oldest(plans)
        busy = len(queue.busy_queues or ())
        if not plans:
            message = f"none of {len(queue.empty_queues):,} queues has items"
            draft.add(Stage(Step.GOAL, 0, Reason.QUEUE_EMPTY, message))
            return
        wanted = sum(plan.wanted for plan in plans.values())
        lacking = sum(plan.wanted - plan.size for plan in plans.values() if plan.wanted > plan.size)
        message = (
            f"{busy:,} of {busy + len(queue.empty_queues):,} queues have work, and want {wanted:,} workers"
        )
        if lacking and size + lacking > wanted:  # Workers that one queue could spare are no use to another.
            message, wanted = f"{message} beside {size + lacking - wanted} that are finishing", size + lacking
        name = max(plans, key=lambda name: (plans[name].wanted, name in (queue.busy_queues or ())))
        last = stages_of(plans[name], self.policy)[-1]
        message += f"; most is for {quoted(name)}: {last.message}" if busy else ""
        draft.add(Stage(Step.GOAL, wanted, last.reason, message))

    def _take_turns(self, total: int) -> None:
        known, now = self._queues, self.now.stamp
        plans = {name: plan for name, plan in known.plans.items() if plan.wanted or name in known.services}
        # A queue that has waited longer comes first among equals.
        names = sorted(plans, key=lambda name: plans[name].unserved_since or now)
        parties = []
        for name in names:
            plan, service = plans[name], known.services.get(name)
            standing = _UNSERVED if service is None else service.standing(plan.size, now)
            parties.append(Party(plan.wanted, min(plan.size, plan.wanted), turn=0.0, standing=standing))
        free = total - self.target.size
        shares = share_out(free + sum(party.places for party in parties), free, parties)
        is_scarce = any(share.granted < party.wanted for party, share in zip(parties, shares, strict=True))
        services = {}
        for name, party, share in zip(names, parties, shares, strict=True):
            if share.granted > party.places:
                self._granted[name] = share.granted
            if service := record_service(known.services.get(name), party, share, now, is_scarce=is_scarce):
                services[name] = service
        self._remember(replace(known, services=services))

    def _report_starvation(self, draft: Draft) -> None:
        """While places come free, each queue's turn will come."""
        known, size = self._queues, self.target.size
        unserved = [
            (p.unserved_since, name) for name, p in known.plans.items() if p.unserved_since is not None
        ]
        if not unserved or not self.target.workers.running or draft.workers > size:
            return
        one_item, (since, name) = is_one_item(self.policy, self.target), min(unserved)
        patience = STUCK_AFTER if one_item else PATIENCE
        if known.longest_life is not None:
            patience = max(OVERDUE_LIVES * known.longest_life, PATIENCE)
        if self.now.reached(max(since, self._template.launched_at) + patience):
            message = (
                f"{_some(name, len(unserved))}: no worker, and none of the {size} places has come free "
                f"for over {span(patience)}; set maxPerQueue, and limit how long a worker lives"
            )
            draft.conditions.append(Finding(Reason.STALLED, message))

    def _remember(self, queues: QueuesMemory) -> None:
        self._queues, self.memory = queues, replace(self.memory, of_queues=queues)


def _conditions(plans: Mapping[str, QueuePlan], known: set[Reason]) -> Iterator[Finding]:
    """One for each reason, however many queues have it."""
    found = defaultdict(list)
    for name, plan in plans.items():
        for condition in plan.decision.conditions:
            if condition.reason not in known:
                found[condition.reason].append((name, condition.message))
    for reason, queues in found.items():
        name, message = min(queues)
        yield Finding(reason, f"{_some(name, len(queues))}: {message}")


def _some(name: str, count: int) -> str:
    return f"queue {quoted(name)}" + (f" and {count - 1:,} more" if count > 1 else "")


def _oldest(plans: Mapping[str, QueuePlan]) -> OldestItem | None:
    items = [plan.decision.oldest for plan in plans.values() if isinstance(plan.reading, Reading)]
    waiting = [item for item in items if item is not None and item.arrived_at is not None]
    return oldest_among(waiting) if waiting else None
