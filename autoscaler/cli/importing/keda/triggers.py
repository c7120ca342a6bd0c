"""An object's triggers, as a policy's queues and schedule."""

from autoscaler.cli.importing.fields import Fields, Untranslatable
from autoscaler.cli.importing.keda import cron
from autoscaler.cli.importing.keda.catalog import broker_of
from autoscaler.cli.importing.keda.prometheus import prometheus
from autoscaler.cli.importing.keda.trigger import Trigger
from autoscaler.cli.importing.keda.unknown import unknown_queue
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
        fields.take("useCachedMetrics", "name")
        trigger, kind = Trigger(fields, to, environment, strategy, in_formula), fields.data.get("type")
        try:
            if kind == "cron":
                windows.append(cron.window(fields, to))
            elif kind in ("cpu", "memory"):
                raise fields.left_out(f"{kind} is no queue; if it matters, keep KEDA")
            else:
                to.queues.append(_queue(trigger))
        except Untranslatable as why:
            fields.take_all()
            to.leave_out(why)
    if strategy is not None and not (windows or to.queues):
        why_not = spec.no_query("none of its triggers is a queue")
        to.queues.append(to.to_fill_in(why_not, "queue", spec.at("triggers"), None))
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


def _queue(trigger: Trigger) -> ImportedQueue:
    fields, to = trigger.fields, trigger.to
    said = len(to.notes), len(to.prerequisites)
    try:
        queue = _known_queue(trigger)
    except Untranslatable as why:
        del to.notes[said[0] :], to.prerequisites[said[1] :]
        queue = unknown_queue(trigger, why)
    if isinstance(name := fields.data.get("name"), str) and name.strip():
        queue.name = name.strip()
    return queue


def _known_queue(trigger: Trigger) -> ImportedQueue:
    fields, broker = trigger.fields, broker_of(trigger)
    if (kind := fields.text("type")) != "prometheus" and broker is None:
        raise fields.no_query(f"none is known for type {kind}; export its length to Prometheus")
    if fields.text("metricType", "AverageValue") != "AverageValue" and not trigger.in_formula:
        raise fields.no_query(
            "its metricType is no amount for each worker; give the queue's length, or for a waiting time use "
            "goal.maxWait"
        )
    queue = prometheus(trigger) if broker is None else broker.queue(trigger)
    if not queue.per_worker and not trigger.in_formula:
        raise fields.no_query("its target is 0; correct that, and import it again")
    return queue
