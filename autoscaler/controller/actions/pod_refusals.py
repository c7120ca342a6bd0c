"""Saying why the patch of a pod was refused."""

from autoscaler.kube import Forbidden, Invalid, MissingRight


def explain_refusal(error: Exception, purpose: str) -> Exception:
    """Quotes the server, and blames the chart's right only if RBAC refused. Other errors stay as they are."""
    if not isinstance(error, Forbidden | Invalid):
        return error
    advice = "set the chart's rbac.patchPods to true: " if isinstance(error, MissingRight) else ""
    return type(error)(f"cannot {purpose}: {advice}{error}", status=error.status)
