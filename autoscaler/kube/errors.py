"""Everything that can go wrong with the API server. No message holds a credential."""

# Errors are named as Kubernetes names them.
# ruff: noqa: N818


class KubeError(Exception):
    """A failure in talking to the API server.

    `status` is the HTTP status, if there was a reply; `retry_after` is the pause it asked for.
    """

    def __init__(self, message: str, *, status: int | None = None, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after


class CredentialsError(KubeError):
    """The kubeconfig, service account, exec plugin or certificates cannot be used."""


class Unauthorized(KubeError):
    """The server rejected the credentials, even after they were refreshed."""


class Forbidden(KubeError):
    """RBAC, admission or a proxy said no."""


class MissingRight(Forbidden):
    """RBAC said no. The message names the rule to add."""


class NotFound(KubeError):
    """No such object or resource."""


class Conflict(KubeError):
    """The object has changed since the version given, or already exists."""


class Gone(KubeError):
    """The server cannot resume from this resource version: list again."""


class Invalid(KubeError):
    """The request is wrong, and would be again."""


class Transient(KubeError):
    """Overload, an outage, a timeout or a garbled reply. A write that ends so may have been applied."""


class WriteRefused(KubeError):
    """The write's guard said no, and nothing was sent."""


class UnknownKind(KubeError):
    """The cluster serves no such kind."""


class AmbiguousKind(KubeError):
    """Several API groups serve a kind of this name."""


class NotScalable(KubeError):
    """The resource has no `/scale` subresource that we can speak to."""
