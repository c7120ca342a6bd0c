"""Where a Prometheus is, and how to talk to it."""

from dataclasses import dataclass, field
from pathlib import Path

import httpx


@dataclass(frozen=True, slots=True, repr=False)
class Source:
    """A Prometheus server's address, credentials and limits.

    Raises ValueError for a URL that cannot be used. Files are read when needed, so they may rotate.
    """

    url: str  # With any path prefix. It may hold a user and password, and parameters.
    bearer_token_file: Path | None = None
    username: str | None = None
    password: str | None = None
    password_file: Path | None = None
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    headers: tuple[tuple[str, str], ...] = ()
    params: tuple[tuple[str, str], ...] = ()
    proxy_url: str | None = None
    sigv4_region: str | None = None
    sigv4_service: str = "aps"
    sigv4_role_arn: str | None = None
    sigv4_external_id: str | None = None
    timeout: float = 10.0
    max_response_bytes: int = 16 * 1024 * 1024
    max_series: int = 50_000
    oauth2_token_url: str | None = None
    oauth2_client_id: str | None = None
    oauth2_client_secret: str | None = None
    oauth2_client_secret_file: Path | None = None
    oauth2_secret_in_form: bool = False
    oauth2_scopes: tuple[str, ...] = ()
    oauth2_params: tuple[tuple[str, str], ...] = ()
    oauth2_ca_file: Path | None = None
    google_scope: str | None = None
    azure_scope: str | None = None
    azure_client_id: str | None = None
    azure_tenant_id: str | None = None
    parsed_url: httpx.URL = field(init=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "parsed_url", _parse(self.url))
        if self.proxy_url is not None:
            _parse(self.proxy_url)

    @property
    def address(self) -> str:
        """The URL without the parts that may be secret."""
        return f"{self.parsed_url.scheme}://{self.parsed_url.netloc.decode()}"

    def endpoint(self, name: str) -> httpx.URL:
        url = self.parsed_url
        prefix = url.raw_path.decode().partition("?")[0].rstrip("/")
        # People paste the API's own path, or that of the web page.
        for ending in ("/api/v1/query", "/api/v1", "/graph"):
            prefix = prefix.removesuffix(ending)
        params = (*url.params.multi_items(), *self.params)
        return httpx.URL(f"{self.address}{prefix}/api/v1/{name}", params=params or None)

    def __repr__(self) -> str:
        return f"Source({self.address})"


def _parse(text: str) -> httpx.URL:
    try:
        url = httpx.URL(text.strip())
        if url.scheme in ("http", "https") and url.host and 0 < (url.port or 1) < 65536:
            return url
    except (httpx.InvalidURL, ValueError):
        pass
    raise ValueError("expected an http:// or https:// URL, such as http://prometheus.monitoring:9090")
