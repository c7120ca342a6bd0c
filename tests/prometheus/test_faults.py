import asyncio
import socket

import pytest
from aiohttp import web

from autoscaler.core.model.readings import Series
from autoscaler.core.model.reasons import Reason
from autoscaler.prometheus import connection, dispatcher, pools, query_state
from tests.prometheus.mock_server import error, vector
from tests.support import eventually

HEALTHY = [f"depth_{number}" for number in range(100)]
VALUES = [(Series({}, number),) for number in range(100)]


def ask_all(client, expressions, scope="a"):
    return asyncio.gather(*(client.query(expression, scope) for expression in expressions))


def result(*samples):
    return web.json_response({"status": "success", "data": {"resultType": "vector", "result": samples}})


@pytest.mark.parametrize(
    ("reply", "reason", "words"),
    [
        (lambda: web.Response(status=503, text="Service Unavailable"), Reason.QUERY_FAILED, "HTTP 503"),
        (lambda: web.Response(status=401), Reason.QUERY_FAILED, "credentials"),
        (lambda: web.Response(status=404), Reason.QUERY_FAILED, "path prefix"),
        (lambda: web.Response(status=307, headers={"Location": "/other"}), Reason.QUERY_FAILED, "redirect"),
        (lambda: web.Response(text="<html>Sign in</html>"), Reason.QUERY_FAILED, "not a Prometheus"),
        (lambda: web.Response(body=b'{"status": "\xff\x00'), Reason.QUERY_FAILED, "not a Prometheus"),
        (lambda: web.Response(body=b'{"x":' + b"[" * 9000), Reason.QUERY_FAILED, "not a Prometheus"),
        (lambda: web.json_response({"status": "success"}), Reason.QUERY_FAILED, "not a Prometheus"),
        (lambda: vector(({}, "many")), Reason.QUERY_FAILED, "not a Prometheus"),
        (lambda: result({"metric": {}}), Reason.QUERY_FAILED, "not a Prometheus"),
        (lambda: result({"metric": {}, "histogram": [0, {}]}), Reason.INVALID_VALUE, "histogram"),
        (lambda: vector(({}, 1), warnings=["store is down"]), Reason.PARTIAL_DATA, "store is down"),
        (lambda: vector(({}, 1), isPartial=True), Reason.PARTIAL_DATA, "partial"),
        (lambda: error(503, "timeout", "query timed out"), Reason.QUERY_TIMEOUT, "timed out"),
        (lambda: error(422, "execution", "one\n\x1b[31mtwo" * 99), Reason.QUERY_REJECTED, r"one \x1b[31mtwo"),
        (lambda: web.Response(body=b" " * 20_000), Reason.ANSWER_TOO_LARGE, "10000 bytes"),
    ],
)
@pytest.mark.usefixtures("patient")
async def test_each_fault_has_a_reason_and_costs_one_request(mock, connect, reply, reason, words):
    mock.override = lambda _: reply()
    client = connect(mock.url, max_response_bytes=10_000)

    answer = await client.query("depth_1")

    assert answer.reason is reason
    assert words in answer.detail
    assert answer.detail.isprintable()
    assert len(answer.detail) < 300
    assert client.outcomes == [reason.value]
    assert len(mock.requests) == 1


@pytest.mark.parametrize(
    ("warning", "drops_data"),
    [
        ("PromQL info: metric might not be a counter", False),
        ("PromQL warning: quantile value should be between 0 and 1, got 99 (1:10)", False),
        ("PromQL warning: ratio value should be between -1 and 1, got 2, capping to 1", False),
        ('PromQL warning: this native histogram metric is not a counter: "x"', False),
        ("PromQL warning: sort is ineffective for range queries", False),
        ('PromQL warning: encountered a mix of histograms and floats for metric name "x"', True),
        ('PromQL warning: bucket label "le" is missing or has a malformed value', True),
        ("PromQL warning: one that is yet to be written", True),
        ("3 more warning annotations omitted", True),
    ],
)
async def test_only_a_warning_that_drops_data_makes_an_answer_partial(mock, connect, warning, drops_data):
    mock.override = lambda _: vector(({}, 1), warnings=["PromQL info: beside it", warning])
    answer = await connect(mock.url).query("x")
    assert answer.reason is Reason.PARTIAL_DATA if drops_data else answer == (Series({}, 1),)


async def test_a_refused_connection_names_the_address(connect):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        answer = await connect(url).query("x")
    assert answer.detail == f"cannot query {url}: Connection refused"


async def test_a_dropped_connection_is_tried_once_more(mock, connect):
    mock.override = lambda request: request.abort() if len(mock.requests) == 1 else None
    assert await connect(mock.url).query("depth_1") == VALUES[1]


@pytest.mark.usefixtures("patient")
@pytest.mark.parametrize(
    "reply",
    [lambda: web.Response(status=502), lambda: error(400, "bad_data", "no"), lambda: vector(warnings=["x"])],
)
async def test_an_outage_brings_no_storm_and_leaves_no_trace(mock, connect, reply):
    client = connect(mock.url, timeout=60)
    mock.override = lambda _: reply()
    assert all(answer.reason for answer in await ask_all(client, HEALTHY))
    assert len(mock.requests) <= 6  # Two joint requests, and at most both probes for each.

    mock.override = lambda _: None
    mock.requests.clear()
    assert await ask_all(client, HEALTHY) == VALUES
    assert len(mock.requests) == 2


async def test_a_hung_server_is_not_asked_again_in_parts(mock, connect):
    mock.override = lambda _: asyncio.sleep(60)
    answers = await ask_all(connect(mock.url, timeout=0.4), HEALTHY)
    assert {answer.reason for answer in answers} == {Reason.QUERY_TIMEOUT}
    assert len(mock.requests) <= 3


async def test_retry_after_is_obeyed_up_to_a_limit(mock, connect, monkeypatch):
    mock.override = lambda _: web.Response(status=429, headers={"Retry-After": "3600"})
    client = connect(mock.url, timeout=60)
    await client.query("depth_1")
    assert "Retry-After" in (await client.query("depth_1")).detail
    assert len(mock.requests) == 1

    monkeypatch.setattr("autoscaler.prometheus.connection.MAX_RETRY_AFTER", 0.1)
    client = connect(mock.url)
    await client.query("depth_1")
    mock.override = lambda _: None
    await eventually(lambda: client.query("depth_1"), equals=VALUES[1])


@pytest.mark.usefixtures("patient")
@pytest.mark.parametrize("status", [429, 503])
async def test_a_server_that_sheds_load_gets_no_more_requests(mock, connect, monkeypatch, status):
    monkeypatch.setattr(connection, "FIRST_PAUSE", 0.0)
    mock.override = lambda r: None if r.query == dispatcher.PROBE else web.Response(status=status)
    client = connect(mock.url, timeout=60)
    for _ in range(3):
        assert all(str(status) in answer.detail for answer in await ask_all(client, HEALTHY[:50]))
    mock.override = lambda _: None
    assert await ask_all(client, HEALTHY[:50]) == VALUES[:50]
    assert len(mock.requests) == 4


async def test_a_server_that_goes_on_limiting_gets_fewer(mock, connect, monkeypatch):
    monkeypatch.setattr(connection, "FIRST_PAUSE", 30.0)
    mock.override = lambda r: web.Response(status=429) if r.query == "depth_2" else None
    client = connect(mock.url, timeout=60)
    for _ in range(3):  # A refusal now and then starves nobody else.
        await client.query("depth_2")
        assert await client.query("depth_1") == VALUES[1]

    mock.requests.clear()
    for _ in range(10):
        assert "429" in (await client.query("depth_2")).detail
    assert len(mock.requests) == 2


@pytest.mark.usefixtures("patient")
@pytest.mark.parametrize("needing", [1, 50])
@pytest.mark.parametrize(
    "reply", [lambda: vector(warnings=["store is down"]), lambda: error(422, "execution", "store is down")]
)
async def test_a_broken_store_costs_only_those_that_need_it(mock, connect, reply, needing):
    # As in Thanos: a selector that names no store, such as the probe, goes to all of them.
    mock.override = lambda r: reply() if "far" in r.query or r.query == dispatcher.PROBE else None
    client = connect(mock.url, timeout=60)
    expressions = [f"far_{number}" for number in range(needing)] + HEALTHY[needing:50]
    for _ in range(2):
        mock.requests.clear()
        answers = await ask_all(client, expressions)
        assert all("store is down" in answer.detail for answer in answers[:needing])
        assert answers[needing:] == VALUES[needing:50]
    assert len(mock.requests) <= 3

    mock.override = lambda _: None
    for _ in range(2):
        mock.requests.clear()
        assert await ask_all(client, expressions) == VALUES[:50]
    assert len(mock.requests) == 1


async def test_a_hanging_expression_holds_up_no_other(mock, connect):
    client = connect(mock.url, timeout=120)
    hanging = ask_all(client, ["hang_7"])
    assert await ask_all(client, HEALTHY) == VALUES
    assert any("hang_7" in query and "depth_1" in query for query in mock.queries())

    async def goes_apart():
        mock.requests.clear()
        again.append(ask_all(client, ["hang_7"]))
        assert await ask_all(client, HEALTHY) == VALUES
        return all(query == "hang_7" or "hang" not in query for query in mock.queries())

    again = []
    await eventually(goes_apart, interval=0.3)
    assert not hanging.done()
    mock.release.set()
    assert await hanging == [VALUES[7]]
    await asyncio.gather(*again)


async def test_many_hanging_requests_leave_room_for_quick_ones(mock, connect):
    client = connect(mock.url, timeout=120)
    hanging = asyncio.gather(*(client.query(f"hang_{number}", str(number)) for number in range(30)))

    assert await client.query("depth_1", "other") == VALUES[1]
    assert not hanging.done()
    mock.release.set()
    assert await hanging == VALUES[:30]


async def test_concurrency_is_bounded(mock, connect, monkeypatch):
    monkeypatch.setattr(pools, "QUICK_LEASE", 0.001)
    monkeypatch.setattr(pools, "MAX_QUICK_OPEN", 20)
    client = connect(mock.url, timeout=120)
    hanging = asyncio.gather(*(client.query(f"hang_{number}", str(number)) for number in range(60)))
    await eventually(lambda: mock.open >= 20)
    mock.release.set()
    assert await hanging == VALUES[:60]
    assert mock.most_open <= 21  # And the probe.


@pytest.mark.usefixtures("patient")
async def test_expressions_too_heavy_together_go_in_smaller_requests(mock, connect):
    mock.override = lambda r: (
        error(422, "execution", "too many samples") if r.query.count("depth") > 20 else None
    )
    client = connect(mock.url, timeout=60)
    for _ in range(3):
        client.outcomes.clear()
        assert await ask_all(client, HEALTHY[:64]) == VALUES[:64]
    assert client.outcomes == ["Success"] * 4


@pytest.mark.usefixtures("patient")
async def test_a_pair_too_heavy_together_stays_apart(mock, connect):
    mock.override = lambda r: error(422, "execution", "too many samples") if " or " in r.query else None
    client = connect(mock.url, timeout=60)
    for _ in range(2):
        client.outcomes.clear()
        assert await ask_all(client, HEALTHY[:2]) == VALUES[:2]
    assert client.outcomes == ["Success"] * 2


@pytest.mark.usefixtures("patient")
async def test_a_mended_expression_rejoins_the_others(mock, connect, monkeypatch):
    monkeypatch.setattr(query_state, "MEMORY", 0.2)
    mock.override = lambda r: error(422, "execution", "no") if "depth_3" in r.query else None
    client = connect(mock.url, timeout=60)
    assert (await ask_all(client, HEALTHY[:5]))[3].reason is Reason.QUERY_REJECTED
    mock.override = lambda _: None

    async def requests_needed():
        mock.requests.clear()
        assert await ask_all(client, HEALTHY[:5]) == VALUES[:5]
        return len(mock.requests)

    await eventually(requests_needed, equals=1)


async def test_a_server_that_drops_the_tags_is_asked_one_by_one(mock, connect):
    mock.override = lambda r: vector(({}, 99)) if "label_replace" in r.query else None
    assert await ask_all(connect(mock.url), HEALTHY[:20]) == VALUES[:20]


async def test_an_age_that_cannot_be_checked_is_no_data(mock, connect):
    mock.override = lambda r: error(422, "execution", "no") if "timestamp" in r.query else None
    assert "cannot check maxAge" in (await connect(mock.url).query("depth_1", max_age=60)).detail


async def test_cancelling_one_caller_leaves_the_others(mock, connect):
    client = connect(mock.url, timeout=60)
    first, second = (asyncio.create_task(client.query("hang_1")) for _ in range(2))
    await eventually(lambda: mock.requests)
    first.cancel()
    mock.release.set()
    assert await second == VALUES[1]


async def test_closing_answers_everyone(mock, connect):
    client = connect(mock.url, timeout=60)
    waiting = ask_all(client, ["hang_1", "hang_2"])
    await eventually(lambda: mock.requests)
    await client.aclose()
    assert {answer.reason for answer in [*await waiting, await client.query("x")]} == {
        Reason.SOURCE_UNAVAILABLE
    }
