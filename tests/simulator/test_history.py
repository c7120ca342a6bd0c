import pytest

from autoscaler.policy import QueueSpec
from autoscaler.simulator.arrivals.history import arrivals, recorded_arrivals, why_not_a_rate

QUEUE = QueueSpec(depth='sum(jobs{state="waiting"})', in_flight="sum(busy)")


def test_arrivals_are_what_was_finished_plus_what_piled_up():
    assert arrivals([0, 0, 30, 20], [1, 1, 1, 1], step=10, lag=0) == [10, 40, 0]


def test_figures_that_are_out_of_step_add_nothing():
    # Each batch leaves the backlog at once, and shows in the rate over the steps around that.
    backlog, throughput = [0, 0, 40, 40, 40, 0, 0, 0] * 20, [0, 0, 0, 0, 1, 1, 1, 1] * 20
    assert sum(arrivals(backlog, throughput, step=10, lag=0)) == 20 * 40


def test_a_purge_takes_only_from_the_arrivals_beside_it():
    counts = arrivals([9000] * 50 + [0] * 50, [1] * 100, step=10, lag=0)
    assert min(counts) == 0
    assert counts[:35] == counts[-35:] == [10] * 35


def test_a_gap_is_not_an_empty_queue():
    assert arrivals([500, None, None, 510], [0] * 4, step=10, lag=0) == [0, 0, 10]


def test_a_backlog_is_there_from_when_it_was_first_seen():
    queue, none = QueueSpec(depth="waiting", throughput="done"), [0] * 3
    assert recorded_arrivals(queue, {"depth": [500] * 3, "throughput": none}, 15, 1) == (500, [0, 0])
    assert recorded_arrivals(queue, {"depth": [None, None, 500], "throughput": none}, 15, 1) == (0, [0, 500])


@pytest.mark.parametrize(
    ("query", "values", "words"),
    [
        ('jobs{ state="waiting" }', [3], "gauge of queue.depth"),
        ('sum(rate(jobs{state="waiting"}[5m]))', [0.2], "gauge of queue.depth"),
        ("avg_over_time(busy[5m])", [0.2], "gauge of queue.inFlight"),
        ("redis_key_size", [0, 12, 7], "whole numbers"),
        ("max_over_time(generated_items[5m])", [0, 12, 7], "whole numbers"),
        ("sum(pushed_total)", [5], "wrap that in rate()"),
        ("increase(pushed_total[5m])", [1.5], "use rate()"),
    ],
)
def test_what_is_not_a_rate(query, values, words):
    assert words in why_not_a_rate(query, values, [QUEUE])


@pytest.mark.parametrize(
    "query",
    [
        'rate(jobs{state="finished"}[5m])',
        "increase(pushed_total[5m]) / 300",
        "queue:pushed:rate5m",
        "publish_rate",
        "pushed * 1",
        'deriv(jobs{state="waiting"}[5m]) + rate(done_total[5m])',
    ],
)
def test_what_may_be_one(query):
    assert why_not_a_rate(query, [0, 12, 7], [QUEUE]) is None


@pytest.mark.parametrize("names", [("inFlight",), ("throughput",), ("inFlight", "throughput")])
def test_rare_long_items_count_once(names):
    # One comes every 20 minutes, waits a minute, and takes ten.
    phases = [at % 1200 for at in range(-600, 12_600, 15)]
    figures = {
        "depth": [float(phase < 60) for phase in phases],
        "inFlight": [float(60 <= phase < 660) for phase in phases],
        "throughput": [(660 <= phase < 960) / 300 for phase in phases],
    }
    figures = {name: [0.0] * 40 + values[40:-40] + [0.0] * 40 for name, values in figures.items()}
    queries = {"inFlight": "busy", "throughput": "rate(done_total[5m])"}
    queue = QueueSpec.model_validate({"depth": "waiting"} | {name: queries[name] for name in names})

    at_first, counts = recorded_arrivals(queue, {name: figures[name] for name in ("depth", *names)}, 15, 600)

    assert (at_first, round(sum(counts))) == (0, 10)
