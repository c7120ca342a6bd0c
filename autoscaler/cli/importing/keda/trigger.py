"""One of KEDA's triggers, with what is needed to read it."""

from dataclasses import dataclass

from autoscaler.cli.importing.fields import Fields
from autoscaler.cli.importing.translation import Translation


@dataclass(frozen=True, slots=True)
class Trigger:
    """A trigger, and the object that it belongs to."""

    fields: Fields
    to: Translation
    environment: dict[str, str]
    strategy: str | None  # A ScaledJob's. None for a ScaledObject.
    in_formula: bool = False  # A formula's target then replaces the trigger's own.

    @property
    def metadata(self) -> Fields:
        return self.fields.child("metadata")

    @property
    def counts_only_waiting(self) -> bool:
        """These strategies add the running Jobs themselves."""
        return self.strategy in ("accurate", "eager")

    def setting(self, key: str) -> str:
        """As written, or from the variable that `keyFromEnv` names. Empty if it cannot be known."""
        written, variable = self.metadata.text(key, ""), self.metadata.text(f"{key}FromEnv", "")
        return written or self.environment.get(variable, "")

    def required(self, key: str) -> str:
        if value := self.setting(key):
            return value
        raise self.fields.left_out(
            f"its {key} is not in the input, or is in a Secret; write {key} into the trigger, or also give "
            "the manifests that set its variable"
        )

    def note(self, text: str, key: str = "") -> None:
        self.to.note(self.metadata.at(key) if key else self.fields.path, text)
