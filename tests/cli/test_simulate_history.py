"""`simulate --history`, on real servers that hold an hour of a known queue."""

import heapq
import json
import random
import shlex

import pytest
from typer.testing import CliRunner

from autoscaler.cli.app import app
from tests.support.back_ends import back_end

HOUR = 3600
DEPTH, BUSY, DONE = (
    "depth: sum(waiting)",
    "inFlight: sum by (pod) (busy)",
    "throughput: 'sum(rate(done_total[1m]))'",
)


def an_hour_of_work():
    """Arrival, start and end of each item: a trickle and one burst, 30 s each, on 20 workers."""
    rng = random.Random(1)
    arrivals = sorted([rng.uniform(200, 3000) for _ in range(600)] + [1500.0] * 400)
    free, items = [0.0] * 20, []
    for arrival in arrivals:
        start = max(arrival, heapq.heappop(free))
        heapq.heappush(free, start + 30)
        items.append((arrival, start, start + 30))
    return items


@pytest.fixture(scope="module", params=["prometheus", "victoria-metrics"])
def server(request):
    items = an_hour_of_work()

    def scraped(counts, share=1):
        return {HOUR - at: share * sum(counts(at, *item) for item in items) for at in range(0, HOUR, 15)}

    with back_end(request.param) as running:
        busy = scraped(lambda at, _, start, end: start <= at < end, share=0.5)
        running.write(
            ("waiting", {"queue": "a"}, scraped(lambda at, arrival, start, _: arrival <= at < start)),
            ("busy", {"queue": "a", "pod": "one"}, busy),
            ("busy", {"queue": "a", "pod": "two"}, busy),
            ("done_total", {"queue": "a"}, scraped(lambda at, _, __, end: end <= at)),
            ("waiting", {"queue": "b"}, scraped(lambda *_: 0)),
        )
        yield running


@pytest.fixture
def simulate(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "config.yaml").write_text(f"sources: {{default: {{url: '{server.url}'}}}}")

    def run(*fields, flags="--history", via=f"--prometheus-url {server.url}"):
        queue = "".join(f"\n  {field}" for field in fields)
        policy = f"target: {{kind: Job, selector: a=b}}\ngoal: {{itemsPerWorker: 5}}\nmax: 20\nqueue:{queue}"
        (tmp_path / "p.yaml").write_text(policy)
        return CliRunner().invoke(app, shlex.split(f"simulate p.yaml --span 1h --json {via} {flags}"))

    return run


@pytest.mark.parametrize(
    ("fields", "flags"),
    [
        ((DEPTH, BUSY, DONE), "--history"),
        ((DEPTH, DONE), "--history --item-duration 30s"),
        ((DEPTH, BUSY), "--history --item-duration 30s"),
        (
            ("depth: waiting", "inFlight: busy", "throughput: 'rate(done_total[1m])'", "seriesLabel: queue"),
            "--history --series a",
        ),
    ],
)
def test_the_policys_own_queries_give_back_the_work(simulate, fields, flags):
    result = simulate(*fields, flags=flags)
    assert result.exit_code == 0, result.exception
    report = json.loads(result.stdout)
    assert report["items"] == pytest.approx(1000, rel=0.03)
    assert report["work_seconds"] == pytest.approx(30_000, rel=0.08)
    assert report["wait_p99_seconds"] > 400  # The burst is still one.


def test_a_source_can_come_from_the_config(simulate):
    assert simulate(DEPTH, BUSY, DONE, via="--config config.yaml").exit_code == 0


@pytest.mark.parametrize(
    ("fields", "flags", "words"),
    [
        ((DEPTH,), "--history", "needs queue.throughput"),
        ((DEPTH, "throughput: sum(rate(typo[1m]))"), "--history", "queue.throughput matched no series"),
        ((DEPTH, "throughput: sum(done_total)"), "--history", "wrap that in rate()"),
        ((DEPTH, DONE, "heartbeat: absent_exporter"), "--history", "no usable data"),
        (("depth: waiting", DONE, "seriesLabel: queue"), "--history", "--series, such as a, b"),
        ((DEPTH,), "--arrival-rate sum(waiting)", "gauge of queue.depth"),
        ((DEPTH,), "--arrival-rate sum(busy)", "whole numbers"),
    ],
)
def test_what_cannot_be_replayed_is_named(simulate, fields, flags, words):
    assert words in str(simulate(*fields, flags=flags).exception)
