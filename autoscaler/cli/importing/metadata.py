"""Which of an object's labels and annotations its successors get."""

import re
from typing import Any

from autoscaler.cli.importing.credentials import holds_credential
from autoscaler.cli.importing.fields import Fields
from autoscaler.cli.importing.translation import Translation

# Written by the API server, kubectl or KEDA, and no setting of anyone's.
_SERVER_FIELDS = ("uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink")
_BOOKKEEPING = re.compile(
    r"kubectl\.kubernetes\.io/last-applied-configuration|scaled(object|job)\.keda\.sh/name"
)
# With these, a deployment tool would take the new objects for its own, and prune them.
_TRACKING = re.compile(
    r"app\.kubernetes\.io/(managed-by|instance)|heritage|config\.k8s\.io/owning-inventory"
    r"|argocd\.argoproj\.io/(instance|tracking-id|installation-id|hook.*)|cdk8s\.io/prune.*"
    r"|([-\w]+\.)*(helm\.sh|fluxcd\.io|flux\.weave\.works|k14s\.io|tanka\.dev|ksonnet\.io|qbec\.io|kluctl\.io"
    r"|applyset\.(kubernetes|k8s)\.io|config(management|sync)\.gke\.io|objectset\.rio\.cattle\.io|werf\.io"
    r"|skaffold\.dev|spinnaker\.io|pipecd\.dev|timoni\.sh|oam\.dev|garden\.io|pulumi\.com|kots\.io"
    r"|addonmanager\.kubernetes\.io|gitops\.jenkins-x\.io|harness\.io|projectsveltos\.io)/.*"
)
_OF_THE_AUTOSCALER = re.compile(
    r"([\w.]+\.)?keda\.sh/.*|autoscaling\.alpha\.kubernetes\.io/.*|metric-config\..*"
)


def carried_metadata(metadata: Fields, to: Translation) -> dict[str, Any]:
    metadata.take(*_SERVER_FIELDS, "finalizers")
    if metadata.take("ownerReferences"):
        to.note(metadata.at("ownerReferences"), "its owner may create it again; turn that off in the owner")
    carried: dict[str, Any] = {}
    tracking = []
    for section in ("labels", "annotations"):
        entries = metadata.child(section)
        for key, value in entries.data.items():
            if _OF_THE_AUTOSCALER.fullmatch(key) and not _BOOKKEEPING.fullmatch(key):
                continue  # It has been read, or will be listed as unknown.
            entries.take(key)
            if _BOOKKEEPING.fullmatch(key):
                continue
            if _TRACKING.fullmatch(key):
                tracking.append(key)
            elif holds_credential(str(value), key):
                to.note(entries.at(key), "may hold a credential, and was not copied; add it if you need it")
            else:
                carried.setdefault(section, {})[str(key)] = str(value)
    if tracking:
        to.note(
            metadata.path,
            f"{', '.join(tracking)} tie it to a deployment tool, and were not copied; make the change in "
            "that tool's source, or it will restore the original",
        )
    return carried
