"""The variables that a trigger's `...FromEnv` can name."""

from autoscaler.cli.importing.fields import dig, mappings
from autoscaler.cli.importing.inputs import Inputs


def environment(pod: object, container_name: str, inputs: Inputs, namespace: str) -> dict[str, str]:
    """Those of a container whose values are in the input. Secrets are never read."""

    def config_map(name: object) -> dict[str, object]:
        found = inputs.find("ConfigMap", namespace, name)
        data = found and found.data.get("data")
        return data if isinstance(data, dict) else {}

    containers = mappings(dig(pod, "containers"))
    container = next((each for each in containers if container_name in ("", each.get("name"))), {})
    values: dict[str, object] = {}
    for source in mappings(container.get("envFrom")):
        shared = config_map(dig(source, "configMapRef", "name"))
        values |= {f"{source.get('prefix') or ''}{key}": value for key, value in shared.items()}
    for variable in mappings(container.get("env")):
        reference = dig(variable, "valueFrom", "configMapKeyRef")
        referred = config_map(dig(reference, "name")).get(str(dig(reference, "key")))
        values[str(variable.get("name"))] = variable.get("value", referred)
    return {name: value for name, value in values.items() if isinstance(value, str) and "$(" not in value}
