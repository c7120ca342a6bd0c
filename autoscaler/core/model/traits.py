"""What differs between kinds of target, as far as the rules care."""

from enum import Enum, auto

from msgspec import Struct


class Victims(Enum):
    """Which pods Kubernetes removes when a target shrinks."""

    ITS_CHOICE = auto()
    LOWEST_COST = auto()  # Within a stage of starting up, by the deletion cost that we can set.
    HIGHEST_ORDINALS = auto()
    NONE = auto()  # Its workers leave by themselves.


class Traits(Struct, frozen=True, gc=False):
    """What one kind of target can do. Its adapter says so, and no rule goes by a kind's name."""

    size_field: str = "replicas"
    runs_to_completion: bool = False  # Its pods exit when their work is done, and in the end so does it.
    victims: Victims = Victims.ITS_CHOICE


JOB = Traits("parallelism", runs_to_completion=True)
REPLICA_SET = Traits(victims=Victims.LOWEST_COST)
STATEFUL_SET = Traits(victims=Victims.HIGHEST_ORDINALS)
SCALABLE = Traits()
TEMPLATE = Traits("unfinished Jobs", victims=Victims.NONE)

_BUILT_IN = {"Job": JOB, "Deployment": REPLICA_SET, "ReplicaSet": REPLICA_SET, "StatefulSet": STATEFUL_SET}


def traits_of(built_in_kind: str) -> Traits:
    return _BUILT_IN.get(built_in_kind, SCALABLE)
