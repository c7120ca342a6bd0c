"""`budget.priorityWhenAtRisk`: a Job with a deadline, beside urgent work that would take the whole budget."""

import random
from itertools import pairwise

import pytest
import yaml
from msgspec.structs import replace

from autoscaler.core.budget.allocation import BudgetRequest
from autoscaler.core.budget.ledger import Account, Ledger
from autoscaler.core.decide import decide
from autoscaler.core.model.observation import JobFacts, Observation
from autoscaler.core.model.reasons import Reason
from autoscaler.core.model.workers import Workers
from autoscaler.core.plan import History
from autoscaler.core.ways.gated.model import Gates
from autoscaler.core.ways.gated_on_demand.label import Gateable, SetLabel
from autoscaler.core.ways.timed.model import Timing
from autoscaler.policy import Annotations, parse_config
from tests.support.deciding import START, job_target, policy_of

LIMIT, ALLOWED, STEP = 12, 7200, 5


class Night:
    """Workers of both take one item each, and none is stopped."""

    def __init__(self, items, duration=60, *, at_risk=10, urgent_duration=60, sigma=0.3, seed=1, **fields):
        claim = {"name": "pool", "priorityWhenAtRisk": at_risk}
        defaults = {"queue": None, "goal": {"finishWithin": ALLOWED}, "max": LIMIT, "budget": claim}
        self.policy = policy_of(**defaults | fields)
        self.items, self.urgent_duration = items, urgent_duration
        chance = random.Random(seed)
        self._duration = lambda: duration * chance.lognormvariate(-sigma * sigma / 2, sigma)
        self.raised, self.running, self.reasons, self.took = [], [], set(), None

    def run(self, unpinned_at=0, fails_over_at=None):
        history, accounts, done, size, pods, urgent = History(), {}, 0, 0, [], []
        took_over_at = None
        for second in range(0, 2 * ALLOWED, STEP):
            now = START + second
            if second == fails_over_at:
                history, accounts, took_over_at = History(learned=history.learned), {}, now
            runs = tuple(end - began for began, end in pods if end <= now)
            pods, urgent = [pod for pod in pods if pod[1] > now], [end for end in urgent if end > now]
            if (done := done + len(runs)) == self.items:
                self.took = second
                break
            lacking = min(size, self.items - done) - len(pods)
            pods += [(now, now + self._duration()) for _ in range(lacking)]
            request = BudgetRequest(
                LIMIT, len(urgent), priority=5, most=LIMIT, turn=0, frees_within=self.urgent_duration
            )
            accounts["urgent"] = Account(request)
            workers = Workers(
                running_since=tuple(began for began, _ in pods),
                ready=len(pods),
                runs=runs,
                startups=(0,) * len(runs),
            )
            job = JobFacts(self.items, done, started_at=START)
            target = job_target(
                max(size, len(pods)),
                workers=workers,
                job=job,
                annotations=Annotations(pinned=0 if second < unpinned_at else None),
            )
            plan = decide(
                self.policy,
                Observation(None, (replace(target, ever_resized=True),), took_over_at=took_over_at),
                history,
                now,
                Ledger(LIMIT, accounts),
            )
            history, accounts, [decision] = plan.history, accounts | plan.accounts, plan.decisions
            urgent += [now + self.urgent_duration] * (accounts["urgent"].share.granted - len(urgent))
            size = decision.share.granted
            assert len(pods) + len(urgent) <= LIMIT
            self.raised.append(accounts["work"].request.at_risk)
            self.running.append(len(pods))
            self.reasons |= {each.reason for each in decision.conditions}
        return self

    @property
    def at_risk_from(self):
        return STEP * next(step for step, workers in enumerate(self.raised) if workers > 1)

    @property
    def raises(self):
        return sum(before <= 1 < after for before, after in pairwise([0, *self.raised]))


def test_without_it_the_job_never_runs():
    night = Night(300, at_risk=None).run()
    assert (night.took, Reason.DEADLINE_AT_RISK in night.reasons) == (None, True)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("hint", [{}, {"itemDuration": 60}])
@pytest.mark.parametrize("items", [100, 600])
def test_it_yields_for_most_of_the_time_that_it_can_spare_and_is_on_time(items, hint, seed):
    night = Night(items, worker=hint, seed=seed).run()
    assert night.took <= ALLOWED
    assert night.at_risk_from >= 0.4 * (ALLOWED - items * 60 / LIMIT)
    assert sum(night.running[: night.at_risk_from // STEP]) * STEP <= (3 if hint else 12) * 60
    assert (night.raises, night.reasons) == (1, {Reason.PARKED})


@pytest.mark.parametrize(
    "conditions", [{"urgent_duration": 1500}, {"at_risk": 5}, {"max": 500}, {"max": 6}, {"sigma": 0.8}]
)
def test_it_starts_early_enough_for_what_it_can_really_get(conditions):
    night = Night(400, worker={"itemDuration": 60}, **conditions).run()
    assert (night.took <= ALLOWED, night.raises, night.reasons) == (True, 1, {Reason.PARKED})
    assert night.at_risk_from > 0


def test_a_job_that_wanted_nothing_is_not_at_risk_the_moment_that_it_does():
    night = Night(200, worker={"itemDuration": 60, "startup": 1})
    assert night.run(unpinned_at=600).at_risk_from > ALLOWED / 2


def test_a_new_leader_takes_no_worker_from_a_job_at_risk():
    night = Night(600, worker={"itemDuration": 60, "startup": 1}, scaleDown={"mode": "immediate"})
    step = night.run(fails_over_at=3300).at_risk_from // STEP
    assert step < 3300 // STEP
    assert min(night.raised[step : 3400 // STEP]) > 1


def test_workers_that_the_deadline_does_not_need_keep_the_low_priority():
    night = Night(50, worker={"itemDuration": 60}, min=LIMIT, urgent_duration=3000).run()
    assert night.took <= ALLOWED
    assert max(night.running) == max(night.raised) < LIMIT


@pytest.mark.parametrize(("limit", "is_gated"), [(LIMIT, False), (2, True)])
def test_the_higher_priority_alone_is_no_reason_to_gate_a_job(limit, is_gated):
    """With the label, it would start no pod while the controller is down."""
    policy = Night(0, max=4, worker={"itemDuration": 60, "startup": 1}).policy
    seen = Gateable(Timing(), Gates(others=4))
    target = job_target(4, started=4, observed=seen, job=JobFacts(1000, 0, started_at=START))
    plan = decide(policy, Observation(None, (target,)), History(), START, Ledger(limit, {}))
    plan = decide(
        policy, Observation(None, (target,)), plan.history, START + STEP, Ledger(limit, plan.accounts)
    )
    assert plan.history.targets["work"].risk.workers == 4
    assert any(isinstance(action, SetLabel) for action in plan.actions) == is_gated


@pytest.mark.parametrize(("at_risk", "refused"), [(3, []), (4, ["budget.priorityWhenAtRisk"])])
def test_the_operator_limits_it(at_risk, refused):
    config = parse_config(
        yaml.safe_dump({"budgets": {"pool": {"limit": 1, "namespaces": {"a": {"maxPriority": 3}}}}})
    )
    claim = Night(1, at_risk=at_risk).policy.budget
    assert [problem.field for problem in config.budget_refusals(claim, "a")] == refused
