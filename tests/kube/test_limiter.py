import asyncio
import time

import pytest

from autoscaler.kube import Priority, RateLimiter


async def order_of_service(limiter, requests):
    served = []

    async def request(priority, namespace):
        await limiter.acquire(priority, namespace)
        served.append(namespace)
        limiter.release()

    # Both places are taken until all have queued.
    for _ in range(2):
        await limiter.acquire(Priority.URGENT, "")
    tasks = [asyncio.create_task(request(*each)) for each in requests]
    await asyncio.sleep(0)
    assert not served
    limiter.release()
    limiter.release()
    await asyncio.gather(*tasks)
    return served


async def test_urgent_goes_first_and_background_last():
    requests = [(Priority.BACKGROUND, "event"), (Priority.NORMAL, "resize"), (Priority.URGENT, "drain")]
    assert await order_of_service(RateLimiter(1e6, concurrency=1), requests) == ["drain", "resize", "event"]


async def test_namespaces_take_turns():
    requests = [(Priority.NORMAL, namespace) for namespace in "aaaabbc"]
    assert await order_of_service(RateLimiter(1e6, concurrency=1), requests) == list("abcabaa")


async def test_the_rate_holds_after_the_burst():
    limiter, start = RateLimiter(100), time.monotonic()
    for _ in range(120):
        await limiter.acquire(Priority.NORMAL, "a")
        limiter.release()
    assert time.monotonic() - start >= 0.19


async def test_stuck_requests_leave_room_for_a_drain():
    limiter = RateLimiter(1e6, concurrency=4)
    stuck = [asyncio.create_task(limiter.acquire(Priority.NORMAL, "a")) for _ in range(9)]
    await asyncio.sleep(0)
    assert sum(not task.done() for task in stuck) == 5
    await asyncio.wait_for(limiter.acquire(Priority.URGENT, "a"), 10)
    for task in stuck:
        task.cancel()


@pytest.mark.parametrize("granted", [False, True])
async def test_a_cancelled_waiter_holds_no_place(granted):
    limiter = RateLimiter(1e6, concurrency=1)
    await limiter.acquire(Priority.NORMAL, "a")
    waiter = asyncio.create_task(limiter.acquire(Priority.NORMAL, "a"))
    await asyncio.sleep(0)
    for step in (limiter.release, waiter.cancel) if granted else (waiter.cancel, limiter.release):
        step()
    await asyncio.wait_for(limiter.acquire(Priority.NORMAL, "a"), 10)
    assert waiter.cancelled()


@pytest.mark.parametrize("qps", [0, -1, float("nan")])
def test_a_rate_must_be_positive(qps):
    with pytest.raises(ValueError, match="qps"):
        RateLimiter(qps)
