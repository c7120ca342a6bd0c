"""A source's credentials: read afresh for each request, and struck from anything a server says back."""

import asyncio
import base64
import ssl
from functools import partial
from pathlib import Path

import httpx

from autoscaler.prometheus import issuers
from autoscaler.prometheus.aws import Signer
from autoscaler.prometheus.causes import SourceCredentialsError
from autoscaler.prometheus.source import Source
from autoscaler.prometheus.tokens import TokenCache

_MAX_SECRET_BYTES = 64 * 1024
# Shorter values, such as a parameter's `1`, would blot out parts of every message.
_SHORTEST_SECRET = 4
_SECRETS_KEPT = 8


class SourceCredentials:
    """A source's secrets: it puts them on requests, and takes them out of messages."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._aws = Signer(source)
        self._aws_lock = asyncio.Lock()
        self._tokens = self._token_cache()
        self._client_secret = ""
        values = [value for _, value in (*source.headers, *source.endpoint("query").params.multi_items())]
        self._fixed_secrets = {*values, *(value.rpartition(" ")[2] for value in values)}
        self._recent_secrets: dict[str, None] = {}

    async def authorise(self, request: httpx.Request) -> None:
        source, url = self._source, self._source.parsed_url
        if source.bearer_token_file is not None:
            token = _read_secret(source.bearer_token_file).strip()
            if not (token and token.isascii() and token.isprintable()):
                raise SourceCredentialsError(f"{source.bearer_token_file} does not hold a token on one line")
            request.headers["Authorization"] = f"Bearer {self._remember(token)}"
        elif source.username is not None or url.userinfo:
            password = (
                _read_secret(source.password_file)
                if source.password_file
                else source.password or url.password
            )
            pair = f"{source.username or url.username}:{self._remember(password)}"
            request.headers["Authorization"] = (
                f"Basic {self._remember(base64.b64encode(pair.encode()).decode())}"
            )
        elif source.sigv4_region is not None:
            # botocore may block while it finds or refreshes credentials.
            async with self._aws_lock:
                await asyncio.to_thread(self._aws.sign, request)
            self._remember(request.headers.get("X-Amz-Security-Token", ""))
        elif self._tokens is not None:
            request.headers["Authorization"] = f"Bearer {self._remember(await self._tokens.current())}"

    def note_refusal(self) -> None:
        if self._tokens is not None:
            self._tokens.note_refusal()

    def redact(self, text: str) -> str:
        secrets = (*self._fixed_secrets, *self._recent_secrets, self._client_secret)
        for secret in sorted(secrets, key=len, reverse=True):
            if len(secret) >= _SHORTEST_SECRET:
                text = text.replace(secret, "***")
        return text

    def _remember(self, secret: str) -> str:
        recent = [known for known in self._recent_secrets if known != secret][-_SECRETS_KEPT:]
        self._recent_secrets = dict.fromkeys([*recent, secret])
        return secret

    def _token_cache(self) -> TokenCache | None:
        source = self._source
        # Less than the query's timeout, which would blame the server for the issuer's silence.
        patience = source.timeout / 2
        if source.oauth2_token_url is not None:
            return TokenCache("oauth2", self._from_oauth2, patience)
        if source.google_scope is not None:
            return TokenCache("google", partial(issuers.from_google, source), patience)
        if source.azure_scope is not None:
            return TokenCache("azure", partial(issuers.from_azure, source), patience)
        return None

    def _from_oauth2(self) -> issuers.AccessToken:
        file = self._source.oauth2_client_secret_file
        self._client_secret = _read_secret(file) if file else self._source.oauth2_client_secret or ""
        return issuers.from_oauth2(self._source, self._client_secret)


def _read_secret(path: Path) -> str:
    try:
        with path.open("rb") as stream:
            return stream.read(_MAX_SECRET_BYTES).decode("utf-8-sig").rstrip("\r\n")
    except OSError as error:
        raise SourceCredentialsError(f"cannot read {path}: {error.strerror}") from None
    except ValueError:
        raise SourceCredentialsError(f"{path} is not UTF-8 text") from None


def tls_stamp(source: Source) -> tuple[object, ...]:
    """A value that changes when a certificate or key is replaced."""
    try:
        stats = [path.stat() for path in (source.ca_file, source.cert_file, source.key_file) if path]
    except OSError as error:
        raise SourceCredentialsError(f"cannot read {error.filename}: {error.strerror}") from None
    return tuple((stat.st_ino, stat.st_mtime_ns, stat.st_size) for stat in stats)


def tls_context(source: Source) -> ssl.SSLContext:
    if source.parsed_url.scheme == "http":
        # Unused, so spare the memory of the public authorities.
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    loading = source.ca_file
    try:
        context = ssl.create_default_context(cafile=loading) if loading else httpx.create_ssl_context()
        if source.cert_file is not None:
            loading = source.cert_file
            # Without a password, OpenSSL would prompt for one if the key is encrypted.
            context.load_cert_chain(source.cert_file, source.key_file, password="")
    except OSError as error:
        raise SourceCredentialsError(
            f"cannot load {loading or 'the public authorities'}: {error.strerror}"
        ) from None
    return context
