"""The CPU, memory and GPUs that the scheduler sets aside for a pod."""

import re
from collections.abc import Mapping
from functools import lru_cache

from autoscaler.core.model.workers import Requests
from autoscaler.kube.model.objects import SizedPodSpec
from autoscaler.quantities import split_quantity

# Whole devices, and the shares and slices of one, which each count as 1.
_GPU = re.compile(r".+/gpu(\.shared)?|nvidia\.com/mig-.+|gpu\.intel\.com/(i915|xe)")


def requests_of(spec: SizedPodSpec) -> Requests:
    """Init containers run one by one, beside the sidecars before them. The pod's own requests override."""
    running = [_amounts(each.resources.requests) for each in spec.containers]
    if len(running) == 1 and not (spec.init_containers or spec.resources.requests or spec.overhead):
        return running[0]
    sidecars: list[Requests] = []
    phases = []
    for container in spec.init_containers:
        phases.append([*sidecars, _amounts(container.resources.requests)])
        sidecars = phases[-1] if container.restart_policy == "Always" else sidecars
    phases.append([*sidecars, *running])
    own, overhead = _amounts(spec.resources.requests), _amounts(spec.overhead)
    most = [max(sum(each[index] for each in phase) for phase in phases) for index in range(len(own))]
    return _shared(Requests(*((own[index] or most[index]) + overhead[index] for index in range(len(own)))))


def _amounts(quantities: Mapping[str, str]) -> Requests:
    return _parsed(tuple(quantities.items()))


@lru_cache(maxsize=1024)
def _parsed(quantities: tuple[tuple[str, str], ...]) -> Requests:
    amounts = {name: _number(text) for name, text in quantities}
    gpus = sum(amount for name, amount in amounts.items() if _GPU.fullmatch(name))
    return Requests(amounts.get("cpu", 0.0), amounts.get("memory", 0.0), gpus)


@lru_cache(maxsize=1024)
def _shared(requests: Requests) -> Requests:
    """One object for all the pods of a workload."""
    return requests


def _number(quantity: str) -> float:
    number, unit = split_quantity(quantity)
    try:
        return float(number) * unit
    except ValueError:
        return 0.0
