"""A HorizontalPodAutoscaler, of any version."""

import json
import re
from typing import Any

from autoscaler.cli.importing.behavior import carry_behavior
from autoscaler.cli.importing.fields import Fields, Untranslatable, dig, mappings
from autoscaler.cli.importing.inputs import InputObject
from autoscaler.cli.importing.queries import matcher
from autoscaler.cli.importing.translation import ImportedQueue, Translation

# Where autoscaling/v1 keeps what only later versions have fields for.
_ANNOTATION = "autoscaling.alpha.kubernetes.io/"
_NAME = re.compile(r"[A-Za-z_:][A-Za-z0-9_:]*")
_NO_QUEUE = "CPU and memory are no queue; keep the HPA, or write a queue.depth in its place"


def scaled_object_of(hpa: InputObject) -> str | None:
    """The name of the ScaledObject that KEDA made it for."""
    metadata = hpa.data.get("metadata")
    owners = [
        each for each in mappings(dig(metadata, "ownerReferences")) if each.get("kind") == "ScaledObject"
    ]
    name = owners[0].get("name") if owners else dig(metadata, "labels", "scaledobject.keda.sh/name")
    return None if name is None else str(name)


def carry_target(reference: Fields, to: Translation) -> None:
    kind, version = reference.text("kind", "Deployment"), reference.text("apiVersion", "apps/v1")
    to.target = {"kind": kind, "name": reference.text("name")}
    if not version.startswith(("apps/", "extensions/")):
        to.target = {"apiVersion": version, **to.target}
        to.note(reference.path, f"scaling a {kind} takes a right; add it to rbac.extraScalableKinds")


def translate_hpa(spec: Fields, annotations: Fields, to: Translation) -> None:
    carry_target(spec.child("scaleTargetRef"), to)
    to.settings |= {"min": spec.count("minReplicas", 1), "max": spec.count("maxReplicas"), "interval": "15s"}
    for key in ("metrics", "behavior"):
        if key not in spec and annotations.take(_ANNOTATION + key):
            spec.data[key] = _from_annotation(annotations, _ANNOTATION + key)
    annotations.take(f"{_ANNOTATION}conditions", f"{_ANNOTATION}current-metrics")
    metrics = spec.each("metrics")
    if spec.take("targetCPUUtilizationPercentage") or not metrics:
        to.leave_out(Fields(None, spec.at("targetCPUUtilizationPercentage")).left_out(_NO_QUEUE))
    for metric in metrics:
        if str(metric.data.get("type", "Resource")).lower().endswith("resource"):
            metric.take_all()
            to.leave_out(metric.left_out(_NO_QUEUE))
            continue
        try:
            to.queues.append(_queue(metric, to))
        except Untranslatable as why:
            metric.take_all()
            to.queues.append(to.to_fill_in(why, "metric", metric.path, None))
    carry_behavior(spec.child("behavior"), to)
    to.prerequisites.append(
        "Delete each HPA once its policy is applied: until then the target is left alone, as HPAConflict. "
        "An HPA left a target alone that was set to 0 by hand, and a policy does not: pause it instead."
    )


def _from_annotation(annotations: Fields, key: str) -> Any:
    def camel_case(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        return {name[:1].lower() + name[1:]: value for name, value in pairs}

    hook = camel_case if key.endswith("behavior") else None
    try:
        return json.loads(str(annotations.data[key]), parse_int=str, parse_float=str, object_pairs_hook=hook)
    except (ValueError, RecursionError):
        raise Untranslatable(f"{annotations.at(key)}: is not JSON; get the HPA as autoscaling/v2") from None


def _queue(entry: Fields, to: Translation) -> ImportedQueue:
    kind = entry.choice("type", "External", "Object", "Pods")
    source = entry.child(kind.lower())
    if "metricName" in source:  # As v2beta1 and v1's annotation have it.
        name, goal, described = source.text("metricName"), source, "target"
        selector = source.child("metricSelector" if kind == "External" else "selector")
        average = "averageValue" if kind == "Object" else "targetAverageValue"
        source.take("targetValue")
    else:
        name, goal, described = source.child("metric").text("name"), source.child("target"), "describedObject"
        selector, average = source.child("metric").child("selector"), "averageValue"
        goal.take("type", "value")
    if average not in goal:
        raise entry.no_query(
            "a Value target is no amount for each pod; use an averageValue, or for a waiting time "
            "goal.maxWait"
        )
    labels = _matchers(selector)
    if not all(_NAME.fullmatch(word) for word in (name, *(re.split("[=!]", each)[0] for each in labels))):
        why = entry.no_query("its names are not Prometheus's; export the metric, and write its query")
        return to.to_fill_in(why, name, entry.path, goal.number(average))
    if kind != "External" and to.original.namespace:
        labels.append(matcher("namespace", to.original.namespace))
    if kind == "Pods":
        suffix = "-[0-9]+" if to.target["kind"] == "StatefulSet" else "-[a-z0-9]+-[a-z0-9]+"
        labels.append(matcher("pod", to.target["name"].replace(".", r"\.") + suffix, "=~"))
    elif kind == "Object":
        about = source.child(described)
        about.take("apiVersion")
        labels.append(matcher(about.text("kind").lower(), about.text("name")))
    to.note(
        entry.path,
        f"the query takes {name} to be a series in Prometheus; if the adapter renames it, takes a rate or "
        "adds a namespace, copy its metricsQuery into depth",
    )
    series = f"{name}{{{','.join(dict.fromkeys(labels))}}}" if labels else name
    return ImportedQueue(name, {"depth": f"sum({series})"}, goal.number(average))


def _matchers(selector: Fields) -> list[str]:
    labels = selector.child("matchLabels")
    found = [matcher(label, labels.text(label, "")) for label in labels.data]
    for term in selector.each("matchExpressions"):
        operator = term.choice("operator", "In", "NotIn", "Exists", "DoesNotExist")
        values = term.data["values"] if term.take("values") else []
        if not isinstance(values, list):
            raise Untranslatable(f"{term.at('values')}: is not a list; write it as [a, b]")
        pattern = "|".join(str(value).replace(".", r"\.") for value in values)
        sign = {"In": "=~", "NotIn": "!~", "Exists": "!=", "DoesNotExist": "="}[operator]
        found.append(matcher(term.text("key"), pattern, sign))
    return found
