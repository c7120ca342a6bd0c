"""Proofs of identity that expire: token files and exec plugins."""

import asyncio
import contextlib
import math
import sys
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec

from autoscaler.kube.errors import CredentialsError
from autoscaler.kube.model.objects import Narrow

TOKEN_FILE_SECONDS = 60.0
PLUGIN_TIMEOUT_SECONDS = 120.0  # Long enough to log in through a browser.
MIN_REFRESH_SECONDS = 1.0


@dataclass(frozen=True)
class Proof:
    """What a request shows to say who sends it, and for how many seconds that holds."""

    authorization: str | None = field(default=None, repr=False)
    certificate_and_key: str | None = field(default=None, repr=False)
    lifetime: float = field(default=math.inf, compare=False)


ProofSource = Callable[[], Awaitable[Proof]]


def bearer(token: str) -> str:
    token = token.strip()
    if not (token and token.isascii() and token.isprintable()):
        raise CredentialsError("the token is empty, or holds characters that a header cannot carry")
    return f"Bearer {token}"


def token_file(path: Path) -> ProofSource:
    async def read() -> Proof:
        try:
            token = await asyncio.to_thread(path.read_text, errors="replace")
        except OSError as error:
            raise CredentialsError(f"cannot read token file {path}: {error.strerror}") from None
        return Proof(bearer(token), lifetime=TOKEN_FILE_SECONDS)

    return read


class _Variable(Narrow, frozen=True):
    """An exec plugin's environment variable."""

    name: str
    value: str


class _Plugin(Narrow, frozen=True):
    """A kubeconfig's `exec` section."""

    command: str
    api_version: str
    args: tuple[str, ...] | None = None
    env: tuple[_Variable, ...] | None = None
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: str = "IfAvailable"


class _Issued(Narrow, frozen=True):
    """The token or certificate that a plugin gave."""

    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: datetime | None = None


class _ExecCredential(Narrow, frozen=True):
    """An exec plugin's output."""

    status: _Issued


def exec_plugin(section: object, cluster_info: Mapping[str, Any], environ: Mapping[str, str]) -> ProofSource:
    """kubernetes-asyncio's own runner has no timeout, and puts the plugin's output in its errors."""
    try:
        plugin = msgspec.convert(section, _Plugin)
    except msgspec.ValidationError as error:
        raise CredentialsError(f"the kubeconfig's `exec` section is malformed: {error}") from None
    interactive = plugin.interactive_mode != "Never" and sys.stdin is not None and sys.stdin.isatty()
    spec = {"interactive": interactive, **({"cluster": cluster_info} if plugin.provide_cluster_info else {})}
    request = {"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}
    variables = {
        **environ,
        **{variable.name: variable.value for variable in plugin.env or ()},
        "KUBERNETES_EXEC_INFO": msgspec.json.encode(request).decode(),
    }

    async def run() -> Proof:
        try:
            issued = msgspec.json.decode(
                await _output(plugin, variables, interactive), type=_ExecCredential
            ).status
        except ValueError:
            raise CredentialsError(f"exec plugin {plugin.command} printed no ExecCredential") from None
        has_certificate = issued.client_certificate_data and issued.client_key_data
        if not (issued.token or has_certificate):
            raise CredentialsError(f"exec plugin {plugin.command} gave neither a token nor a certificate")
        expiry = issued.expiration_timestamp
        left = expiry.timestamp() - time.time() if expiry else math.inf
        return Proof(
            bearer(issued.token) if issued.token else None,
            f"{issued.client_certificate_data}\n{issued.client_key_data}" if has_certificate else None,
            lifetime=left - min(30.0, left / 10),
        )

    return run


async def _output(plugin: _Plugin, variables: Mapping[str, str], interactive: bool) -> bytes:
    try:
        # As with kubectl, the plugin's prompts and complaints go straight to standard error.
        process = await asyncio.create_subprocess_exec(
            plugin.command,
            *plugin.args or (),
            env=variables,
            stdin=None if interactive else asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
        )
    except OSError as error:
        message = f"cannot run exec plugin {plugin.command}: {error.strerror}. {plugin.install_hint}"
        raise CredentialsError(message.strip()) from None
    try:
        async with asyncio.timeout(PLUGIN_TIMEOUT_SECONDS):
            output, _ = await process.communicate()
    except TimeoutError:
        raise CredentialsError(f"exec plugin {plugin.command} ran over {PLUGIN_TIMEOUT_SECONDS:g}s") from None
    finally:
        if process.returncode is None:
            with contextlib.suppress(ProcessLookupError, TimeoutError):
                process.kill()
                await asyncio.wait_for(process.wait(), 1)
    if process.returncode:
        raise CredentialsError(f"exec plugin {plugin.command} exited with status {process.returncode}")
    return output


class Identity:
    """The current proof. Concurrent callers share one refresh, and refreshes are spaced out."""

    def __init__(self, source: ProofSource) -> None:
        self._source = source
        self._proof: Proof | None = None
        self._due = -math.inf
        self._rejected_at = -math.inf
        self._refresh: asyncio.Task[None] | None = None
        self._failure = ""

    async def proof(self) -> Proof:
        if time.monotonic() >= self._due:
            if self._refresh is None or self._refresh.done():
                self._refresh = asyncio.create_task(self._fetch())
            # A caller with a short timeout must not kill a slow plugin.
            await asyncio.shield(self._refresh)
        if self._proof is None:
            raise CredentialsError(self._failure)
        return self._proof

    async def replace(self, rejected: Proof) -> bool:
        """After a 401: whether there is now another proof to try."""
        now = time.monotonic()
        if rejected is self._proof and now - self._rejected_at >= MIN_REFRESH_SECONDS:
            self._rejected_at = now
            self._due = -math.inf
        proof = await self.proof()
        if proof == rejected and self._failure:
            raise CredentialsError(self._failure)
        return proof != rejected

    async def close(self) -> None:
        if self._refresh is not None:
            self._refresh.cancel()
            await asyncio.wait([self._refresh])

    async def _fetch(self) -> None:
        try:
            self._proof = await self._source()
            self._failure, lifetime = "", self._proof.lifetime
        except CredentialsError as error:
            # The old proof may still be good, as when a token file is being replaced.
            self._failure, lifetime = str(error), 0.0
        self._due = time.monotonic() + max(lifetime, MIN_REFRESH_SECONDS)
