"""The client on a real Prometheus, and on a real VictoriaMetrics."""

import asyncio
import math
from urllib.parse import parse_qs

import pytest

from autoscaler.core.model.readings import Missing, Series
from autoscaler.core.model.reasons import Reason
from tests.support.back_ends import ENDED, back_end

pytestmark = pytest.mark.usefixtures("patient")


on_prometheus = pytest.mark.parametrize("server", ["prometheus"], indirect=True)
on_victoria = pytest.mark.parametrize("server", ["victoria-metrics"], indirect=True)


@pytest.fixture(scope="module", params=["prometheus", "victoria-metrics"])
def server(request):
    with back_end(request.param) as running:
        yield running


@pytest.fixture
def client(server, connect):
    return connect(server.url, timeout=60)


async def ask_all(client, expressions, scope="a"):
    return await asyncio.gather(*(client.query(expression, scope) for expression in expressions))


async def test_series_pass_through_as_they_are(server, client):
    server.set("passed", [({"queue": "a"}, 3), ({"queue": "b"}, -1)])

    many = await client.query("sum by (queue) (passed)")
    assert {series.labels["queue"]: series.value for series in many} == {"a": 3, "b": -1}
    assert await client.query("sum(no_such_metric)") == ()
    assert await client.query("1 + 1") == (Series({}, 2),)
    assert await client.query("vector(1) / 0") == (Series({}, math.inf),)
    not_a_number = [str(series.value) for series in await client.query("vector(0) / 0")]
    assert not_a_number == (["nan"] if server.name == "prometheus" else [])


@pytest.mark.parametrize(
    ("expression", "reason", "words"),
    [
        ("sum(", Reason.QUERY_REJECTED, "pars"),
        (f'no_such_function(up{{job="{"a" * 300}"}})', Reason.QUERY_REJECTED, "unknown func"),
        ("up[1m]", Reason.INVALID_VALUE, "range"),
        ("\ud800", Reason.QUERY_FAILED, "Unicode"),
    ],
)
async def test_unusable_answers_name_their_cause(client, expression, reason, words):
    answer = await client.query(expression)
    assert answer.reason is reason
    assert words in answer.detail


@on_prometheus
async def test_a_string_is_no_number(client):
    assert "string" in (await client.query('"text"')).detail


async def test_a_thousand_expressions_take_a_few_requests(server, client):
    server.set("many_queues", [({"queue": number}, number) for number in range(1000)])

    answers = await ask_all(client, [f'sum(many_queues{{queue="{number}"}})' for number in range(1000)])

    assert answers == [(Series({}, number),) for number in range(1000)]
    assert client.outcomes == ["Success"] * 16


async def test_no_expression_alters_another(server, client):
    server.set("joined", [({"queue": "a#b", "note": 'say "(hi'}, 5)])
    server.set("joined_too", [({"queue": "a#b", "note": 'say "(hi'}, 6)])
    expressions = [
        "vector(1)",
        "joined",
        'joined{queue="a#b"} # a comment with ) and "',
        r'joined{note="say \"(hi"}',
        'joined{note=`say "(hi`}',
        "sum( # why\r joined\n)" if server.name == "prometheus" else "sum( # why\n joined)",
        '{__name__=~"joined|joined_too"}',
        "vector(2) or vector(3)",
        "no_such_metric",
        'label_replace(vector(9), "batch_autoscaler_part", "0", "", "")',
        'label_replace(vector(9), "batch_autoscaler\\x5fpart", "0", "", "")',
        'vector(9)),"x","0","","") or label_replace((vector(9)',
        "vector(9)) unless (vector(9)",
        'joined{queue="',
        '"}',
        "joined{queue=`",
        "# nothing",
        "vector(9), 1",
        "42",
        "joined[1m] offset 1h",
        "no_such_function(1)",
        "vector(4)",
    ]

    def comparable(answer):
        return answer if isinstance(answer, Missing) else sorted(answer, key=lambda series: series.value)

    together = await ask_all(client, expressions)
    alone = [await client.query(expression) for expression in expressions]

    assert list(map(comparable, together)) == list(map(comparable, alone))
    assert [len(answer) for answer in together[:9]] == [1, 1, 1, 1, 1, 1, 2, 1, 0]


@pytest.mark.parametrize("culprit", ["no_such_function(1)", "42", "wide", "wide + on(job) wide"])
async def test_a_culprit_fails_alone_and_then_goes_apart(server, connect, culprit):
    server.set("wide", [({"queue": number, "job": "one"}, 1) for number in range(200)])
    client = connect(server.url, timeout=60, max_response_bytes=10_000)
    expressions = [f"vector({number})" for number in range(40)]
    expressions.insert(13, culprit)

    for _ in range(2):
        client.outcomes.clear()
        answers = await ask_all(client, expressions)
        assert isinstance(answers.pop(13), Missing) == (culprit != "42")
        assert answers == [(Series({}, number),) for number in range(40)]
    # To VictoriaMetrics a number is a series like any other.
    assert len(client.outcomes) == (1 if (server.name, culprit) == ("victoria-metrics", "42") else 2)


async def test_the_series_cap_applies_to_each_expression(server, connect):
    server.set("capped", [({"queue": number}, 1) for number in range(3)])
    client = connect(server.url, timeout=60, max_series=2)

    for _ in range(2):
        over, within, small = await ask_all(client, ["capped", "topk(2, capped)", "vector(1)"])
        assert (over.reason, len(within), len(small)) == (Reason.ANSWER_TOO_LARGE, 2, 1)


async def test_identical_queries_are_sent_once_and_each_scope_gets_its_own_answers(connect, prometheus_proxy):
    client = connect(prometheus_proxy.url, timeout=60)
    asked = [("a", 1), ("a", 1), ("a", 2), ("b", 3), ("b", 4), ("a", 5), ("b", 5)]

    answers = await asyncio.gather(*(client.query(f"vector({n})", scope) for scope, n in asked))

    assert [answer[0].value for answer in answers] == [number for _, number in asked]
    sent = [parse_qs(request.body.decode())["query"][0] for request in prometheus_proxy.requests]
    groups = [[n for n in range(1, 6) for _ in range(query.count(f"vector({n})"))] for query in sent]
    assert sorted(groups) == [[1, 2, 3, 4, 5]]


@pytest.mark.parametrize(
    "neighbour",
    [
        'label_replace(vector(7), "batch_autoscaler" "_part", "0", "", "")',
        'label_replace(vector(7), "batch_autoscaler\\x5fpart", "0", "", "")',
        "vector(7)) or (vector(8)",
        "vector(7) # ",
        "with (vector(x) = 7) vector(1)",
        "vector(1) unless on() vector(1)",
        "no_such_function(1)",
        "1",
    ],
)
async def test_no_expression_alters_or_reads_that_of_another_scope(client, neighbour):
    for _ in range(2):
        asked = [("a", "vector(31337)"), ("b", neighbour), ("c", "vector(31338)")]
        before, own, after = await asyncio.gather(*(client.query(query, scope) for scope, query in asked))
        assert (before, after) == ((Series({}, 31337),), (Series({}, 31338),))
        assert "3133" not in repr(own)


async def test_max_age_sees_old_samples_under_any_expression(server, client):
    server.write(
        ("aged", {"job": "a", "queue": "old"}, {200: 7}), ("aged", {"job": "a", "queue": "new"}, {31: 2})
    )
    for expression, value in [
        ('aged{queue="old"}', 7),
        ("sum(aged)", 9),
        ('sum by (job) (aged{queue="new"}) + on (job) sum by (job) (aged{queue="old"})', 9),
        ('max_over_time(aged{queue="old"}[10m])', 7),
    ]:
        assert (await client.query(expression, max_age=300))[0].value == value
        stale = await client.query(expression, max_age=120)
        assert stale.reason is Reason.STALE_DATA
        assert "aged" in stale.detail
    assert await client.query('sum(aged{queue="new"})', max_age=120) == (Series({}, 2),)
    assert await client.query('sum(aged{queue="none"})', max_age=120) == ()
    assert 199 <= await client.sample_age("sum(aged)") < 300
    assert await client.sample_age('sum(aged{queue="new"})') < 120
    assert await client.sample_age("max_over_time(aged[10m])") is None


async def test_a_series_that_has_ended_is_not_stale(server, client):
    server.write(
        ("busy", {"pod": "gone"}, {180: 1, 165: 1, 150: ENDED}), ("busy", {"pod": "live"}, {46: 2, 31: 2})
    )
    assert await client.query("sum(busy)", max_age=120) == (Series({}, 2),)
    assert await client.sample_age("sum(busy)") < 120


async def test_each_pod_has_its_own_age(server, client):
    server.write(("tasks", {"pod": "old"}, {215: 1, 200: 1}), ("tasks", {"pod": "live"}, {55: 2, 40: 2}))
    ages = await client.pod_ages("sum by (pod) (last_over_time(tasks[5m]))")
    assert 39 <= ages["live"] < 120
    assert ages["old"] >= 199
    assert await client.pod_ages("sum by (pod) (rate(tasks[5m]))") == {}


async def test_an_age_includes_the_servers_own_delay(server, client):
    server.write(("delayed", {}, {52: 5, 37: 5}))
    assert 36 <= await client.sample_age("sum(delayed)") < 66
    for expression in ("sum(delayed)", "sum(max_over_time(delayed[5m]))"):
        assert (await client.query(expression, max_age=35)).reason is Reason.STALE_DATA
        assert await client.query(expression, max_age=100) == (Series({}, 5),)


@on_victoria
async def test_nocache_takes_the_delay_away(server, connect):
    server.write(("prompt", {}, {40: 1, 2: 5}))
    client = connect(server.url, timeout=60, params=(("nocache", "1"),))
    assert await client.query("sum(prompt)", max_age=30) == (Series({}, 5),)


async def test_samples_that_an_exporter_dates_back_are_read_with_their_age(server, client):
    server.write(("cloudwatch", {"queue_name": "a"}, {720: 1, 660: 2, 600: 40}))
    expression = 'max(last_over_time(cloudwatch{queue_name="a"}[20m]))'
    assert await client.query("max(cloudwatch)") == ()
    assert await client.query(expression, max_age=900) == (Series({}, 40),)
    assert (await client.query(expression, max_age=300)).reason is Reason.STALE_DATA
    assert 599 <= await client.sample_age(expression) < 660


async def test_a_subquery_with_an_offset_is_old_on_purpose(server, client):
    server.write(("earlier", {}, {260: 4, 245: 4, 230: 4, 215: 4, 200: 4}))
    for expression in (
        "max_over_time(sum(earlier)[3m:10s] offset 2m)",
        "max_over_time(earlier[3m] offset 2m)",
    ):
        assert (await client.query(expression, max_age=60))[0].value == 4


@on_victoria
async def test_max_age_reads_metricsql(server, client):
    server.write(("dialect", {"queue": "new"}, {31: 3}), ("dialect", {"queue": "old"}, {200: 3}))
    for template in (
        "WITH (q = SELECTOR, total(x) = sum(x)) total(q)",
        "sum(no_such_metric) default sum(SELECTOR)",
        "sum(abs(SELECTOR) keep_metric_names) by (queue) limit 1",
    ):
        fresh, stale = (template.replace("SELECTOR", f'dialect{{queue="{age}"}}') for age in ("new", "old"))
        assert (await client.query(fresh, max_age=120))[0].value == 3
        assert (await client.query(stale, max_age=120)).reason is Reason.STALE_DATA

    built = 'WITH (f = {queue="new"}) sum(dialect{f})'
    assert await client.query(built) == (Series({}, 3),)
    assert "dialect{f}, which a WITH template builds" in (await client.query(built, max_age=120)).detail


async def test_a_range_longer_than_the_servers_limit_is_read_in_pieces(client):
    start = 1_700_000_000
    (series,) = await client.query_range("vector(time())", start, start + 25_000 * 15, 15)

    first = series.points[0][0]
    assert first in (start, start - start % 15)  # VictoriaMetrics starts at a multiple of the step.
    assert series.points == tuple((first + 15 * step, first + 15 * step) for step in range(25_001))
    assert (await client.query_range("sum(", start, start + 60, 15)).reason is Reason.QUERY_REJECTED
    assert (await client.query_range("up", start, start + 60, 0)).reason is Reason.QUERY_REJECTED
