import asyncio
from contextlib import AsyncExitStack

from autoscaler.prometheus.pools import SLOW_SLOTS_PER_SCOPE, Pool, Pools


async def test_one_scopes_hung_queries_wait_only_for_each_other():
    pools = Pools()

    async def pass_through(pool, scope):
        async with pools.slot(pool, scope):
            pass

    async with AsyncExitStack() as held:
        for _ in range(SLOW_SLOTS_PER_SCOPE):
            await held.enter_async_context(pools.slot(Pool.HUNG, "a"))
        one_more = asyncio.create_task(pass_through(Pool.HUNG, "a"))
        await asyncio.gather(
            pass_through(Pool.QUICK, "a"), pass_through(Pool.SLOW, "a"), pass_through(Pool.HUNG, "b")
        )
        assert not one_more.done()
    await one_more
