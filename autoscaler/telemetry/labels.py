"""The labels that name a target, and their text in a scrape."""

from collections.abc import Iterable

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric

TARGET_LABELS = ("target_namespace", "target_kind", "target_name", "policy")


class Families:
    """A collector of families that are already built."""

    def __init__(self, families: Iterable[Metric]) -> None:
        self._families = families

    def collect(self) -> Iterable[Metric]:
        return self._families


def label_text(labels: tuple[str, ...]) -> str:
    """As the library escapes them."""
    metric = GaugeMetricFamily("x", "", labels=TARGET_LABELS)
    metric.add_metric(labels, 0)
    return generate_latest(Families([metric])).decode().partition("{")[2].rpartition("}")[0]
