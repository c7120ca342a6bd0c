"""KEDA's annotations that pause an object."""

from autoscaler.cli.importing.fields import Fields, Untranslatable, dig
from autoscaler.cli.importing.translation import Translation
from autoscaler.policy import PAUSED_ANNOTATION, PINNED_ANNOTATION

KEDA_PAUSED = "autoscaling.keda.sh/paused"
# All that Go's ParseBool reads.
_TRUE, _FALSE = ("1", "t", "T", "true", "True", "TRUE"), ("0", "f", "F", "false", "False", "FALSE")


def is_set(annotations: Fields, key: str, to: Translation) -> bool:
    """As KEDA reads a switch: it is on unless it is absent or clearly off."""
    annotations.take(key)
    value = (dig(to.original.data, "metadata", "annotations") or {}).get(key, "false")
    if value not in (*_TRUE, *_FALSE):
        to.note(annotations.at(key), "is neither true nor false, which KEDA takes for true")
    return value not in _FALSE


def carry_pauses(annotations: Fields, to: Translation) -> None:
    """Those of a ScaledObject. Ours go on the target, which is not in the output."""
    ways = {KEDA_PAUSED: "true", f"{KEDA_PAUSED}-scale-in": "down", f"{KEDA_PAUSED}-scale-out": "up"}
    keys = [key for key in ways if is_set(annotations, key, to)]
    ours = f"{PAUSED_ANNOTATION}={ways[keys[0]] if len(keys) == 1 else 'true'}"
    if (key := f"{KEDA_PAUSED}-replicas") in annotations:
        keys = [key]
        try:
            ours = f"{PINNED_ANNOTATION}={annotations.count(key)}"
        except Untranslatable:  # KEDA pauses all the same.
            ours = f"{PAUSED_ANNOTATION}=true"
    if keys:
        where = f" -n {to.original.namespace}" if to.original.namespace else ""
        target = f"{to.target['kind'].lower()}/{to.target['name']}"
        command = f"kubectl annotate{where} {target} {ours}"
        to.note(annotations.at(keys[0]), f"belongs on the target now; run: {command}")
        to.dry_run = True
