"""Sends one request over kubernetes-asyncio's connection pool, and hands back raw bytes."""

import asyncio
import copy
import os
import ssl
import tempfile
from collections.abc import AsyncGenerator, Callable
from urllib.parse import urlencode

import aiohttp
from aiohttp.abc import AbstractStreamWriter
from kubernetes_asyncio.client.rest import RESTClientObject
from yarl import URL

from autoscaler.kube.auth.credentials import Credentials
from autoscaler.kube.auth.identity import Proof
from autoscaler.kube.connection.replies import ApiRequest, failure, read_status
from autoscaler.kube.errors import CredentialsError, KubeError, Transient, WriteRefused

_MAX_EVENT_BYTES = 32 * 2**20  # etcd's objects end at 1.5 MiB, but JSON's escapes can multiply that.
_MAX_ERROR_BYTES = 2**16
_NETWORK_ERRORS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)


class _GuardedBody(aiohttp.BytesPayload):
    """A write's body, which asks its guard just before it is sent, and is never sent twice.

    aiohttp holds the headers back until the body is written, so this is the last moment to refuse.
    """

    def __init__(self, request: ApiRequest) -> None:
        super().__init__(request.body or b"", content_type=request.content_type)
        self._guard = request.guard
        self._sent = False
        self.refused = False

    async def write_with_length(self, writer: AbstractStreamWriter, content_length: int | None) -> None:
        if self._sent:
            raise ConnectionResetError("aiohttp would repeat a write that may have been applied")
        if self._guard is not None and not self._guard():
            self.refused = True
            raise ConnectionAbortedError
        self._sent = True
        await super().write_with_length(writer, content_length)


class Transport:
    """The HTTP connections to the API server, with their credentials."""

    def __init__(self, credentials: Credentials, on_request: Callable[[str, str], None] | None) -> None:
        self._configuration = credentials.configuration
        # Requests are bounded by the rate limiter, and a Lease renewal must never wait for a connection.
        self._configuration.connection_pool_maxsize = 0
        # The proxy is already chosen. With this on, aiohttp starts two thread jobs a request.
        self._configuration.trust_env = False
        # Python 3.13's stricter checks refuse the authorities of some clusters that kubectl accepts.
        self._configuration.disable_strict_ssl_verification = True
        self._identity = credentials.identity
        self._headers = (("User-Agent", "batch-autoscaler"), *credentials.headers)
        self._on_request = on_request or (lambda verb, status: None)
        self._pools: list[RESTClientObject] = []
        self._certificate: str | None = None
        self.server = str(self._configuration.host)

    async def open(self) -> None:
        await self._session(await self._identity.proof())

    async def close(self) -> None:
        await self._identity.close()
        for pool in self._pools:
            await pool.pool_manager.close()

    async def send(self, request: ApiRequest, timeout: float) -> bytes:
        try:
            async with await self._start(request, aiohttp.ClientTimeout(total=timeout)) as response:
                return await response.read()
        except _NETWORK_ERRORS as error:
            raise self._unreachable(request, error) from None

    async def stream(self, request: ApiRequest, silence: float) -> AsyncGenerator[list[bytes], None]:
        """Yields the reply's lines in batches; the first, empty, batch says that the stream is open."""
        timeout = aiohttp.ClientTimeout(connect=min(silence, 10), sock_read=silence)
        try:
            async with await self._start(request, timeout) as response:
                yield []
                rest = b""
                async for chunk in response.content.iter_any():
                    *lines, rest = (rest + chunk).split(b"\n")
                    if len(rest) > _MAX_EVENT_BYTES:
                        raise Transient(f"{request}: an event is over {_MAX_EVENT_BYTES} bytes")
                    yield lines
                yield [rest]
        except _NETWORK_ERRORS as error:
            raise self._unreachable(request, error) from None

    async def _start(self, request: ApiRequest, timeout: aiohttp.ClientTimeout) -> aiohttp.ClientResponse:
        proof = await self._identity.proof()
        response = await self._exchange(request, proof, timeout)
        if response.status == 401:
            response.release()
            # A rejected request was not applied, so even a write may go again.
            if not await self._identity.replace(proof):
                raise failure(request, 401, "", {})
            proof = await self._identity.proof()
            response = await self._exchange(request, proof, timeout)
        if 200 <= response.status < 300 and "html" not in response.headers.get("Content-Type", ""):
            return response
        async with response:
            try:
                body = await response.content.readexactly(_MAX_ERROR_BYTES)
            except asyncio.IncompleteReadError as short:
                body = short.partial
        status = read_status(body)
        message = status.message if status else ""
        if proof.authorization:
            message = message.replace(proof.authorization.partition(" ")[2], "[redacted]")
        raise failure(request, response.status, message, response.headers)

    async def _exchange(
        self, request: ApiRequest, proof: Proof, timeout: aiohttp.ClientTimeout
    ) -> aiohttp.ClientResponse:
        headers = [*self._headers, ("Accept", request.accept)]
        if proof.authorization:
            headers.append(("Authorization", proof.authorization))
        query = f"?{urlencode(request.query, errors='replace')}" if request.query else ""
        body = None if request.body is None else _GuardedBody(request)
        try:
            response = await (await self._session(proof)).request(
                request.method,
                URL(f"{self.server}{request.path}{query}", encoded=True),
                data=body,
                headers=headers,
                timeout=timeout,
                allow_redirects=False,
                proxy=self._configuration.proxy,
                server_hostname=self._configuration.tls_server_name,
            )
        except _NETWORK_ERRORS:
            if body is not None and body.refused:
                raise WriteRefused(f"{request}: no longer allowed") from None
            self._on_request(request.verb, "error")
            raise
        self._on_request(request.verb, str(response.status))
        return response

    async def _session(self, proof: Proof) -> aiohttp.ClientSession:
        if not self._pools or proof.certificate_and_key != self._certificate:
            self._pools.append(self._new_pool(proof.certificate_and_key))
            self._certificate = proof.certificate_and_key
            # The previous pool stays open for the requests still running on it.
            if len(self._pools) > 2:
                await self._pools.pop(0).pool_manager.close()
        return self._pools[-1].pool_manager

    def _new_pool(self, certificate_and_key: str | None) -> RESTClientObject:
        try:
            if certificate_and_key is None:
                return RESTClientObject(self._configuration)
            with tempfile.NamedTemporaryFile("w") as file:
                file.write(certificate_and_key)
                file.flush()
                configuration = copy.copy(self._configuration)
                configuration.cert_file, configuration.key_file = file.name, None
                return RESTClientObject(configuration)
        except OSError as error:
            raise CredentialsError(f"cannot load the TLS certificates: {error}") from None

    def _unreachable(self, request: ApiRequest, error: Exception) -> KubeError:
        # aiohttp's own messages can quote a proxy's address, password included.
        if isinstance(error, aiohttp.ClientConnectorCertificateError):
            why = getattr(error.certificate_error, "verify_message", "verification failed")
            return CredentialsError(f"the certificate of {self.server} is not trusted: {why}")
        if isinstance(error, TimeoutError):
            cause = "timed out"
        elif isinstance(error, ssl.SSLError) or isinstance(error.__cause__, ssl.SSLError):
            cause = "TLS failed"
        elif isinstance(error, aiohttp.ClientConnectorDNSError):
            cause = "the host name does not resolve"
        elif isinstance(error, aiohttp.ClientHttpProxyError):
            cause = f"the proxy answered HTTP {error.status}"
        elif isinstance(error, OSError) and error.errno:
            cause = os.strerror(error.errno).lower()
        else:
            cause = f"the connection broke ({type(error).__name__})"
        return Transient(f"no answer from the API server at {self.server}: {cause} ({request})")
