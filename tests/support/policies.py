"""Policies that react at once, so that tests need not wait for windows."""

from tests.support.manifests import policy_configmap


def quick_policy(name, depth, *, kind="Job", queue=None, mode=None, **fields):
    # Most tests set a size through the depth, and one-item pods at work would be added to that.
    if (
        kind == "Job"
        and "inFlight" not in (queue or {})
        and not {"goal", "queues"} & fields.keys()
        and not fields.get("target", {}).get("launch")
    ):
        fields.setdefault("worker", {"lifetime": "long-lived"})
    return {
        "target": {"kind": kind, "name": name},
        "queue": {"depth": depth, **(queue or {})},
        "goal": {"itemsPerWorker": 1},
        "max": 20,
        "interval": "1s",
        "tolerance": 0,
        "scaleDown": {"stabilize": 0, **({"mode": mode} if mode else {})},
        **fields,
    }


def apply_policy(api, policy, *, config_map="scaling", key="policy.yaml"):
    """Create the policy, or edit it. Its name is `scaling/policy` by default."""
    manifest = policy_configmap(config_map, {key: policy})
    if api.list("configmaps", fieldSelector=f"metadata.name={config_map}"):
        return api.patch(f"configmaps/{config_map}", {"data": manifest["data"]})
    return api.create(manifest)
