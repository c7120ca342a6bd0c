"""The report of `status`."""

from collections.abc import Iterable, Iterator

from autoscaler.cli.text import number, table, wrapped
from autoscaler.core.goals.wording import span
from autoscaler.core.model.reasons import Reason
from autoscaler.telemetry.status import PolicyStatus, Status, TargetStatus

_HEADER = ("TARGET", "QUEUE", "WANTED", "RUNNING", "READY", "LEFT", "ETA", "REASON")


def label_of(target: TargetStatus) -> str:
    return f"{target.kind.lower()}/{target.name}"


def status_lines(status: Status, namespace: str | None, width: int | None) -> Iterator[str]:
    everywhere = namespace is None
    if status.targets:
        labels = 1 + everywhere
        rows = [("NAMESPACE",) * everywhere + _HEADER]
        rows += [(target.namespace,) * everywhere + _row(target, status.time) for target in status.targets]
        yield from table(rows, width, labels=labels, right=range(labels, labels + 6))
    elif everywhere:
        yield "No policy holds a target."
    else:
        yield f"No policy holds a target in namespace {namespace}. -A shows every namespace."

    def named(owner: str, name: str) -> str:
        return f"{owner} {name}" if everywhere else name

    conditions = ((named(t.namespace, label_of(t)), note) for t in status.targets for note in _notes(t))
    yield from _section("Conditions", conditions, width)
    problems = ((named(p.namespace, p.name), note) for p in status.policies for note in policy_notes(p))
    yield from _section("Policy problems", problems, width)
    if status.budgets:
        yield ""
        budgets = [(b.name, number(b.limit), number(b.used), number(b.wanted)) for b in status.budgets]
        yield from table([("BUDGET", "LIMIT", "USED", "WANTED"), *budgets], width, right=(1, 2, 3))
        notes = ((budget.name, problem) for budget in status.budgets for problem in budget.problems)
        yield from _section("Budget problems", notes, width)


def policy_notes(policy: PolicyStatus) -> Iterator[str]:
    for problem in policy.problems:
        kept = problem.reason == Reason.INVALID_POLICY and policy.in_force
        yield f"{problem.reason}{' (the last good version is in force)' * kept}: {problem.message}"
    yield from policy.warnings


def _row(target: TargetStatus, now: float) -> tuple[str, ...]:
    queue, workers = target.queue, target.workers
    return (
        label_of(target),
        number(queue.depth if queue else None),
        number(target.wanted),
        number(workers.running if workers else None),
        number(workers.ready if workers else None),
        number(target.remaining_completions),
        "-" if target.eta is None else span(round(target.eta - now)),
        target.reason + (",DryRun" if target.dry_run else ""),
    )


def _notes(target: TargetStatus) -> Iterator[str]:
    for condition in target.conditions:
        yield f"{condition.reason}: {condition.message}"
    if target.workers and target.workers.gated:
        yield f"pods behind the scheduling gate: {target.workers.gated}"
    if target.interrupted_pods:
        yield f"pods that a shrink removed in mid-work: {target.interrupted_pods}"


def _section(title: str, notes: Iterable[tuple[str, str]], width: int | None) -> Iterator[str]:
    lines = [line for name, note in notes for line in wrapped(f"  {name}: ", note, width, indent=4)]
    if lines:
        yield from ("", f"{title}:", *lines)
