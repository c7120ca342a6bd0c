"""One of KEDA's triggers, with what is needed to read it."""

from collections.abc import Iterator
from dataclasses import dataclass

from autoscaler.cli.importing.credentials import without_credentials
from autoscaler.cli.importing.fields import UNRENDERED, Fields
from autoscaler.cli.importing.queries import NONE_BESIDES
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

    def address(self, key: str) -> str:
        """A setting that says where the broker is, without credentials. The queries can do without it."""
        self.metadata.take(key, f"{key}FromEnv")
        written, variable = self.metadata.data.get(key), self.metadata.data.get(f"{key}FromEnv")
        text = without_credentials(str(written or self.environment.get(str(variable), "")).strip())
        return "" if UNRENDERED.search(text) else text

    def required(self, key: str) -> str:
        if value := self.setting(key):
            return value
        raise self.fields.no_query(
            f"its {key} is not in the input, or is in a Secret; write {key} into the trigger, or also give "
            "the manifests that set its variable, and import it again"
        )

    def turned_on(self, options: dict[str, str]) -> Iterator[tuple[str, str]]:
        """The keys among these that are set, each with its text. `key=a|b` is not set while it is a or b."""
        for option, text in options.items():
            keys, _, usual = option.partition("=")
            for key in keys.split():
                value = self.metadata.text(key, "") or self.metadata.text(f"{key}FromEnv", "")
                if value and value.lower() not in (usual or "false|f|0").lower().split("|"):
                    yield key, text

    def items(self, key: str) -> list[str]:
        """A setting with commas between its values. Empty if it is left out."""
        text = self.required(key) if f"{key}FromEnv" in self.metadata else self.setting(key)
        return [each.strip() for each in text.split(",") if each.strip()]

    def take_depth_as_keda_did(self, queries: dict[str, str]) -> None:
        """For a query of the user's own, of which only a ScaledJob's strategy says what it counts."""
        if self.strategy is not None and not self.counts_only_waiting:
            queries["inFlight"] = NONE_BESIDES
            self.note(
                "KEDA's strategy took the query to count the items being worked on too, so inFlight is 0; if "
                "it counts only those that wait, remove inFlight, and new items will not wait for running "
                "Jobs"
            )

    def note(self, text: str, key: str = "") -> None:
        self.to.note(self.metadata.at(key) if key else self.fields.path, text)
