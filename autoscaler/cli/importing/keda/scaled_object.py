"""A ScaledObject."""

from autoscaler.cli.importing.behavior import carry_behavior, forbid
from autoscaler.cli.importing.fields import Fields, dig
from autoscaler.cli.importing.hpa import carry_target
from autoscaler.cli.importing.inputs import Inputs
from autoscaler.cli.importing.keda.environment import environment
from autoscaler.cli.importing.keda.formula import apply_formula
from autoscaler.cli.importing.keda.triggers import apply_activation, carry_triggers, fit_windows
from autoscaler.cli.importing.translation import Translation, duration
from autoscaler.policy import PAUSED_ANNOTATION, PINNED_ANNOTATION

KEDA_PAUSED = "autoscaling.keda.sh/paused"


def translate_scaled_object(spec: Fields, annotations: Fields, inputs: Inputs, to: Translation) -> None:
    reference, advanced, namespace = (
        spec.child("scaleTargetRef"),
        spec.child("advanced"),
        to.original.namespace,
    )
    carry_target(reference, to)
    active = spec.count("minReplicaCount", 0)
    lowest, interval = spec.count("idleReplicaCount", active), max(spec.count("pollingInterval", 30), 1)
    to.settings |= {"min": lowest, "max": spec.count("maxReplicaCount", 100), "interval": duration(interval)}
    if lowest != active:
        to.note(
            spec.at("idleReplicaCount"),
            f"became min, and the first item no longer brings {active} workers at once; for that, set "
            f"min: {active}",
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
    carry_behavior(hpa.child("behavior"), to, cooldown=cooldown if lowest == 0 else None)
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
    _carry_pauses(annotations, to)
    to.prerequisites.append(
        "Delete each ScaledObject once its policy is applied: until then the target is left alone, as "
        "HPAConflict."
    )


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
    if behavior == "static":
        to.note(
            fallback.path,
            f"is now a floor: without data nothing shrinks to {workers}; pin the target if it must",
        )


def _carry_pauses(annotations: Fields, to: Translation) -> None:
    annotations.take("scaledobject.keda.sh/transfer-hpa-ownership", "validations.keda.sh/hpa-ownership")
    for suffix, direction in (("in", "scaleDown"), ("out", "scaleUp")):
        if annotations.flag(key := f"{KEDA_PAUSED}-scale-{suffix}"):
            forbid(direction, annotations.at(key), to)
    key, ours = KEDA_PAUSED, f"{PAUSED_ANNOTATION}=true" if annotations.flag(KEDA_PAUSED) else None
    if f"{KEDA_PAUSED}-replicas" in annotations:
        key = f"{KEDA_PAUSED}-replicas"
        ours = f"{PINNED_ANNOTATION}={annotations.count(key)}"
    if ours is not None:
        where = f" -n {to.original.namespace}" if to.original.namespace else ""
        target = f"{to.target['kind'].lower()}/{to.target['name']}"
        to.note(
            annotations.at(key), f"belongs on the target now; run: kubectl annotate{where} {target} {ours}"
        )
        to.dry_run = True
