"""Triggers that hold a query of their own. It becomes an entry for an exporter that runs such queries."""

import json
import re
from collections.abc import Callable

from autoscaler.cli.importing.credentials import holds_credential
from autoscaler.cli.importing.keda.brokers import NAMED_BY_LABELS, Draft
from autoscaler.cli.importing.keda.trigger import Trigger
from autoscaler.cli.importing.names import shortened


def sql(now: str) -> Callable[[Trigger, Draft], None]:
    """`now` is the dialect's seconds since the epoch. The exporter repeats its last result when it fails."""

    def refine(trigger: Trigger, draft: Draft) -> None:
        query, name = _query(trigger).rstrip("; \t\n"), _name_metric(trigger, draft, "sql")
        ending = "\n" if "--" in query or "#" in query else ""  # A comment would swallow the bracket.
        select = _quoted(f"SELECT ({query}{ending}) AS waiting, {now} AS read_at")
        trigger.note(
            "add this to the queries of the exporter's job for that database: "
            f"{{name: {name}, help: items, values: [waiting, read_at], query: {select}}}"
        )

    return refine


def mongodb(trigger: Trigger, draft: Draft) -> None:
    pipeline = _quoted(f'[{{"$match": {_query(trigger)}}}, {{"$count": "waiting"}}]')
    name, database = _name_metric(trigger, draft, "mongodb"), trigger.address("dbName")
    trigger.note(
        f"add this to the exporter's aggregations{'' if database else ', with the name of the DATABASE'}, "
        f"and name its servers if there are several: {{database: {_quoted(database or 'DATABASE')}, "
        f"collection: {_quoted(trigger.required('collection'))}, pipeline: {pipeline}, metrics: "
        f"[{{name: mongodb_{name}, help: items, value: waiting, overrideEmpty: true, emptyValue: 0}}]}}"
    )


def metrics_api(trigger: Trigger, draft: Draft) -> None:
    location = trigger.required("valueLocation")
    if not re.fullmatch(r"[-\w]+(\.[-\w]+)*", location):
        raise trigger.fields.no_query("its valueLocation is more than keys and indexes; export that value")
    path = "".join(f"[{step}]" if step.isdecimal() else f".{step}" for step in location.split("."))
    name = _name_metric(trigger, draft, "json")
    trigger.note(
        "add this to the exporter's modules, and scrape its /probe with that module and the trigger's url as "
        f"target. The value must be a plain number: {{{name}: {{metrics: "
        f"[{{name: json_{name}, help: items, path: {_quoted(f'{{{path}}}')}}}]}}}}"
    )


def _query(trigger: Trigger) -> str:
    if holds_credential(query := trigger.metadata.text("query")):
        raise trigger.fields.no_query("its query holds a password; remove that")
    return query


def _name_metric(trigger: Trigger, draft: Draft, prefix: str) -> str:
    """Fills `$metric` with a name that no other trigger has, and returns that without the prefix."""
    original, place = trigger.to.original, len(trigger.to.queues)
    words = (original.namespace, original.name, original.kind == "ScaledObject" and "workers")
    whole = "_".join(map(str, filter(None, (*words, place and place + 1))))
    name = re.sub(r"[^a-z0-9]+", "_", shortened(whole, 100))
    draft.values["title"], draft.server = name, NAMED_BY_LABELS
    draft.write("$metric", f"{prefix}_{name}")
    trigger.take_depth_as_keda_did(draft.queries)
    return name


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
