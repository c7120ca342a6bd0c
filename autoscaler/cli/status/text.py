"""The report of `status`: what is wrong, then the targets, then what is only worth knowing."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from autoscaler.cli.text import number, table, wrapped
from autoscaler.cli.waits import wait_in_words
from autoscaler.core.goals.wording import span
from autoscaler.core.model.oldest import AgeSource
from autoscaler.core.model.reasons import Reason
from autoscaler.telemetry.status import PolicyStatus, Status, TargetStatus

_HEADER = ("TARGET", "QUEUE", "WANTED", "RUNNING", "READY", "LEFT", "ETA", "REASON")
PAUSES = {"true": "no size changes", "down": "no shrinking", "up": "no growth"}
_MOST_NAMED = 5

_Namer = Callable[[str, str], str]


def label_of(target: TargetStatus) -> str:
    return f"{target.kind.lower()}/{target.name}"


def status_lines(status: Status, namespace: str | None, width: int | None) -> Iterator[str]:
    def named(owner: str, name: str) -> str:
        return name if namespace else f"{owner} {name}"

    notes = ((named(t.namespace, label_of(t)), note) for t in status.targets for note in _notes(t))
    blocks = (
        _section("Faults", _faults(status, named), width),
        _section("Paused", _pauses(status, named), width),
        list(_targets(status, namespace, width)),
        list(_budgets(status, width)),
        _section("Notes", notes, width),
        _section("Advice", _advice(status, named), width),
    )
    for index, block in enumerate(filter(None, blocks)):
        yield from [""] * bool(index) + block


def policy_notes(policy: PolicyStatus) -> Iterator[str]:
    yield from _policy_problems(policy)
    yield from policy.warnings


def _policy_problems(policy: PolicyStatus) -> Iterator[str]:
    for problem in policy.problems:
        kept = problem.reason == Reason.INVALID_POLICY and policy.in_force
        yield f"{problem.reason}{' (the last good version is in force)' * kept}: {problem.message}"


def _faults(status: Status, named: _Namer) -> Iterator[tuple[str, str]]:
    """Those that bear on many targets come first."""
    yield from (("the controller", problem) for problem in status.problems)
    for budget in status.budgets:
        yield from ((f"budget {budget.name}", problem) for problem in budget.problems)
    for policy in status.policies:
        yield from ((named(policy.namespace, policy.name), note) for note in _policy_problems(policy))
    for target in status.targets:
        name = named(target.namespace, label_of(target))
        yield from (
            (name, f"{c.reason}: {c.message}") for c in target.conditions if c.reason != Reason.PARKED
        )
        is_late = target.max_wait is not None and (target.oldest_item_age or 0) > target.max_wait
        if is_late and target.oldest_item_source != AgeSource.AT_MOST:
            yield name, f"the goal is being missed: {oldest_item(target)} ({target.reason})"


def oldest_item(target: TargetStatus) -> str:
    goal = "" if target.max_wait is None else f", and maxWait is {span(target.max_wait)}"
    waited = wait_in_words(round(target.oldest_item_age or 0), target.oldest_item_source)
    return f"the oldest item has waited {waited}{goal}"


def _pauses(status: Status, named: _Namer) -> Iterator[tuple[str, str]]:
    for pause in status.paused:
        yield "every target", f"{PAUSES.get(pause)}, as the operator's config says paused: {pause}"
    for target in status.targets:
        if pause := target.paused or "":
            said = f"{PAUSES.get(pause)}, as its annotation says paused: {pause}"
            yield named(target.namespace, label_of(target)), said


def _targets(status: Status, namespace: str | None, width: int | None) -> Iterator[str]:
    everywhere = namespace is None
    if status.targets:
        labels = 1 + everywhere
        rows = [("NAMESPACE",) * everywhere + _HEADER]
        rows += [(target.namespace,) * everywhere + _row(target, status.time) for target in status.targets]
        if any(target.protection for target in status.targets):
            protections = ["PROTECTION", *(target.protection or "-" for target in status.targets)]
            rows = [(*row[:-1], each, row[-1]) for row, each in zip(rows, protections, strict=True)]
        yield from table(rows, width, labels=labels, right=range(labels, labels + 6))
    elif everywhere:
        yield "No policy holds a target."
    else:
        yield f"No policy holds a target in namespace {namespace}. -A shows every namespace."


def _budgets(status: Status, width: int | None) -> Iterator[str]:
    if rows := [(b.name, number(b.limit), number(b.used), number(b.wanted)) for b in status.budgets]:
        yield from table([("BUDGET", "LIMIT", "USED", "WANTED"), *rows], width, right=(1, 2, 3))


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
    yield from (
        f"{each.reason}: {each.message}" for each in target.conditions if each.reason == Reason.PARKED
    )
    counts = {
        "pods behind the scheduling gate": target.workers.gated if target.workers else 0,
        "pods that a shrink removed in mid-work": target.interrupted_pods,
        "pods that failed or crashed": target.failed_pods,
        "pods that were evicted": target.evicted_pods,
    }
    yield from (f"{what}: {count}" for what, count in counts.items() if count)


def _advice(status: Status, named: _Namer) -> Iterator[tuple[str, str]]:
    """Each piece once, with the policies that it is for."""
    policies = defaultdict(list)
    for policy in status.policies:
        for warning in policy.warnings:
            policies[warning.rpartition("warning: ")[2]].append(named(policy.namespace, policy.name))
    for warning, names in policies.items():
        more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
        yield "", f"{', '.join(names[:_MOST_NAMED])}{more}: {warning}"


def _section(title: str, notes: Iterable[tuple[str, str]], width: int | None) -> list[str]:
    lines = [
        line
        for name, note in notes
        for line in wrapped(f"  {name}: " if name else "  ", note, width, indent=4)
    ]
    return [f"{title}:", *lines] if lines else []
