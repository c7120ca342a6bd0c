"""One HTTP request to a source: credentials, a deadline, a size cap, and failure as a value."""

import asyncio
import math
from collections.abc import Callable, Mapping
from contextlib import aclosing
from typing import TypeVar

import httpx
import tenacity
from yarl import URL

from autoscaler.core.model.readings import Missing
from autoscaler.core.model.reasons import Reason
from autoscaler.prometheus.causes import SourceCredentialsError, root_cause
from autoscaler.prometheus.credentials import SourceCredentials, tls_context, tls_stamp
from autoscaler.prometheus.decoding import LIMITED, TOO_LONG, Overloaded, RawResult, read_result
from autoscaler.prometheus.source import Source
from autoscaler.text import printable

# Called after each HTTP request with its seconds and its outcome: "Success", or the reason's code.
RequestHook = Callable[[float, str], None]

MAX_RETRY_AFTER = 30.0
FIRST_PAUSE = 2.0
_MAX_DETAIL = 240
# How proxies refuse a method. One that asks Kubernetes, as OpenShift's does, takes POST for `create`.
_METHOD_REFUSED = (403, 405, 501)
_OTHER_METHOD_EVERY = 60.0
_HEADERS = {
    "Accept": "application/json",
    "Accept-Encoding": "identity",  # So that the size cap counts what is held in memory.
    "User-Agent": "batch-autoscaler",
}
# The caller bounds concurrency: httpx's own queue stalls the event loop when it is long.
_POOL = httpx.Limits(max_connections=None, max_keepalive_connections=16, keepalive_expiry=60)
_Value = TypeVar("_Value")


def _encoded(form: Mapping[str, str]) -> str:
    """As `urlencode`, which walks a joint query byte by byte in Python."""
    form["query"].encode()  # Raises for half a surrogate pair, which yarl would silently drop.
    return URL.build(query=form).raw_query_string


class Connection:
    """The HTTP connections to one source.

    It uses httpx's bare transport: its client would log URLs, keep cookies and read proxy variables.
    """

    def __init__(self, source: Source, on_request: RequestHook | None = None) -> None:
        self._source = source
        self._on_request = on_request
        self._credentials = SourceCredentials(source)
        self._endpoints = {name: source.endpoint(name) for name in ("query", "query_range")}
        self._transport: httpx.AsyncHTTPTransport | None = None
        self._retired: list[tuple[float, httpx.AsyncHTTPTransport]] = []
        self._tls_stamp: tuple[object, ...] = ()
        self._method = "POST"
        self._both_refused_at = -math.inf
        self._paused_until = 0.0
        self._pause = LIMITED
        self._limited_at = -math.inf
        self._next_pause = 0.0
        self.timed_out = Missing(Reason.QUERY_TIMEOUT, f"no answer within {source.timeout:g}s")
        self.too_many_series = Missing(
            Reason.ANSWER_TOO_LARGE, f"the answer has more than {source.max_series} series"
        )

    async def post(
        self,
        endpoint: str,
        form: Mapping[str, str],
        deadline: float,
        read: Callable[[RawResult], _Value | Missing],
    ) -> _Value | Missing:
        """`deadline` is on the event loop's clock."""
        clock = asyncio.get_running_loop().time
        started = clock()
        if started < self._paused_until:
            return self._pause
        try:
            async with asyncio.timeout_at(deadline):
                result = await self._exchange(endpoint, form)
        except TimeoutError:
            result = self.timed_out
        except httpx.InvalidURL:
            result = TOO_LONG
        except SourceCredentialsError as error:
            result = Missing(Reason.SOURCE_UNAVAILABLE, self._clean(str(error)))
        except Exception as error:  # httpx lets through errors of ssl, anyio and codecs beside its own.
            result = Missing(Reason.QUERY_FAILED, f"cannot query {self._source.address}: {root_cause(error)}")
        value = result if isinstance(result, Missing) else read(result)
        if self._on_request is not None:
            self._on_request(
                clock() - started, value.reason.value if isinstance(value, Missing) else "Success"
            )
        return value

    async def aclose(self) -> None:
        for transport in (self._transport, *(transport for _, transport in self._retired)):
            if transport is not None:
                await transport.aclose()

    async def _exchange(self, endpoint: str, form: Mapping[str, str]) -> RawResult | Missing:
        """By the method that last worked and, if that is refused, by the other."""
        method, clock = self._method, asyncio.get_running_loop().time
        status, content = await self._send(self._request(method, endpoint, form))
        if status in _METHOD_REFUSED and clock() > self._both_refused_at + _OTHER_METHOD_EVERY:
            other = "GET" if method == "POST" else "POST"
            status, content = await self._send(self._request(other, endpoint, form))
            if status in _METHOD_REFUSED:
                self._both_refused_at = clock()
            else:
                self._method = other
        if len(content) > (limit := self._source.max_response_bytes):
            return Missing(Reason.ANSWER_TOO_LARGE, f"the answer is larger than {limit} bytes")
        return read_result(status, content, self._clean)

    def _request(self, method: str, endpoint: str, form: Mapping[str, str]) -> httpx.Request:
        url, headers = self._endpoints[endpoint], httpx.Headers(_HEADERS)
        headers.update(self._source.headers)
        if method == "GET":
            return httpx.Request(method, url.copy_merge_params(form), headers=headers)
        headers.setdefault("Content-Type", "application/x-www-form-urlencoded")
        return httpx.Request(method, url, headers=headers, content=_encoded(form))

    async def _send(self, request: httpx.Request) -> tuple[int, bytes]:
        """The status and the body, of which no more is read once it is over the cap."""
        await self._credentials.authorise(request)
        # A kept connection may have been closed by the server. Anything else waits for the next interval.
        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type(
                (httpx.RemoteProtocolError, httpx.ReadError, httpx.WriteError)
            ),
            stop=tenacity.stop_after_attempt(2),
            reraise=True,
        )
        transport = await self._current_transport()
        sent_at = asyncio.get_running_loop().time()
        response: httpx.Response = await retrying(transport.handle_async_request, request)
        limit, content = self._source.max_response_bytes, bytearray()
        async with aclosing(response):
            self._pace(response, sent_at)
            if response.status_code == 401:
                self._credentials.note_refusal()
            async for chunk in response.aiter_raw():
                content += chunk
                if len(content) > limit:
                    break
        return response.status_code, bytes(content)

    async def _current_transport(self) -> httpx.AsyncHTTPTransport:
        now = asyncio.get_running_loop().time()
        if self._retired and self._retired[0][0] < now:
            await self._retired.pop(0)[1].aclose()
        stamp = tls_stamp(self._source)
        if self._transport is None or stamp != self._tls_stamp:
            fresh = httpx.AsyncHTTPTransport(
                verify=tls_context(self._source), limits=_POOL, proxy=self._source.proxy_url
            )
            if self._transport is not None:
                self._retired.append((now + self._source.timeout, self._transport))  # Let its requests end.
            self._transport, self._tls_stamp = fresh, stamp
        return self._transport

    def _pace(self, response: httpx.Response, sent_at: float) -> None:
        """Pause for as long as the server asks or, if it only keeps refusing, for longer each time."""
        now, seconds = asyncio.get_running_loop().time(), response.headers.get("Retry-After", "")
        if response.status_code in (429, 503) and seconds.isdecimal():
            self._paused_until = now + min(float(seconds), MAX_RETRY_AFTER)
            self._pause = Overloaded(Reason.QUERY_FAILED, "the server asked for a pause (Retry-After)")
        elif response.status_code != 429:
            self._next_pause = 0.0
        elif sent_at > self._limited_at:  # Requests that were under way together count once.
            self._limited_at, self._paused_until = now, max(self._paused_until, now + self._next_pause)
            self._pause = LIMITED
            self._next_pause = min(2 * self._next_pause or FIRST_PAUSE, MAX_RETRY_AFTER)

    def _clean(self, text: str) -> str:
        line = printable(" ".join(self._credentials.redact(text)[: _MAX_DETAIL + 1].split()))
        return line if len(line) <= _MAX_DETAIL else f"{line[:_MAX_DETAIL]}..."
