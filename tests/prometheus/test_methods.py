"""A source behind a proxy that refuses POST."""

import asyncio

import pytest
from aiohttp import web

from autoscaler.core.model.readings import Series
from autoscaler.core.model.reasons import Reason

pytestmark = pytest.mark.usefixtures("patient")


def only_get(status=403, longest=8000):
    def refuse(request):
        if request.method != "GET":
            return web.Response(status=status)
        return web.Response(status=414) if len(request.target) > longest else None

    return refuse


@pytest.mark.parametrize("status", [403, 405, 501])
async def test_queries_go_by_get_once_post_is_refused(mock, connect, status):
    mock.override = only_get(status)
    client = connect(mock.url, params=(("namespace", "media"),))
    assert await client.query("x_1") == (Series({}, 1),)
    await client.query('a{b="c&d"} + 1')
    assert [request.method for request in mock.requests] == ["POST", "GET", "GET"]
    assert mock.requests[-1].query == 'a{b="c&d"} + 1'
    assert all("namespace=media" in request.target for request in mock.requests)


async def test_wrong_credentials_cost_one_more_request_and_leave_it_at_post(mock, connect):
    mock.override = lambda _: web.Response(status=403)
    client = connect(mock.url)
    for _ in range(3):
        assert "credentials" in (await client.query("x_1")).detail
    mock.override = lambda _: None
    assert await client.query("x_1") == (Series({}, 1),)
    assert [request.method for request in mock.requests] == ["POST", "GET", "POST", "POST", "POST"]


async def test_joint_queries_come_to_fit_into_a_url(mock, connect):
    mock.override = only_get(longest=2000)
    client = connect(mock.url, timeout=60)
    for _ in range(6):
        mock.requests.clear()
        answers = await asyncio.gather(*(client.query(f"depth_{number}") for number in range(100)))
        assert answers == [(Series({}, number),) for number in range(100)]
    assert max(len(request.target) for request in mock.requests) <= 2000
    assert len(mock.requests) < 30


@pytest.mark.parametrize("length", [3000, 70_000])
async def test_one_query_that_fits_into_no_url_says_so(mock, connect, length):
    mock.override = only_get(longest=2000)
    answer = await connect(mock.url).query("x" * length)
    assert (answer.reason, "too long for GET" in answer.detail) == (Reason.QUERY_REJECTED, True)
