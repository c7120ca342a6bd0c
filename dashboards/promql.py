"""Pieces of PromQL that stay right with two replicas and several installations."""

from dataclasses import dataclass

# Labels that Prometheus adds. They leave out the replica, and any of them may be absent.
INSTALLATION = "cluster, namespace, job"
POLICY = f"{INSTALLATION}, target_namespace, policy"
TARGET = f"{POLICY}, target_kind, target_name"

# How far back a counter's earlier value is looked for. Shorter gaps in scraping count nothing twice.
_LONGEST_GAP = "30m"


@dataclass(frozen=True)
class Scope:
    """The label matchers that a dashboard's variables stand for."""

    matchers: str

    def series(self, metric: str, *more: str) -> str:
        return f"batch_autoscaler_{metric}{{{', '.join((self.matchers, *more))}}}"

    def once(self, metric: str, *more: str, by: str = TARGET) -> str:
        """Around a failover, the old leader's series and the new one's both exist."""
        return f"max by ({by}) ({self.series(metric, *more)})"

    def reason(self) -> str:
        """One reason for each target, the newest, even while two replicas disagree."""
        newest = f"topk by ({TARGET}) (1, timestamp({self.series('reason')}))"
        return f"group by ({TARGET}, reason) ({newest})"


def gained(counter: str, window: str) -> str:
    """What a counter gained in the window, counting from 0 if it began in it.

    `increase` alone would miss a target's first change, which as a rule comes before its first scrape.
    """
    latest = f"last_over_time({counter}[{window}])"
    before = f"last_over_time({counter}[{_LONGEST_GAP}] offset {window})"
    restarted = f"round(increase({counter}[{window}])) and resets({counter}[{window}]) > 0"
    return f"(({restarted}) or ({latest} - {before} >= 0) or {latest})"


def joined(query: str, into: str, labels: str) -> str:
    """Adds the label `into`, which holds the values of a list of labels."""
    names = ", ".join(f'"{name}"' for name in labels.split(", "))
    return f'label_join({query}, "{into}", "|", {names})'
