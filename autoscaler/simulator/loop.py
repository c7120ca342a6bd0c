"""The controller's loop in virtual time: observe the cluster, call `decide`, apply the number."""

import math
from collections import Counter
from collections.abc import Callable
from itertools import islice

from autoscaler.core.budget.ledger import Ledger
from autoscaler.core.decide import decide
from autoscaler.core.model.actions import Resize
from autoscaler.core.model.decision import Decision, Step
from autoscaler.core.model.history import TargetHistory
from autoscaler.core.model.observation import ENDLESS, JobFacts, Observation, Observed, Target
from autoscaler.core.model.readings import Missing, Reading, combined, says_the_same
from autoscaler.core.model.reasons import Reason
from autoscaler.core.model.workers import PodFacts, PodStage, Workers
from autoscaler.core.plan import History
from autoscaler.core.ways.gated.model import Gates, OpenGates, Recount, after_recount
from autoscaler.core.ways.launched.model import Launch, Template
from autoscaler.core.ways.replicas.model import Scale, victims_of
from autoscaler.core.ways.timed.model import Timing
from autoscaler.policy import Mode, Policy, QueueSpec
from autoscaler.simulator.cluster import Cluster
from autoscaler.simulator.scraper import Scraper
from autoscaler.simulator.settings import InputError

FINISHES_KEPT = 120.0
_LAUNCH_TAKES = 1.0
_UID = "simulated"
MAX_DECISIONS_BETWEEN_ITEMS = 250_000


class Autoscaler:
    """The controller's stand-in: it observes the simulated cluster, decides and resizes."""

    def __init__(
        self,
        policy: Policy,
        cluster: Cluster,
        scraper: Scraper,
        history: History,
        on_decision: Callable[[Decision], None] | None,
    ) -> None:
        self.interval = policy.interval
        self.history = history
        self.conditions: Counter[Reason] = Counter()
        # A dry run is simulated as what it would do.
        self._policy = policy.model_copy(update={"dry_run": False})
        self._cluster, self._scraper = cluster, scraper
        limit = cluster.settings.budget
        self._ledger = None if limit is None or policy.budget is None else Ledger(limit)
        self._on_decision = on_decision
        self._lists_pods = policy.mode is Mode.IDLE
        self._pods: tuple[PodFacts, ...] = ()
        self._pods_version = self._decided_version = -1
        self._reading: Reading | Missing | None = None
        self._finished_by_sample = 0
        self._launched_at = self._forgotten_exit = -math.inf
        self._stall = (0, 0)  # A number of finished items, and the decisions made at it.
        self._last: Decision | None = None
        self._is_settled = False
        if cluster.shape.gated:
            cluster.after_sync = lambda: self._decide(on_tick=False)
        else:
            cluster.before_sync = self._pods_finished

    def tick(self) -> None:
        before, self._reading = self._reading, self._read()
        unchanged = self._decided_version == self._cluster.version and says_the_same(before, self._reading)
        if not (unchanged and self._is_settled):
            self._decide()

    def _pods_finished(self) -> None:
        """The controller decides on every pod event; this, only when a pod might go unreplaced."""
        last, reading, cluster = self._last, self._reading, self._cluster
        if last is None:
            return
        draining = last.stages[-1].step is Step.FLOOR
        running_dry = isinstance(reading, Reading) and (
            reading.depth + (reading.in_flight or 0) - (cluster.finished - self._finished_by_sample)
            < cluster.size
        )
        if draining or running_dry or self._policy.target.launch:
            self._decide()

    def _read(self) -> Reading | Missing | None:
        policy = self._policy
        self._finished_by_sample = self._scraper.latest().finished
        if policy.queues:
            each = zip(policy.queues, self._scraper.parts, strict=True)
            return combined(tuple((queue.name, self._read_queue(queue, part)) for queue, part in each))
        return None if policy.queue is None else self._read_queue(policy.queue, self._scraper)

    def _read_queue(self, queue: QueueSpec, scraper: Scraper) -> Reading | Missing:
        sample, now = scraper.latest(), self._cluster.now
        if queue.max_age is not None and now - sample.at - queue.lag > queue.max_age:
            return Missing(Reason.STALE_DATA, "the last scrape is older than queue.maxAge")
        return Reading(
            sample.depth,
            now,
            sample.at,
            sample.in_flight if queue.in_flight else None,
            sample.throughput if queue.throughput else None,
            sample.by_pod,
            oldest_age=sample.oldest_age if queue.oldest_age else None,
        )

    def _decide(self, *, on_tick: bool = True) -> None:
        # At a gate each action leads to another decision, as its outcome is an event.
        while self._pass(on_tick) and self._cluster.shape.gated:
            pass

    def _pass(self, on_tick: bool) -> bool:
        """Returns whether it acted."""
        cluster = self._cluster
        self._count_effort()
        observation = Observation(
            self._reading, (self._target(),), on_tick=on_tick, shows_eta=self._on_decision is not None
        )
        plan = decide(self._policy, observation, self.history, cluster.now, self._ledger)
        (decision,), self.history = plan.decisions, plan.history
        self._last, self._is_settled, self._decided_version = decision, plan.is_settled, cluster.version
        for condition in decision.conditions:
            self.conditions[condition.reason] += 1
        if self._on_decision is not None:
            self._on_decision(decision)
        for action in plan.actions:
            if isinstance(action, Launch):
                self._launched_at = cluster.now
                cluster.launch(action.size - action.before)
                cluster.at(cluster.now + _LAUNCH_TAKES, lambda _: self._pods_finished())
            elif isinstance(action, Resize):
                self._remember(action.landed(self.history.targets[_UID], cluster.now))
                cluster.resize(action.size, action.first.pods if action.first else ())
            elif isinstance(action, OpenGates):
                cluster.open_gates(len(action.pods))
            elif isinstance(action, Recount):
                target = decision.target
                self._remember(after_recount(self.history.targets[_UID], target.size, target.job.active))
        return bool(plan.actions)

    def _remember(self, history: TargetHistory) -> None:
        self.history = History({_UID: history}, self.history.learned)

    def _count_effort(self) -> None:
        cluster, (finished, decisions) = self._cluster, self._stall
        cluster.visit_pods(1.0 if self._lists_pods else 0.1)
        self._stall = (cluster.finished, decisions + 1 if finished == cluster.finished else 0)
        if self._stall[1] > MAX_DECISIONS_BETWEEN_ITEMS:
            raise InputError(
                f"no item finishes in {MAX_DECISIONS_BETWEEN_ITEMS:,} decisions; "
                "shorten the longest item or gap, or raise the policy's interval"
            )

    def _target(self) -> Target:
        cluster, wanted = self._cluster, self._policy.target
        while cluster.counted and cluster.counted[0].at < cluster.now - FINISHES_KEPT - self._policy.lag:
            self._forgotten_exit = cluster.counted.popleft().at
        running = len(cluster.running_since)
        starting = len(cluster.active) - running
        workers = Workers(
            starting=starting,
            running_since=tuple(cluster.running_since.values()),
            ready=running,
            coming_since=tuple([pod.created for pod in islice(reversed(cluster.active.values()), starting)]),
            terminating=len(cluster.terminating),
            finishes=(*cluster.counted, *cluster.uncounted),
            startups=tuple(cluster.startups),
            runs=tuple(cluster.runs),
            pods=self._list_pods() if self._lists_pods else (),
        )
        cluster.startups.clear()
        cluster.runs.clear()
        start, job = cluster.settings.start, ENDLESS
        observed: Observed
        if wanted.launch:
            observed = Template(launched_at=self._launched_at, exits_known_since=self._forgotten_exit)
        elif wanted.is_batch:
            others, gated = len(cluster.active) + len(cluster.uncounted), cluster.shape.gated
            observed = Gates(tuple(cluster.gated), others, cluster.newest_opened) if gated else Timing()
            job = JobFacts(
                completions=cluster.size if wanted.elastic else cluster.shape.completions,
                succeeded=cluster.succeeded,
                active=others + len(cluster.gated),
                indexed=wanted.elastic,
                started_at=start,
                from_cron=wanted.kind == "CronJob",
                ready=running,
            )
        else:
            observed = Scale(victims_of(wanted.kind))
        return Target(_UID, observed, "worker", cluster.size, workers, job, created_at=start)

    def _list_pods(self) -> tuple[PodFacts, ...]:
        if self._pods_version != self._cluster.version:
            self._pods_version = self._cluster.version
            self._pods = tuple(
                PodFacts(
                    name,
                    PodStage.STARTING if pod.running_since is None else PodStage.READY,
                    pod.running_since,
                )
                for name, pod in self._cluster.active.items()
            )
        return self._pods
