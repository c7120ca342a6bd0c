"""KEDA's Prometheus trigger."""

import re

from autoscaler.cli.importing.credentials import holds_credential, without_credentials
from autoscaler.cli.importing.keda.trigger import Trigger
from autoscaler.cli.importing.queries import operand
from autoscaler.cli.importing.translation import ImportedQueue, PrometheusAccess
from autoscaler.policy.fields.queries import read_query
from autoscaler.policy.problems import FieldError
from autoscaler.promql import terms

# A trigger's keys that belong in the operator's config, and what they are there.
_SOURCE_FIELDS = {
    "customHeaders": "headers",
    "cortexOrgID": "headers.X-Scope-OrgID",
    "tenantName": "headers.X-Scope-OrgID",
    "queryParameters": "params",
    "namespace": "params.namespace",
    "authModes": "bearerTokenFile, basicAuth, oauth2 or tls",
    "cloud": "azure.scope",
    "azureManagedPrometheusResourceURL": "azure.scope",
    "credentialsFromEnv": "google",
    "credentialsFromEnvFile": "google",
    "awsRegion": "sigv4.region",
    "identityOwner": "sigv4",
    "timeout": "timeout",
}
# kafka_exporter gives a lag of -1 for a partition with no commit.
_SIGNED = re.compile(r"-|i?delta|deriv|predict_linear|ln|log2|log10|kafka_consumergroup_lag")
_DEFAULT = re.compile(r"(.* or (on \( \) )?)?vector \( \S+ \)", re.DOTALL)


def prometheus(trigger: Trigger) -> ImportedQueue:
    metadata = trigger.metadata
    query = metadata.text("query")
    if holds_credential(query.replace("=", " ")):  # A label may well be called token.
        raise trigger.fields.no_query("its query holds a password; remove that")
    if re.search(r"\$\{[A-Z_]|\{\{", query):
        trigger.note("seems to hold a placeholder; have it filled in the policy too", "query")
    try:
        read_query(query)
    except FieldError as error:
        raise trigger.fields.no_query(f"its query {error.message}") from None
    found = {"depth": query}
    if _may_be_negative(query):
        found["depth"] = f"clamp_min({operand(query)}, 0)"
    else:
        trigger.to.prerequisites.append(
            "A value below 0 was 0 to KEDA, and now holds the size. If a query can give one, use clamp_min."
        )
    trigger.take_depth_as_keda_did(found)
    empty_was_zero = metadata.flag("ignoreNullValues", default=True)
    if empty_was_zero:
        trigger.note(
            "an empty result or NaN was 0 to KEDA (ignoreNullValues), and now holds the size; if the series "
            "vanishes with an empty queue, add onMissingSeries: zero and a heartbeat"
        )
    return ImportedQueue(
        metadata.text("metricName", "prometheus"),
        found,
        metadata.number("threshold", 1 if trigger.in_formula else None),
        metadata.number("activationThreshold", 0),
        _access(trigger),
        may_vanish=empty_was_zero and not _always_has_a_value(query),
    )


def _always_has_a_value(query: str) -> bool:
    """A default further in can still be joined to an absent series, and 0 / 0 is NaN in spite of one."""
    words = [text.lower() for _, text in terms(query)]
    return bool(_DEFAULT.fullmatch(" ".join(words))) and {"/", "%", "histogram_quantile"}.isdisjoint(words)


def _may_be_negative(query: str) -> bool:
    """KEDA reads such a value as 0."""
    return any(kind in ("symbol", "name") and _SIGNED.fullmatch(text) for kind, text in terms(query))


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
