"""Signing requests for AWS, through a library that is an extra. These calls block."""

import math
import time
from functools import partial
from typing import Any

import httpx

from autoscaler.prometheus.causes import SourceCredentialsError
from autoscaler.prometheus.source import Source
from autoscaler.prometheus.tokens import RETRY_AFTER


class Signer:
    """Signs a source's requests, as the process itself or as the role that the source names."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._credentials: Any = None
        self._failure, self._failed_at = "", -math.inf

    def sign(self, request: httpx.Request) -> None:
        try:
            from botocore.auth import SigV4Auth  # type: ignore[import-untyped]
            from botocore.awsrequest import AWSRequest  # type: ignore[import-untyped]
        except ImportError:
            raise SourceCredentialsError("sigv4 needs an extra: install batch-autoscaler[sigv4]") from None
        signed = AWSRequest(
            method=request.method,
            url=str(request.url.copy_with(query=None)),
            params=request.url.params.multi_items(),
            data=request.content,
            headers={name: request.headers[name] for name in ["Content-Type"] if name in request.headers},
        )
        SigV4Auth(self._keys(), self._source.sigv4_service, self._source.sigv4_region).add_auth(signed)
        request.headers.update(dict(signed.headers))

    def _keys(self) -> Any:
        if time.monotonic() < self._failed_at + RETRY_AFTER:  # Or each query would ask STS again.
            raise SourceCredentialsError(self._failure)
        try:
            self._credentials = self._credentials or self._find_credentials()
            keys = self._credentials and self._credentials.get_frozen_credentials()
        except Exception as error:  # Its providers raise many kinds, whose text may quote a key.
            kind = (getattr(error, "response", None) or {}).get("Error", {}).get("Code")
            role = f" for {self._source.sigv4_role_arn}" if self._source.sigv4_role_arn else ""
            self._failure = f"cannot get AWS credentials{role} ({kind or type(error).__name__})"
            self._failed_at = time.monotonic()
            raise SourceCredentialsError(self._failure) from None
        if keys is None:
            raise SourceCredentialsError("found no AWS credentials")
        return keys

    def _find_credentials(self) -> Any:
        from botocore import credentials  # type: ignore[import-untyped]
        from botocore.config import Config  # type: ignore[import-untyped]
        from botocore.session import Session  # type: ignore[import-untyped]

        source, session = self._source, Session()
        own = session.get_credentials()
        if own is None or source.sigv4_role_arn is None:
            return own
        patience = source.timeout / 2
        config = Config(connect_timeout=patience, read_timeout=patience, retries={"total_max_attempts": 1})
        fetcher = credentials.AssumeRoleCredentialFetcher(
            partial(session.create_client, region_name=source.sigv4_region, config=config),
            own,
            source.sigv4_role_arn,
            {"RoleSessionName": "batch-autoscaler"}
            | ({"ExternalId": source.sigv4_external_id} if source.sigv4_external_id else {}),
        )
        return credentials.DeferredRefreshableCredentials(fetcher.fetch_credentials, "assume-role")
