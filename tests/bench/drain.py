"""What shrinking a Job costs, in lost work and in time, on the sandbox. docs/benchmarks.md has the method."""

import argparse
import asyncio
import sys
import time

from tests.bench.drain_run import run_once

CONDITIONS = ("quiet", "busy", "delayed", "jump")
COLUMNS = (
    "Condition",
    "Mode",
    "Shrinks",
    "Steps",
    "Interrupted",
    "Uncounted",
    "Deleted after success",
    "Jobs completed",
    "Time ÷ fastest lossless",
    "Started pods removed: ledger, metric",
)


def shrink_times(ledger, shrink, low):
    """How long the shrink took and how long it had to, or None if it had nothing to do."""
    pods = [pod for pod in ledger.pods_of(app=shrink.job) if pod.bound and pod.bound < shrink.until]
    due = {attempt.pod: attempt.started + item.duration for item in ledger.items for attempt in item.attempts}
    # A pod that was removed before it took an item has no end of its own to wait for.
    ends = sorted(
        (due.get(pod, pod.exited) for pod in pods if pod.bound <= shrink.asked < pod.exited), reverse=True
    )
    if len(ends) <= low:
        return None
    changes = sorted([(pod.bound, 1) for pod in pods] + [(pod.exited, -1) for pod in pods])
    running, reached = 0, shrink.asked
    for at, change in changes:
        running += change
        if (running, change) == (low, -1) and at < shrink.until:
            reached = max(at, reached)
    return reached - shrink.asked, ends[low] - shrink.asked


def row(options, condition, mode, run):
    ledger = run.ledger
    for pod in ledger.pods:
        pod.exited = pod.exited or pod.gone or time.time()
    times = [pair for shrink in run.shrinks if (pair := shrink_times(ledger, shrink, options.low))]
    took, fastest = sum(pair[0] for pair in times), sum(pair[1] for pair in times)
    steps = sum(line["to"] < line["from"] <= line["remaining_completions"] for line in run.writes)
    removed = sum(pod.removed_after_start for pod in ledger.pods) + len(ledger.deleted_after_success)
    return (
        condition,
        f"`{mode}`",
        len(times),
        steps,
        len(ledger.interrupted),
        len(ledger.uncounted),
        len(ledger.deleted_after_success),
        f"{run.completed} of {options.jobs}",
        f"{took / len(times):.2f} s ÷ {fastest / len(times):.2f} s = {took / fastest:.2f}" if times else "-",
        f"{removed}, {run.metric}",
    )


def describe(run, seconds):
    """For finding the cause of a loss."""
    undone = sum(line["to"] > line["from"] and line["reason"] == "Draining" for line in run.writes)
    ages = sorted(round(p.deleted - p.created, 2) for p in run.ledger.pods if p.bound and p.deleted)
    replaced = sum(
        shrink.asked < pod.created < shrink.reached
        for shrink in run.shrinks
        for pod in run.ledger.pods_of(app=shrink.job)
    )
    return (
        f"{replaced} pods created during shrinks; "
        f"{seconds:.0f} s; measured lag {run.lag:.2f} s; {undone} steps taken back; "
        f"{run.conflicts} conflicts; {run.overcounted} successes counted twice; "
        f"ages of the removed pods: {ages if len(ages) <= 20 else f'{ages[0]} to {ages[-1]}'}"
    )


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--modes", nargs="+", choices=("drain", "immediate"), default=("drain", "immediate"))
    add("--conditions", nargs="+", choices=CONDITIONS, default=CONDITIONS[:3])
    add("--items", type=int, default=2500, help="in each run, divided among the Jobs")
    add("--jobs", type=int, default=5)
    add("--high", type=int, default=24, help="the size to shrink from")
    add("--low", type=int, default=8, help="the size to shrink to")
    add("--duration", type=float, default=3.0, help="an item's mean, in seconds")
    add("--sigma", type=float, default=0.5, help="of the log-normal durations")
    add("--startup", type=float, default=0.5, help="from binding a pod to its taking an item")
    add("--grace", type=int, default=1, help="terminationGracePeriodSeconds")
    add("--delay", type=float, default=0.5, help="of the Job controller's pod watch; jump adds it halfway")
    add("--burners", type=int, default=2, help="processes that spin in condition busy")
    add("--timeout", type=float, default=600, help="for each run")
    add("--seed", type=int, default=1)
    return parser.parse_args()


def main():
    options = parse_options()
    print("| " + " | ".join(COLUMNS) + " |\n" + "|---" * len(COLUMNS) + "|", flush=True)
    for condition in options.conditions:
        for mode in options.modes:
            began = time.time()
            run = asyncio.run(run_once(options, mode, condition))
            print(f"{condition}, {mode}: {describe(run, time.time() - began)}", file=sys.stderr)
            print("| " + " | ".join(map(str, row(options, condition, mode, run))) + " |", flush=True)


if __name__ == "__main__":
    main()
