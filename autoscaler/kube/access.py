"""Asking the API server what we may do."""

from autoscaler.kube.connection.client import KubeClient
from autoscaler.kube.model.objects import Narrow
from autoscaler.kube.model.resources import Resource

_REVIEWS = Resource(
    "authorization.k8s.io", "v1", "selfsubjectaccessreviews", "SelfSubjectAccessReview", False
)


class _Verdict(Narrow, frozen=True):
    """A review's status."""

    allowed: bool = False


class _Review(Narrow, frozen=True):
    """A SelfSubjectAccessReview."""

    status: _Verdict


async def may(client: KubeClient, verb: str, resource: Resource, namespace: str | None) -> bool:
    """A namespace of None means all of them."""
    attributes = {"verb": verb, "group": resource.group, "resource": resource.plural, "namespace": namespace}
    review = await client.create(_REVIEWS, _Review, None, {"spec": {"resourceAttributes": attributes}})
    return review.status.allowed
