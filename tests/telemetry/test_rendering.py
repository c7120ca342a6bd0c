import asyncio

from autoscaler.telemetry.rendering import Renderer


async def test_readers_that_wait_share_a_reply_that_is_begun_after_they_asked():
    renderer, begun, may_end, builds = Renderer(), asyncio.Event(), asyncio.Event(), []

    async def build():
        builds.append(reply := str(len(builds)).encode())
        begun.set()
        await may_end.wait()
        return reply

    first = asyncio.create_task(renderer.render("status", build))
    await begun.wait()
    impatient, *later = [asyncio.create_task(renderer.render("status", build)) for _ in range(16)]
    other = asyncio.create_task(renderer.render("metrics", build))
    await asyncio.sleep(0)
    impatient.cancel()
    may_end.set()

    assert (await first, set(await asyncio.gather(*later)), await other) == (b"0", {b"1"}, b"2")
