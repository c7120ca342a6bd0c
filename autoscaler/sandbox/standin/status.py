"""The status that a kubelet writes at each stage of a pod's life. tests/node holds it to a real one's."""

import time
from enum import IntEnum
from typing import Any

from autoscaler.sandbox.pods.api import NodePod
from autoscaler.sandbox.work.ledger import PodHistory

# Reserved for documentation, so they lead nowhere.
_HOST_IP, _POD_IP = "192.0.2.1", "192.0.2.2"
# The last phase, the reason in the conditions, and the reason in the container's state.
_SUCCESS = ("Succeeded", "PodCompleted", "Completed")
_FAILURE = ("Failed", "PodFailed", "Error")


class PodStep(IntEnum):
    """One write of a bound pod's status."""

    CREATING = 1
    """Pending and Initialized, with its containers in ContainerCreating."""
    RUNNING = 2
    """Running and Ready, with an IP address."""
    EXITED = 3
    """Still Running, but not Ready, with its containers terminated. A deleted pod skips this."""
    ENDED = 4
    """Succeeded or Failed."""


def status_at(stage: PodStep, pod: NodePod, history: PodHistory) -> dict[str, Any]:
    bound = history.bound or history.created
    started, exited = history.started or bound, history.exited or bound
    ready = stage is PodStep.RUNNING
    state: dict[str, Any]
    if stage is PodStep.CREATING:
        phase, why, since = "Pending", "ContainersNotReady", bound
        state = {"waiting": {"reason": "ContainerCreating"}}
    elif ready:
        phase, why, since = "Running", None, started
        state = {"running": {"startedAt": _rfc3339(started)}}
    else:
        last, why, reason = _FAILURE if history.exit_code else _SUCCESS
        phase, since = last if stage is PodStep.ENDED else "Running", exited
        times = {"startedAt": _rfc3339(started), "finishedAt": _rfc3339(exited)}
        state = {"terminated": {"exitCode": history.exit_code, "reason": reason, **times}}
    return {
        "phase": phase,
        "startTime": _rfc3339(bound),
        "hostIP": _HOST_IP,
        "hostIPs": [{"ip": _HOST_IP}],
        **({"podIP": _POD_IP, "podIPs": [{"ip": _POD_IP}]} if stage > PodStep.CREATING else {}),
        "conditions": [
            condition("PodReadyToStartContainers", phase == "Running", started),
            condition("Initialized", True, bound, why if why == "PodCompleted" else None),
            condition("Ready", ready, since, why),
            condition("ContainersReady", ready, since, why),
            condition("PodScheduled", True, bound),
        ],
        "containerStatuses": [
            {"name": each.name, "image": each.image, "ready": ready, "started": ready, "state": state}
            for each in pod.spec.containers
        ],
    }


def condition(kind: str, holds: bool, since: float, reason: str | None = None) -> dict[str, str]:
    fields = {"type": kind, "status": str(holds), "lastTransitionTime": _rfc3339(since)}
    return {**fields, "reason": reason} if reason else fields


def _rfc3339(moment: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(moment))
