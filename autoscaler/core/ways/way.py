"""What `decide` asks of a way of running workers, in the order in which it asks."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from autoscaler.core.budget.charges import Charge
from autoscaler.core.goals.estimates.learning import Learned
from autoscaler.core.model.actions import Action
from autoscaler.core.model.decision import Decision, Summary
from autoscaler.core.model.draft import Count, Draft
from autoscaler.core.model.history import Memory
from autoscaler.core.model.now import Now
from autoscaler.core.model.observation import Finding, Observation, Target
from autoscaler.core.plan import History, Plan
from autoscaler.policy import Policy

Decide = Callable[[Policy, Observation, History, float], Plan]


class Way(ABC):
    """One target for one pass. What it remembers of the target, it leaves in `memory`."""

    def __init__(self, policy: Policy, observation: Observation, target: Target, now: Now) -> None:
        self.policy = policy
        self.observation = observation
        self.target = target  # As the shared stages are to see it.
        self.now = now
        self.memory: Memory | None = None

    def problem(self) -> Finding | None:
        """A reason of its own to leave the target alone."""
        return None

    @abstractmethod
    def count(self, hold: Finding | None) -> Count:
        """`hold` is why the target is left alone, if it is."""

    def find_own_demand(self, draft: Draft, learned: Learned, decide: Decide) -> bool:
        """Returns whether it has taken the place of the shared stages, which it may have `decide` run."""
        return False

    def restrain(self, draft: Draft) -> None:  # noqa: B027 - most ways have nothing to add.
        """The last word on what the target asks of a budget."""

    @abstractmethod
    def charge(self, draft: Draft) -> Charge:
        """What it holds of a budget, and what it asks for."""

    @abstractmethod
    def step(self, draft: Draft) -> None:
        """Go from the number that is allowed to the one that is safe now."""

    @abstractmethod
    def summary(self) -> Summary: ...

    @abstractmethod
    def actions(self, decision: Decision) -> list[Action]: ...
