"""KEDA's Prometheus trigger."""

import re

from autoscaler.cli.importing.credentials import holds_credential, without_credentials
from autoscaler.cli.importing.keda.trigger import Trigger
from autoscaler.cli.importing.translation import ImportedQueue, PrometheusAccess

# A trigger's keys that belong in the operator's config, and what they are there.
_SOURCE_FIELDS = {
    "customHeaders": "headers",
    "cortexOrgID": "headers.X-Scope-OrgID",
    "tenantName": "headers.X-Scope-OrgID",
    "queryParameters": "params",
    "namespace": "params.namespace",
    "authModes": "bearerTokenFile, basicAuth or tls",
    "awsRegion": "sigv4.region",
    "identityOwner": "sigv4",
    "timeout": "timeout",
}


def prometheus(trigger: Trigger) -> ImportedQueue:
    metadata = trigger.metadata
    query = metadata.text("query")
    if holds_credential(query.replace("=", " ")):  # A label may well be called token.
        raise trigger.fields.left_out("its query holds a password; remove that")
    if re.search(r"\$\{[A-Z_]|\{\{", query):
        trigger.note("seems to hold a placeholder; have it filled in the policy too", "query")
    found = {"depth": query}
    if trigger.strategy is not None and not trigger.counts_only_waiting:
        found["inFlight"] = "vector(0)"
        trigger.note(
            "KEDA's strategy took the query to count the items being worked on too, so inFlight is 0; if it "
            "counts only those that wait, remove inFlight, and new items will not wait for running Jobs"
        )
    if metadata.flag("ignoreNullValues", default=True):
        trigger.note(
            "an empty result was 0 to KEDA (ignoreNullValues), and now holds the size; if the series "
            "vanishes with an empty queue, add onMissingSeries: zero and a heartbeat"
        )
    name = metadata.text("metricName", "prometheus")
    per_worker = metadata.number("threshold", 1 if trigger.in_formula else None)
    return ImportedQueue(name, found, per_worker, metadata.number("activationThreshold", 0), _access(trigger))


def _access(trigger: Trigger) -> PrometheusAccess:
    metadata = trigger.metadata
    address = metadata.text("serverAddress").rstrip("/")
    url, keys = without_credentials(address), metadata.take(*_SOURCE_FIELDS)
    needs = [f"{_SOURCE_FIELDS[key]} for the trigger's {key}" for key in keys]
    if url != address:
        needs.append("basicAuth or params for what was cut from serverAddress")
    if metadata.flag("unsafeSsl"):
        needs.append("tls.caFile in place of unsafeSsl")
    if "authenticationRef" in trigger.fields:
        reference, namespace = trigger.fields.child("authenticationRef"), trigger.to.original.namespace
        kind = reference.text("kind", "TriggerAuthentication")
        owner = f"{namespace}/" if namespace and not kind.startswith("Cluster") else ""
        needs.append(f"the credentials of {kind} {owner}{reference.text('name')}")
    return PrometheusAccess(url, tuple(needs), repr((address, [metadata.data[key] for key in keys])))
