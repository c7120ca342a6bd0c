"""The services that issue access tokens, each asked through a library that is an extra.

These calls block. Each starts afresh, so a rotated secret is used and no library returns a refused token.
"""

import datetime
import logging
import time
from typing import Any, NamedTuple
from urllib.parse import urlencode

from autoscaler.prometheus.source import Source

_UNSTATED_LIFETIME = 300.0

# Its failures are reported as the source's. Unhandled, they would also break into the JSON log.
logging.getLogger("azure").addHandler(logging.NullHandler())


class AccessToken(NamedTuple):
    """A bearer token, and for how many seconds it holds."""

    text: str
    lifetime: float


def from_oauth2(source: Source, client_secret: str) -> AccessToken:
    from authlib.integrations.requests_client import OAuth2Session

    with OAuth2Session(
        source.oauth2_client_id,
        client_secret,
        token_endpoint_auth_method=f"client_secret_{'post' if source.oauth2_secret_in_form else 'basic'}",
        encode_client_credentials=True,  # RFC 6749, 2.3.1.
        scope=" ".join(source.oauth2_scopes) or None,
    ) as session:
        token = session.fetch_token(
            source.oauth2_token_url,
            grant_type="client_credentials",
            body=urlencode(source.oauth2_params),
            timeout=source.timeout,
            verify=str(source.oauth2_ca_file) if source.oauth2_ca_file else True,
            allow_redirects=False,
        )
    return AccessToken(token["access_token"], float(token.get("expires_in") or _UNSTATED_LIFETIME))


def from_google(source: Source) -> AccessToken:
    import google.auth
    from google.auth.transport.requests import Request

    request = Request()
    credentials: Any = google.auth.default([source.google_scope or ""], request)[0]
    credentials.refresh(request)
    if credentials.expiry is None:
        return AccessToken(credentials.token, _UNSTATED_LIFETIME)
    expiry = credentials.expiry.replace(tzinfo=datetime.UTC)
    return AccessToken(credentials.token, expiry.timestamp() - time.time())


def from_azure(source: Source) -> AccessToken:
    from azure.identity import WorkloadIdentityCredential

    try:
        credential = WorkloadIdentityCredential(
            client_id=source.azure_client_id,
            tenant_id=source.azure_tenant_id,
            connection_timeout=source.timeout,
            read_timeout=source.timeout,
            retry_total=0,
        )
    except ValueError as error:
        if "Missing required" not in str(error):
            raise
        raise ValueError(
            'the pod has no workload identity: label it azure.workload.identity/use: "true", and annotate '
            "its service account with azure.workload.identity/client-id"
        ) from None
    with credential:
        token = credential.get_token(source.azure_scope or "")
    return AccessToken(token.token, token.expires_on - time.time())
