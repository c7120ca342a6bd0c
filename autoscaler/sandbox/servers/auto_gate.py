"""The admission policy that the chart's `autoGate` installs. A test holds the two alike."""

from typing import Any

NAME = "batch-autoscaler-gate"
API = "/apis/admissionregistration.k8s.io/v1beta1"
# Kubernetes 1.36 needs neither.
API_SERVER_FLAGS = (
    "--feature-gates=MutatingAdmissionPolicy=true",
    "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
)

_CONDITIONS = {
    "of-this-job": "object.metadata.?ownerReferences.orValue([]).exists(o, o.uid == params.metadata.uid)",
    "can-have-a-gate": 'object.spec.?nodeName.orValue("") == ""',
    "lacks-the-gate": "!object.spec.?schedulingGates.orValue([])"
    '.exists(g, g.name == "batch-autoscaler/admit")',
}
_PATCH = (
    "has(object.spec.schedulingGates) ? "
    '[JSONPatch{op: "add", path: "/spec/schedulingGates/-", value: {"name": "batch-autoscaler/admit"}}] : '
    '[JSONPatch{op: "add", path: "/spec/schedulingGates", value: [{"name": "batch-autoscaler/admit"}]}]'
)
POLICY: dict[str, Any] = {
    "failurePolicy": "Ignore",
    "reinvocationPolicy": "Never",
    "paramKind": {"apiVersion": "batch/v1", "kind": "Job"},
    "matchConstraints": {
        "objectSelector": {
            "matchExpressions": [{"key": "batch.kubernetes.io/job-name", "operator": "Exists"}]
        },
        "resourceRules": [
            {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}
        ],
    },
    "matchConditions": [{"name": name, "expression": text} for name, text in _CONDITIONS.items()],
    "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": _PATCH}}],
}
BINDING: dict[str, Any] = {
    "policyName": NAME,
    "paramRef": {
        "selector": {"matchLabels": {"batch-autoscaler/gated": "true"}},
        "parameterNotFoundAction": "Allow",
    },
}
