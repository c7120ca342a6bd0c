"""The ways to a controller's `/status`: straight to a URL, and through the API server."""

import asyncio
import ssl
from collections.abc import Mapping
from dataclasses import dataclass

import httpx
import msgspec
import typer

from autoscaler.cli.errors import CommandError
from autoscaler.kube import PODS, ApiRequest, Forbidden, KubeClient, KubeError, Priority
from autoscaler.telemetry.status import STATUS_VERSION, Status

TIMEOUT_SECONDS = 20.0
MAX_REPLY_BYTES = 128 * 2**20


@dataclass(frozen=True)
class Direct:
    """A controller at a URL."""

    url: httpx.URL

    @classmethod
    def parse(cls, text: str) -> "Direct":
        try:
            url = httpx.URL(text if "://" in text else f"http://{text}")
            valid = url.scheme in ("http", "https") and url.host and 0 <= (url.port or 0) < 65536
        except (httpx.InvalidURL, ValueError):
            valid = False
        if not valid:
            raise typer.BadParameter("write it as http://HOST:PORT", param_hint="--url")
        return cls(url.copy_with(path=url.path.rstrip("/").removesuffix("/status") + "/status"))

    def __str__(self) -> str:
        """Without a password."""
        return f"{self.url.scheme}://{self.url.netloc.decode()}"

    async def read(self, query: Mapping[str, str]) -> Status:
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                return _decode(await self._get(query), self)
        except TimeoutError:
            raise CommandError(f"no answer from {self} within {TIMEOUT_SECONDS:g}s") from None
        except httpx.HTTPError as error:
            raise CommandError(f"no answer from {self}: {error or type(error).__name__}") from None

    async def _get(self, query: Mapping[str, str]) -> bytes:
        verify = ssl.create_default_context() if self.url.scheme == "https" else False
        async with (
            httpx.AsyncClient(trust_env=False, timeout=None, verify=verify) as http,
            http.stream("GET", self.url, params=query) as reply,
        ):
            if reply.status_code != 200:
                raise CommandError(f"{self} answered HTTP {reply.status_code}; is it the controller's port?")
            body = bytearray()
            async for chunk in reply.aiter_bytes():
                body += chunk
                if len(body) > MAX_REPLY_BYTES:
                    raise CommandError(f"{self} sent over {MAX_REPLY_BYTES >> 20} MiB; choose a namespace")
            return bytes(body)


@dataclass(frozen=True)
class Local:
    """A leader outside the cluster. Its Lease names no host, so it is on this machine or out of reach."""

    holder: str
    port: int

    async def read(self, query: Mapping[str, str]) -> Status:
        direct = Direct.parse(f"127.0.0.1:{self.port}")
        advice = f"the leader, {self.holder}, runs outside the cluster: give its address with --url"
        try:
            status = await direct.read(query)
        except CommandError as error:
            raise CommandError(f"{advice} ({error})") from None
        if not self.holder.startswith(status.instance):
            raise CommandError(f"{advice} ({direct} is another controller, {status.instance})")
        return status


@dataclass(frozen=True)
class Proxied:
    """A controller's pod, reached through the API server."""

    client: KubeClient
    namespace: str
    pod: str
    port: int

    def __str__(self) -> str:
        return f"pod {self.namespace}/{self.pod}"

    async def read(self, query: Mapping[str, str]) -> Status:
        try:
            path = f"{PODS.path(self.namespace, self.pod)}:{self.port}/proxy/status"
            request = ApiRequest("get", path, PODS, self.namespace, "proxy", query)
            return _decode(await self.client.send(request, Priority.NORMAL, TIMEOUT_SECONDS), self)
        except KubeError as error:
            verb = "not allowed to reach" if isinstance(error, Forbidden) else "cannot reach"
            raise CommandError(
                f"{verb} {self} through the API server: {error}\nTo go round the pod proxy, run\n"
                f"  kubectl port-forward -n {self.namespace} pod/{self.pod} {self.port}\n"
                f"and pass --url http://127.0.0.1:{self.port}"
            ) from None


# A way to one controller's `/status`. Its `read` raises CommandError.
Endpoint = Direct | Local | Proxied


class _Versioned(msgspec.Struct):
    """The one key of `/status` that every format has."""

    version: int


def _decode(body: bytes, source: object) -> Status:
    try:
        version = msgspec.json.decode(body, type=_Versioned).version
        if version != STATUS_VERSION:
            raise CommandError(
                f"{source} reports in format {version}, and this command reads {STATUS_VERSION}: "
                "install the controller's version of batch-autoscaler"
            )
        return msgspec.json.decode(body, type=Status)
    except (ValueError, RecursionError) as error:
        raise CommandError(f"{source} did not answer as batch-autoscaler does ({error})") from None
