"""An object with `/scale`, as the rules see it."""

from enum import Enum, auto
from typing import ClassVar

from autoscaler.core.model.observation import Observed


class Victims(Enum):
    """Which pods Kubernetes removes when a target shrinks."""

    ITS_CHOICE = auto()
    LOWEST_COST = auto()  # Within a stage of starting up, by the deletion cost that we can set.
    HIGHEST_ORDINALS = auto()


class Scale(Observed, frozen=True, gc=False):
    """How an object shrinks, and what keeps us from scaling it."""

    workers_exit: ClassVar[bool] = False

    victims: Victims = Victims.ITS_CHOICE
    first_ordinal: int = 0
    hpa: str | None = None  # One that scales it too.
    unreadable: str | None = None  # Why its size cannot be read.


def victims_of(built_in_kind: str) -> Victims:
    if built_in_kind in ("Deployment", "ReplicaSet"):
        return Victims.LOWEST_COST
    return Victims.HIGHEST_ORDINALS if built_in_kind == "StatefulSet" else Victims.ITS_CHOICE
