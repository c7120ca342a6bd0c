"""Why a connection failed, in words that hold no secret."""

import os
import ssl

import httpx


class SourceCredentialsError(Exception):
    """Credentials that cannot be used, so no request is made. The message may quote a token's issuer."""


def root_cause(error: BaseException) -> str:
    """The operating system's words for it. Those of the HTTP libraries may quote a header."""
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, ssl.SSLCertVerificationError):
            return f"its certificate is not trusted ({cause.verify_message})"
        if isinstance(cause, ssl.SSLError) and getattr(cause, "reason", None):
            return f"TLS failed ({cause.reason})"
        if isinstance(cause, OSError) and cause.errno and not isinstance(cause, ssl.SSLError):
            return os.strerror(cause.errno) if cause.errno > 0 else str(cause.strerror)
        cause = (
            cause.exceptions[0] if isinstance(cause, ExceptionGroup) else cause.__cause__ or cause.__context__
        )
    if isinstance(error, httpx.RemoteProtocolError | httpx.ReadError):
        return "the connection broke before a whole answer came"
    return type(error).__name__
