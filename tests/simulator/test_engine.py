import pytest

from autoscaler.policy import parse_policy
from autoscaler.simulator import InputError, Item, Settings, simulate, simulate_hpa, simulate_keda
from autoscaler.simulator.arrivals.patterns import Pattern, from_rates, generate
from autoscaler.simulator.settings import shows_pods

BURSTS = generate(Pattern.BURSTS, items=600, span=3600, duration=60)


def policy(kind="Deployment", extra="", in_flight="b", most=100, queue="", each=1):
    return parse_policy(
        f"target: {{kind: {kind}, name: a}}\nqueue: {{depth: a, inFlight: '{in_flight}', {queue}}}\n"
        f"goal: {{itemsPerWorker: {each}}}\nmax: {most}\n{extra}"
    )


def test_one_item_waits_for_the_scrape_the_tick_and_the_start_up():
    scores = simulate([Item(1, 100)], policy("Job"), Settings(startup=40, scrape=20)).scores
    assert scores.wait_p99_seconds == pytest.approx(19 + 0.25 + 40, abs=0.15)
    assert (scores.worker_seconds, scores.work_seconds, scores.finished, scores.peak_workers) == (
        140,
        100,
        1,
        1,
    )


def test_an_exporters_lag_delays_the_answer():
    prompt, late = (simulate([Item(1, 5)], policy(queue=lag)).waits[0] for lag in ("", "lag: 2m"))
    assert late - prompt == pytest.approx(120, abs=1)


def test_a_fixed_pool_works_first_in_first_out():
    items = [Item(100, 10), Item(102, 10), Item(101, 10)]
    result = simulate(items, policy(extra="min: 1", most=1), Settings(max_wait=10))
    assert result.waits == [0, 9, 18]
    assert (result.scores.within_goal, result.scores.writes) == (2 / 3, 0)


def test_drain_interrupts_nothing_where_immediate_does():
    shrink = "scaleDown: {stabilize: 0, mode: %s}"
    drained, cut = (
        simulate(BURSTS, policy("Job", shrink % mode, each=5), Settings(startup=1, grace=5)).scores
        for mode in ("drain", "immediate")
    )
    assert (drained.interrupted, drained.finished) == (0, 600)
    assert cut.interrupted > 0
    assert cut.within_goal <= 1 - cut.interrupted / 600


@pytest.mark.parametrize(("grace", "interrupted"), [(30, 1), (200, 0)])
def test_idle_can_pick_a_worker_that_has_since_become_busy(grace, interrupted):
    # The scrape at 60s sees an idle worker, which takes an item before the tick.
    items = [Item(0, 20), Item(60.1, 100)]
    scores = simulate(items, policy(extra="scaleDown: {stabilize: 0}"), Settings(grace=grace)).scores
    assert (scores.interrupted, scores.finished, scores.within_goal) == (interrupted, 2, 1 - interrupted / 2)


def test_without_a_pod_label_idle_workers_stay_longer():
    by_pod, summed = (simulate(BURSTS, policy(in_flight=query)).scores for query in ("b", "sum(b)"))
    assert summed.worker_seconds > 1.5 * by_pod.worker_seconds


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("busy", True),
        ("sum by (pod) (busy)", True),
        ("sum(busy) by (queue, pod)", True),
        ("sum without (instance) (busy)", True),
        ('sum(busy{pod=~"a.*"})', False),
        ("max by (queue) (busy)", False),
    ],
)
def test_the_query_says_whether_pods_are_seen(query, expected):
    assert shows_pods(policy(in_flight=query), Settings()) is expected


@pytest.mark.parametrize(
    "rules",
    [
        policy("StatefulSet"),
        policy("CronJob"),
        policy("Job", "worker: {lifetime: long-lived, concurrency: 3}"),
        policy("Job, elastic: true", "min: 1\nscaleDown: {mode: immediate}"),
    ],
)
def test_every_kind_of_target_gets_its_work_done_and_the_same_way_twice(rules):
    scores = simulate(BURSTS, rules).scores
    assert scores.finished == 600
    assert scores.work_seconds == pytest.approx(sum(item.duration for item in BURSTS))
    assert simulate(BURSTS, rules).scores == scores


def test_a_budget_limits_the_workers():
    rules = policy("Job", "budget: {name: gpus, cost: 2}")
    assert simulate(BURSTS[:100], rules, Settings(budget=10)).scores.peak_workers == 5


def test_a_policy_that_starts_nothing_still_ends():
    scores = simulate([Item(0, 1)], policy(most=0, extra="interval: 5m")).scores
    assert (scores.finished, scores.within_goal) == (0, 0)


def test_the_hpa_model_keeps_its_rate_limit_and_window():
    result = simulate_hpa([Item(0, 100)] * 40, policy(), target=1)
    assert [point.size for point in result.series[:7]] == [0, 4, 8, 16, 32, 40, 40]
    last_at_peak = max(point.at for point in result.series if point.size == 40)
    first_finish = min(result.waits) + 100
    assert 300 <= last_at_peak - first_finish <= 345


def test_kedas_accurate_rule_overlooks_jobs_that_began_after_the_scrape():
    items, quick = [Item(0, 70)] * 10, Settings(startup=25, scrape=60)
    default, accurate = (
        simulate_keda(items, policy(), quick, accurate=rule).scores for rule in (False, True)
    )
    assert (default.writes, default.worker_seconds) == (10, 950)
    assert (accurate.writes, accurate.finished) == (20, 10)


@pytest.mark.parametrize(
    ("items", "words"),
    [
        ([], "no items"),
        ([Item(0, -1)], "negative"),
        ([Item(1e8, 1)], "100 days"),
        ([Item(0, 8e6)] * 200, "max 100"),
    ],
)
def test_what_cannot_be_simulated_is_refused(items, words):
    with pytest.raises(InputError, match=words):
        simulate(items, policy())


def test_arrivals_follow_their_rates():
    items = from_rates([(0, 1.0), (100, 0.0), (200, 9.0)], 100, duration=30)
    counts = [sum(start <= item.arrival < start + 100 for item in items) for start in (0, 100, 200)]
    assert counts == [pytest.approx(100, abs=30), 0, pytest.approx(900, abs=30)]
    assert sum(item.duration for item in items) / 1000 == pytest.approx(30, rel=0.06)
