"""From the objects that were read to checked manifests."""

import re
from typing import Any

from autoscaler.cli.importing.fields import Fields, Untranslatable
from autoscaler.cli.importing.hpa import scaled_object_of, translate_hpa
from autoscaler.cli.importing.inputs import Inputs
from autoscaler.cli.importing.keda.scaled_job import translate_scaled_job
from autoscaler.cli.importing.keda.scaled_object import translate_scaled_object
from autoscaler.cli.importing.metadata import carried_metadata
from autoscaler.cli.importing.names import shortened, unique_name
from autoscaler.cli.importing.servers import Servers
from autoscaler.cli.importing.sources import name_sources
from autoscaler.cli.importing.translation import Translation, tidy
from autoscaler.cli.importing.yaml_text import dump
from autoscaler.policy import POLICY_LABEL, Problem, parse_config_map
from autoscaler.policy.manifests import IMPORTED_KINDS
from autoscaler.policy.spec.placeholder import is_placeholder


def convert(inputs: Inputs) -> list[Translation]:
    servers = Servers()
    translations = _convert(inputs, servers)
    # Only all the objects together show which brokers must be told apart.
    return _convert(inputs, servers) if servers.tell_apart() else translations


def _convert(inputs: Inputs, servers: Servers) -> list[Translation]:
    translations = [Translation(each, servers) for each in inputs.objects if each.kind in IMPORTED_KINDS]
    targets: dict[tuple[str, ...], Translation] = {}
    for to in translations:
        try:
            if _translate(to, inputs):
                _claim(to, targets)
        except Untranslatable as why:
            _refuse(to, why)
    name_sources(list(targets.values()))
    taken: dict[str, set[str]] = {}
    for to in targets.values():
        try:
            to.manifests.append(_config_map(to, taken.setdefault(to.original.namespace, set())))
        except Untranslatable as why:
            _refuse(to, why)
    return translations


def _refuse(to: Translation, why: Untranslatable) -> None:
    to.refusal, to.manifests, to.notes, to.prerequisites = str(why), [], [], []


def _translate(to: Translation, inputs: Inputs) -> bool:
    """False for an object that another one covers."""
    original, whole = to.original, Fields(to.original.data)
    is_hpa = original.kind == "HorizontalPodAutoscaler"
    if is_hpa and (owner := scaled_object_of(original)) is not None:
        if inputs.find("ScaledObject", original.namespace, owner) is None:
            raise Untranslatable(f"KEDA made it for ScaledObject {owner}; import that in its place")
        to.notes.append(f"KEDA made it for ScaledObject {owner}, which stands for it")
        return False
    whole.take("apiVersion", "kind", "status")
    metadata, spec = whole.child("metadata"), whole.child("spec")
    metadata.text("name")
    metadata.text("namespace", "")
    annotations = metadata.child("annotations")
    if is_hpa:
        translate_hpa(spec, annotations, to)
    elif original.kind == "ScaledObject":
        translate_scaled_object(spec, annotations, inputs, to)
    else:
        translate_scaled_job(spec, metadata, inputs, to)
    if not to.queues:
        left_out = [note for note in to.notes if "is left out" in note] or to.notes[:1]
        raise Untranslatable("\n".join(left_out))
    if original.kind != "ScaledJob":
        to.metadata = carried_metadata(metadata, to)
    for path in whole.unread():
        to.note(path, "is unknown, and was not carried over; check its spelling, or whether you need it")
    return True


def _claim(to: Translation, targets: dict[tuple[str, ...], Translation]) -> None:
    kind, name = to.target["kind"], to.target["name"]
    first = targets.setdefault((to.original.namespace, kind, name), to)
    if first is to:
        return
    other = f"{first.original} in {first.original.file}"
    if first.original.data != to.original.data:
        raise Untranslatable(f"{other} also scales {kind} {name}; import them apart, or keep one")
    to.manifests, to.notes = [], [f"is the same as {other}"]


def _policy(to: Translation) -> dict[str, Any]:
    names: set[str] = set()
    queues = [(each, {"itemsPerWorker": tidy(each.per_worker)}) for each in to.queues]
    if len(queues) == 1:
        [(queue, goal)] = queues
        demand: dict[str, Any] = {"queue": queue.queries, "goal": goal}
    else:
        listed = [{"name": unique_name(q.name, names), **q.queries, "goal": goal} for q, goal in queues]
        demand = {"queues": listed, "combine": to.combine}
    settings = {key: value for key, value in to.settings.items() if value not in ({}, [])}
    return {"target": to.target, **demand, **settings, **({"dryRun": True} if to.dry_run else {})}


def _set_aside(fault: Problem, to: Translation) -> bool:
    """Do without the triggers that no policy can hold, to keep the CronJob. False for another fault."""
    part, triggers = re.split(r"[.\[]", fault.field)[0], Fields(None, "spec.triggers")
    why = f"the policy's {fault.field} would be invalid ({fault.message})"
    if part == "schedule":
        to.settings[part], to.unfinished = [], True
        to.leave_out(Untranslatable(f"{triggers.path}: the cron triggers are left out, since {why}"))
    elif part == "queues" or (part == "queue" and not is_placeholder(to.queues[0].queries["depth"])):
        to.queues = [to.to_fill_in(triggers.no_query(why), "queue", triggers.path, None)]
    else:
        return False
    return True


def _config_map(to: Translation, taken: set[str]) -> dict[str, Any]:
    original = to.original
    stem = shortened(original.name, 200)
    name = f"{stem}-scaling"
    if name in taken:
        name = f"{stem}-{original.kind.lower()}-scaling"
    taken.add(name)
    data = {f"{stem}.yaml": dump(_policy(to))}
    [parsed] = parse_config_map(name, data).values()
    if parsed.errors and original.kind == "ScaledJob" and _set_aside(parsed.errors[0], to):
        taken.remove(name)
        return _config_map(to, taken)
    if parsed.errors:
        faults = (f"{each.field}: {each.message}".removeprefix(": ") for each in parsed.errors)
        raise Untranslatable(f"its policy would be invalid ({'; '.join(faults)}); correct the original")
    for warning in parsed.warnings:
        if not warning.field.endswith("inFlight") and "placeholder" not in warning.message:
            to.note(f"the policy's {warning.field}", f"{warning.message}; {warning.suggestion}")
    metadata = original.metadata_for(name) | to.metadata
    labels = {**to.metadata.get("labels", {}), POLICY_LABEL: "true"}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {**metadata, "labels": labels}, "data": data}
