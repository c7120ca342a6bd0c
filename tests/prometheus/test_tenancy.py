"""Many scopes on one source: they share requests, and none can alter, delay or read another's answer."""

import asyncio

import pytest
from aiohttp import web

from autoscaler.core.model.readings import Missing, Series
from autoscaler.prometheus import pools, tenancy
from tests.prometheus.mock_server import error, vector
from tests.support import eventually

SCOPES = range(40)
VALUES = [(Series({}, number),) for number in SCOPES]


def ask_each(client):
    return asyncio.gather(*(client.query(f"depth_{number}", str(number)) for number in SCOPES))


async def requests_for(mock, work):
    mock.requests.clear()
    return await work, len(mock.requests)


@pytest.mark.usefixtures("patient")
async def test_scopes_share_a_request_but_no_newcomer_joins_the_proven(mock, connect):
    client = connect(mock.url, timeout=60)
    for _ in range(2):
        assert await requests_for(mock, ask_each(client)) == (VALUES, 1)

    # A scope's expressions are evaluated at one instant, so the proven one stays with the new one.
    await requests_for(mock, asyncio.gather(ask_each(client), client.query("new_1", "7")))
    assert sorted(query.count("label_replace") for query in mock.queries()) == [2, len(SCOPES) - 1]


@pytest.mark.usefixtures("patient")
@pytest.mark.parametrize(
    "reply",
    [
        lambda query: error(422, "execution", query),
        lambda query: error(503, "unavailable", query),
        lambda query: error(503, "timeout", query),
        lambda query: web.Response(status=500),
        lambda query: vector(warnings=[query]),
    ],
)
async def test_an_expression_that_turns_bad_alters_no_answer_and_reads_no_text(mock, connect, reply):
    client = connect(mock.url, timeout=60)
    await ask_each(client)
    mock.override = lambda request: reply(request.query) if "depth_39" in request.query else None

    *others, own = await ask_each(client)
    assert others == VALUES[:-1]
    assert "depth_1" not in own.detail
    assert (await requests_for(mock, ask_each(client)))[1] == 2


async def test_an_expression_that_starts_to_hang_holds_up_no_other_scope(mock, connect):
    async def hang():
        await mock.release.wait()

    async def all_share_a_request():
        return (await requests_for(mock, asyncio.gather(ask_each(client), client.query("odd_1", "odd"))))[
            1
        ] == 1

    client = connect(mock.url, timeout=120)
    await eventually(all_share_a_request)
    mock.override = lambda request: hang() if "odd_1" in request.query else None
    hanging = asyncio.ensure_future(client.query("odd_1", "odd"))

    assert await ask_each(client) == VALUES
    assert not hanging.done()
    mock.release.set()
    assert await hanging == VALUES[1]


@pytest.mark.usefixtures("patient")
async def test_an_outage_brings_no_request_from_each_scope_and_quotes_none(mock, connect):
    client = connect(mock.url, timeout=60)
    await ask_each(client)
    mock.override = lambda request: error(500, "internal", request.query)
    for _ in range(2):
        answers, requests = await requests_for(mock, ask_each(client))
        assert all(isinstance(answer, Missing) and "depth" not in answer.detail for answer in answers)
        assert requests <= 3


@pytest.mark.usefixtures("patient")
async def test_scopes_that_are_too_heavy_together_go_in_smaller_requests(mock, connect):
    mock.override = lambda r: error(422, "execution", "too many") if r.query.count("depth") > 20 else None
    client = connect(mock.url, timeout=60)
    for _ in range(2):
        assert await ask_each(client) == VALUES
    assert await requests_for(mock, ask_each(client)) == (VALUES, 2)


@pytest.mark.usefixtures("patient")
async def test_many_failing_expressions_are_asked_rarely_until_one_is_mended(mock, connect, monkeypatch):
    def ask():
        return asyncio.gather(*(client.query(f"bad_{number}", "a") for number in SCOPES))

    monkeypatch.setattr(tenancy, "RETRIES_A_SECOND", 0.001)
    mock.override = lambda request: error(400, "bad_data", "no") if "bad" in request.query else None
    client = connect(mock.url, timeout=60)
    failures = await ask()
    assert await requests_for(mock, ask()) == (failures, 1)

    client = connect(mock.url, timeout=60)
    await ask()
    mock.override = lambda _: None
    await ask()
    assert await ask() == VALUES


async def test_a_scope_with_many_requests_takes_turns_with_one_that_has_few():
    async def request(scope):
        async with slots.slot(pools.Pool.QUICK, scope):
            served.append(scope)
            await asyncio.sleep(0)

    slots, served = pools.Pools(), []
    await asyncio.gather(*map(request, ["many"] * 500 + ["few"]))
    assert served.index("few") <= pools.QUICK_SLOTS + 1
