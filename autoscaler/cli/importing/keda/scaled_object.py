"""A ScaledObject."""

from autoscaler.cli.importing.behavior import carry_behavior
from autoscaler.cli.importing.fields import Fields, dig, mappings
from autoscaler.cli.importing.hpa import carry_target
from autoscaler.cli.importing.inputs import Inputs
from autoscaler.cli.importing.keda.environment import environment
from autoscaler.cli.importing.keda.formula import apply_formula
from autoscaler.cli.importing.keda.pauses import carry_pauses, is_set
from autoscaler.cli.importing.keda.triggers import apply_activation, carry_triggers, fit_windows
from autoscaler.cli.importing.translation import Translation, duration

_HPA_PERIOD = 15
_FORCED = "autoscaling.keda.sh/force-activation"
_ABOUT_THE_HPA = (
    "scaledobject.keda.sh/transfer-hpa-ownership",
    "scaledobject.keda.sh/hpa-excluded-labels",
    "validations.keda.sh/hpa-ownership",
)


def translate_scaled_object(spec: Fields, annotations: Fields, inputs: Inputs, to: Translation) -> None:
    reference, advanced, namespace = (
        spec.child("scaleTargetRef"),
        spec.child("advanced"),
        to.original.namespace,
    )
    carry_target(reference, to)
    active = spec.count("minReplicaCount", 0)
    lowest = spec.count("idleReplicaCount", active)
    if is_set(annotations, _FORCED, to):
        lowest = active = max(active, 1)
        to.note(annotations.at(_FORCED), f"became min: {lowest}; lower that to let the target sleep again")
    interval = _interval(spec, to, sleeps=lowest == 0)
    to.settings |= {"min": lowest, "max": spec.count("maxReplicaCount", 100), "interval": duration(interval)}
    if lowest != active and active > 1:
        to.note(
            spec.at("idleReplicaCount"),
            f"became min, so a few items no longer bring or keep {active} workers; if they must, raise min",
        )

    workload = inputs.find(to.target["kind"], namespace, to.target["name"])
    pod = workload and dig(workload.data, "spec", "template", "spec")
    variables = environment(pod, reference.text("envSourceContainerName", ""), inputs, namespace)
    modifiers = advanced.child("scalingModifiers")
    carry_triggers(spec, to, variables, None, in_formula="formula" in modifiers)
    if "formula" in modifiers:
        apply_formula(modifiers, to)
    fit_windows(to, lowest=active)
    if to.settings.get("schedule"):
        to.note(
            spec.at("triggers"),
            "a window's workers go at its end, with no cooldown; move end to keep them longer",
        )
    if lowest == 0:  # KEDA heeds activation only on the way from and to 0.
        apply_activation(to)
    elif any(queue.activation for queue in to.queues):
        to.note(
            spec.at("triggers"),
            "activation thresholds had no effect with a minimum above 0, and were dropped",
        )

    hpa, cooldown = advanced.child("horizontalPodAutoscalerConfig"), spec.count("cooldownPeriod", 300)
    hpa.take("name")
    carry_behavior(
        hpa.child("behavior"), to, cooldown=cooldown if lowest == 0 else None, woken=max(active, 1)
    )
    if spec.count("initialCooldownPeriod", 0):
        to.note(
            spec.at("initialCooldownPeriod"),
            "has no equivalent; scaleDown.stabilize delays the first shrink too",
        )
    if advanced.flag("restoreToOriginalReplicaCount"):
        to.note(
            advanced.at("restoreToOriginalReplicaCount"),
            "deleting the ScaledObject would resize the target; set it to false first",
        )
    if "fallback" in spec:
        _carry_fallback(spec.child("fallback"), interval, to)
    annotations.take(*_ABOUT_THE_HPA)
    carry_pauses(annotations, to)
    to.prerequisites.append(
        "Delete each ScaledObject once its policy is applied: until then the target is left alone, as "
        "HPAConflict."
    )


def _interval(spec: Fields, to: Translation, *, sleeps: bool) -> int:
    """KEDA polls to wake a target. Above 0 its HPA asks the triggers, unless they are cached."""
    polling = max(spec.count("pollingInterval", 30), 1)
    cached = (str(each.get("useCachedMetrics")).lower() for each in mappings(spec.data.get("triggers")))
    interval = polling if set(cached) == {"true"} else _HPA_PERIOD
    if sleeps and polling > interval and "pollingInterval" in spec:
        to.note(
            spec.at("pollingInterval"),
            f"held only at 0, and above that the HPA looked every {interval}s; now that is the interval at "
            "every size, so the target wakes sooner",
        )
    return min(polling, interval) if sleeps else max(interval, _HPA_PERIOD)


def _carry_fallback(fallback: Fields, interval: int, to: Translation) -> None:
    after, workers = fallback.count("failureThreshold") * interval, fallback.count("replicas")
    behavior = fallback.text("behavior", "static").lower()
    if behavior == "currentreplicas":
        return  # As without a fallback.
    if behavior not in ("static", "currentreplicasifhigher"):
        to.note(
            fallback.at("behavior"),
            "has no equivalent, so without data the size holds; add a fallback to raise it",
        )
        return
    to.settings["fallback"] = {"after": duration(after), "workers": workers}
    if workers > to.settings["min"] and (
        vanishing := [queue.name for queue in to.queues if queue.may_vanish]
    ):
        to.dry_run = True
        to.note(
            fallback.path,
            f"would run {workers} idle workers whenever {', '.join(vanishing)} has no series, which to KEDA "
            "was "
            "an empty queue and no failure. If the series vanishes with an empty queue, remove fallback, or "
            "add onMissingSeries: zero and a heartbeat",
        )
    if behavior == "static":
        to.note(
            fallback.path,
            f"is now a floor: without data nothing shrinks to {workers}; pin the target if it must",
        )
