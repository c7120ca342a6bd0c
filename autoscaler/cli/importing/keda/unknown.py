"""A trigger that no query is known for. Its target is kept."""

import re
from contextlib import suppress

from autoscaler.cli.importing.fields import Untranslatable
from autoscaler.cli.importing.keda.catalog import BROKERS
from autoscaler.cli.importing.keda.trigger import Trigger
from autoscaler.cli.importing.translation import ImportedQueue, tidy

# How KEDA's triggers spell the items for each worker.
_TARGET = re.compile(
    r"target(\w*(Value|Size|Length|Count))|(lag|depth|msgBacklog|unprocessedEvent)Threshold|threshold(Value)?"
    r"|(query)?[vV]alue|(queue|list|stream)(Length|Depth)|(blob|object|shard|message|lag)Count(Target)?"
)
_DEFAULT_TARGETS = {
    "aws-dynamodb-streams": 2,
    "aws-kinesis-stream": 2,
    "azure-blob": 5,
    "azure-eventhub": 64,
    "gcp-stackdriver": 5,
    "gcp-storage": 100,
    "graphite": 100,
    "nsq": 10,
    "openstack-swift": 2,
} | {kind: broker.default_target for kind, broker in BROKERS.items()}


def unknown_queue(trigger: Trigger, why: Untranslatable) -> ImportedQueue:
    fields = trigger.fields
    kind = re.sub(r"[^-a-z0-9]", "", str(fields.data.get("type")).lower())[:40]
    per_worker, activation = None, 0.0
    with suppress(Untranslatable):
        metadata = trigger.metadata
        if fields.text("metricType", "AverageValue") == "AverageValue":
            targets = (metadata.number(key) for key in metadata.data if _TARGET.fullmatch(str(key)))
            per_worker = next(targets, _DEFAULT_TARGETS.get(kind))
        activation = next(
            (metadata.number(key) for key in metadata.data if str(key).startswith("activation")), 0
        )
    fields.take_all()
    queue = trigger.to.to_fill_in(why, kind, f"the {kind} trigger", 1 if trigger.in_formula else per_worker)
    if trigger.strategy is not None:
        trigger.note("have depth count only the items that wait, and not those being worked on")
    if activation:
        trigger.note(
            f"KEDA started nothing up to {tidy(activation)}; for that, write (x) * ((x) > bool "
            f"{tidy(activation)})"
        )
    return queue
