import asyncio
import math
import time
from urllib.parse import parse_qs

import pytest
from aiohttp import web

from autoscaler.core.model.readings import Missing, Series
from autoscaler.core.model.reasons import Reason

pytestmark = pytest.mark.usefixtures("patient")


@pytest.fixture
def client(sandbox, connect):
    return connect(sandbox.prometheus_url, timeout=60)


async def ask_all(client, expressions, scope="a"):
    return await asyncio.gather(*(client.query(expression, scope) for expression in expressions))


async def test_series_pass_through_as_they_are(client, gauges):
    gauges.set("passed", 3, queue="a")
    gauges.set("passed", -1, queue="b")
    await gauges.visible()

    many = await client.query("sum by (queue) (passed)")
    assert {series.labels["queue"]: series.value for series in many} == {"a": 3, "b": -1}
    assert await client.query("sum(no_such_metric)") == ()
    assert await client.query("1 + 1") == (Series({}, 2),)
    assert await client.query("vector(1) / 0") == (Series({}, math.inf),)
    assert math.isnan((await client.query("vector(0) / 0"))[0].value)


@pytest.mark.parametrize(
    ("expression", "reason", "words"),
    [
        ("sum(", Reason.QUERY_REJECTED, "parse error"),
        ("up[1m]", Reason.INVALID_VALUE, "range"),
        ('"text"', Reason.INVALID_VALUE, "string"),
        ("\ud800", Reason.QUERY_FAILED, "Unicode"),
    ],
)
async def test_unusable_answers_name_their_cause(client, expression, reason, words):
    answer = await client.query(expression)
    assert answer.reason is reason
    assert words in answer.detail


async def test_a_thousand_expressions_take_a_few_requests(client, gauges):
    for number in range(1000):
        gauges.set("many_queues", number, queue=number)
    await gauges.visible()

    answers = await ask_all(client, [f'sum(many_queues{{queue="{number}"}})' for number in range(1000)])

    assert answers == [(Series({}, number),) for number in range(1000)]
    assert client.outcomes == ["Success"] * 16


async def test_no_expression_alters_another(client, gauges):
    gauges.set("joined", 5, queue="a#b", note='say "(hi')
    gauges.set("joined_too", 6, queue="a#b", note='say "(hi')
    await gauges.visible()
    expressions = [
        "vector(1)",
        "joined",
        'joined{queue="a#b"} # a comment with ) and "',
        r'joined{note="say \"(hi"}',
        'joined{note=`say "(hi`}',
        "sum( # why\r joined\n)",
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
async def test_a_culprit_fails_alone_and_then_goes_apart(sandbox, connect, gauges, culprit):
    for number in range(200):
        gauges.set("wide", 1, queue=number)
    await gauges.visible()
    client = connect(sandbox.prometheus_url, timeout=60, max_response_bytes=10_000)
    expressions = [f"vector({number})" for number in range(40)]
    expressions.insert(13, culprit)

    for _ in range(2):
        client.outcomes.clear()
        answers = await ask_all(client, expressions)
        assert isinstance(answers.pop(13), Missing) == (culprit != "42")
        assert answers == [(Series({}, number),) for number in range(40)]
    assert len(client.outcomes) == 2


async def test_the_series_cap_applies_to_each_expression(sandbox, connect, gauges):
    for number in range(3):
        gauges.set("capped", 1, queue=number)
    await gauges.visible()
    client = connect(sandbox.prometheus_url, timeout=60, max_series=2)

    for _ in range(2):
        over, within, small = await ask_all(client, ["capped", "topk(2, capped)", "vector(1)"])
        assert (over.reason, len(within), len(small)) == (Reason.ANSWER_TOO_LARGE, 2, 1)


async def test_identical_queries_are_shared_and_scopes_do_not_mix(connect, prometheus_proxy):
    client = connect(prometheus_proxy.url, timeout=60)
    asked = [("a", 1), ("a", 1), ("a", 2), ("b", 3), ("b", 4), ("a", 5), ("b", 5)]

    answers = await asyncio.gather(*(client.query(f"vector({n})", scope) for scope, n in asked))

    assert [answer[0].value for answer in answers] == [number for _, number in asked]
    sent = [parse_qs(request.body.decode())["query"][0] for request in prometheus_proxy.requests]
    groups = [[n for n in range(1, 6) for _ in range(query.count(f"vector({n})"))] for query in sent]
    assert sorted(groups) == [[1, 2], [3, 4], [5]]


async def test_max_age_sees_old_samples_under_any_expression(sandbox, client):
    async def metrics(_):
        old = int((time.time() - 120) * 1000)
        return web.Response(text=f'aged{{queue="old"}} 7 {old}\naged{{queue="new"}} 2\n')

    runner = web.ServerRunner(web.Server(metrics), shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    await asyncio.to_thread(sandbox.prometheus.add_target, "aged", f"127.0.0.1:{runner.addresses[0][1]}")
    try:
        for expression, value in [
            ('aged{queue="old"}', 7),
            ("sum(aged)", 9),
            ('sum by (job) (aged{queue="new"}) + on (job) sum by (job) (aged{queue="old"})', 9),
            ('max_over_time(aged{queue="old"}[10m])', 7),
        ]:
            assert (await client.query(expression, max_age=200))[0].value == value
            stale = await client.query(expression, max_age=60)
            assert stale.reason is Reason.STALE_DATA
            assert "aged" in stale.detail
        assert await client.query('sum(aged{queue="new"})', max_age=60) == (Series({}, 2),)
        assert await client.query('sum(aged{queue="none"})', max_age=60) == ()
        assert 120 <= await client.sample_age("sum(aged)") < 200
        assert await client.sample_age('sum(aged{queue="new"})') < 60
        assert await client.sample_age("max_over_time(aged[10m])") is None
    finally:
        await asyncio.to_thread(sandbox.prometheus.remove_target, "aged")
        await runner.cleanup()


async def test_a_range_longer_than_the_servers_limit_is_read_in_pieces(client):
    start = 1_700_000_000
    (series,) = await client.query_range("vector(time())", start, start + 25_000 * 15, 15)

    assert series.points == tuple((start + 15 * step, start + 15 * step) for step in range(25_001))
    assert (await client.query_range("sum(", start, start + 60, 15)).reason is Reason.QUERY_REJECTED
    assert (await client.query_range("up", start, start + 60, 0)).reason is Reason.QUERY_REJECTED
