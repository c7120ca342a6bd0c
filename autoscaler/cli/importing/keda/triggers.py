"""An object's triggers, as a policy's queues and schedule."""

from typing import Any

from autoscaler.cli.importing.fields import Fields, Untranslatable
from autoscaler.cli.importing.keda.brokers import BROKERS
from autoscaler.cli.importing.keda.prometheus import prometheus
from autoscaler.cli.importing.keda.trigger import Trigger
from autoscaler.cli.importing.queries import operand
from autoscaler.cli.importing.translation import ImportedQueue, Translation, tidy


def carry_triggers(
    spec: Fields,
    to: Translation,
    environment: dict[str, str],
    strategy: str | None,
    *,
    in_formula: bool = False,
) -> None:
    """Each window's `min` is left as its trigger's desiredReplicas."""
    windows = []
    if not (triggers := spec.each("triggers")):
        raise Untranslatable(
            f"{spec.at('triggers')}: is missing; if this is a patch, pipe in `kustomize build`"
        )
    for fields in triggers:
        fields.take("useCachedMetrics", "name")  # Every query is read once an interval.
        try:
            if (kind := fields.text("type")) == "cron":
                windows.append(_window(fields))
            else:
                to.queues.append(_queue(kind, Trigger(fields, to, environment, strategy, in_formula)))
        except Untranslatable as why:
            fields.take_all()
            to.leave_out(why)
    # The first open window applies here, and the highest did in KEDA.
    to.settings["schedule"] = sorted(windows, key=lambda window: -window["min"])
    if windows and not to.queues:
        to.queues.append(ImportedQueue("none", {"depth": "vector(0)", "inFlight": "vector(0)"}, 1))
        to.note(
            spec.at("triggers"),
            "a policy needs a queue, so it has one that is always empty; any Prometheus will do",
        )


def fit_windows(to: Translation, *, lowest: int = 0, added: int = 0, times: int = 1) -> None:
    """In KEDA a window is one more trigger, so the object's own bounds hold inside it."""
    for window in to.settings.get("schedule", ()):
        window["min"] = min(max(window["min"] * times + added, lowest), to.settings["max"])


def apply_activation(to: Translation) -> None:
    for queue in to.queues:
        if queue.activation:
            depth, level = operand(queue.queries["depth"]), tidy(queue.activation)
            queue.queries["depth"] = f"{depth} * ({depth} > bool {level})"
            to.note(
                f"the activation threshold of {queue.name}",
                f"is now part of depth, which reads 0 up to {level} waiting items; take it out to serve "
                "those too",
            )


def _queue(kind: str, trigger: Trigger) -> ImportedQueue:
    fields = trigger.fields
    if kind in ("cpu", "memory"):
        raise fields.left_out(f"{kind} is no queue; if it matters, keep KEDA")
    if kind != "prometheus" and kind not in BROKERS:
        raise fields.left_out(
            f"no query is known for type {kind}; export its length to Prometheus, and make it a prometheus "
            "trigger"
        )
    if fields.text("metricType", "AverageValue") != "AverageValue" and not trigger.in_formula:
        raise fields.left_out(
            "its metricType is no amount for each worker; use AverageValue, or for a waiting time "
            "goal.maxWait"
        )
    queue = prometheus(trigger) if kind == "prometheus" else BROKERS[kind].queue(trigger)
    queue.name = fields.text("name", queue.name)
    return queue


def _window(fields: Fields) -> dict[str, Any]:
    metadata = fields.child("metadata")
    fields.choice("metricType", "AverageValue")
    return {
        "cron": metadata.text("start"),
        "end": metadata.text("end"),
        "timezone": metadata.text("timezone", "UTC"),
        "min": metadata.count("desiredReplicas"),
    }
