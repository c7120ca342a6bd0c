"""The ConfigMaps that hold a policy for a target, but that the controller cannot see."""

from autoscaler.kube import CONFIG_MAPS, ConfigMap, Forbidden, KubeClient
from autoscaler.policy import POLICY_LABEL, POLICY_SELECTOR, TargetSpec, parse_config_map

_MOST_NAMED = 3


async def unlabelled_policies(client: KubeClient | None, namespace: str | None, name: str) -> list[str]:
    """A line for each, with the command that mends it. `name` is the target's."""
    unchecked = [f"A policy's ConfigMap needs the label {POLICY_SELECTOR}."]
    if client is None:
        return unchecked
    try:
        config_maps = await client.list_all(
            CONFIG_MAPS, ConfigMap, namespace, label_selector=f"{POLICY_LABEL}!=true"
        )
    except Forbidden:
        return unchecked
    found = sorted(
        (not names_it, each.metadata.name, each.metadata.namespace, what)
        for each in config_maps
        for names_it, what in sorted(_claims(each, name), reverse=True)[:1]
    )
    return [
        f"ConfigMap {config_map} holds {what}, but lacks the label: "
        f"kubectl label -n {home} configmap {config_map} {POLICY_SELECTOR} --overwrite"
        for _, config_map, home, what in found[:_MOST_NAMED]
    ]


def _claims(config_map: ConfigMap, name: str) -> list[tuple[bool, str]]:
    """Its policies that may be meant for the target: whether each names it, and what it is."""
    texts = {key: text for key, text in config_map.data.items() if "target" in text and "goal" in text}
    claims = []
    for parsed in parse_config_map(config_map.metadata.name, texts).values():
        if parsed.policy is None:
            if name in texts.get(parsed.file, ""):
                claims.append((False, "an invalid policy that mentions it"))
        elif (target := parsed.policy.target).name is None:
            claims.append((False, f"a policy for the {target.kind}s with {target.selector}"))
        elif _may_hold(target, name):
            claims.append((True, f"a policy for {target.kind.lower()}/{target.name}"))
    return claims


def _may_hold(target: TargetSpec, name: str) -> bool:
    return target.name == name or (target.kind == "CronJob" and name.startswith(f"{target.name}-"))
