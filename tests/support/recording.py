"""A loopback HTTP server that notes each request, and answers as the test says."""

from contextlib import asynccontextmanager
from types import SimpleNamespace

from aiohttp import web


@asynccontextmanager
async def recording_server(answer=lambda request: web.Response(status=404), tls=None):
    """Yields its `url`, `address` and `requests`. Its `answer` may be replaced."""
    server = SimpleNamespace(requests=[], answer=answer)

    async def handle(incoming):
        form = dict(await incoming.post())
        request = SimpleNamespace(
            path=incoming.path, query=incoming.query, headers=incoming.headers, form=form
        )
        server.requests.append(request)
        return server.answer(request)

    runner = web.ServerRunner(web.Server(handle, access_log=None), shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
    server.address = f"127.0.0.1:{runner.addresses[0][1]}"
    server.url = f"{'https' if tls else 'http'}://{server.address}"
    try:
        yield server
    finally:
        await runner.cleanup()
