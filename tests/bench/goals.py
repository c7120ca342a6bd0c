"""The wait and deadline goals in the simulator: `python -m tests.bench.goals TRACES_DIR`.

docs/benchmarks.md says where to get the traces. Exits 1 if a figure falls short of its bar.
"""

import argparse
import statistics
import sys
import time
from itertools import groupby, product
from pathlib import Path

from autoscaler.policy import parse_policy
from autoscaler.simulator import simulate, simulate_hpa
from autoscaler.simulator.arrivals.patterns import Pattern, generate
from tests.bench.goals_deadlines import EVIDENCE, run_job
from tests.bench.goals_startups import CASES, Peers, compare, items_of
from tests.bench.goals_waits import LONG_GRACE, POLICY, tune_hpa
from tests.bench.workloads import NAMES, drifted, request_durations, workload


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def table(title, *columns):
    print(f"\n## {title}\n")
    row(*columns)
    print("|---" * len(columns) + "|")


def in_time(scores):
    return f"{scores.within_goal:.2%}"


def cost(scores):
    return f"{scores.worker_seconds / scores.work_seconds:.3f}"


def waits(options):
    table(
        "maxWait: 5m",
        *("Workload", "Items", "In time", "Cost", "HPA target, window", "HPA in time", "HPA cost"),
        *("Ours / HPA", "Interrupted at 30s grace: ours", "HPA"),
    )
    for name in NAMES:
        items = workload(options.traces, name, options.variant)
        ours = simulate(items, POLICY, LONG_GRACE).scores
        target, window, hpa = tune_hpa(items)
        ratio = ours.worker_seconds / hpa.worker_seconds
        row(
            *(name, f"{len(items):,}", in_time(ours), cost(ours), f"{target:g}, {window}s"),
            *(in_time(hpa), cost(hpa), f"{ratio:.3f}", simulate(items, POLICY).scores.interrupted),
            simulate_hpa(items, POLICY, target=target, window=window).scores.interrupted,
        )
        if ours.within_goal < 0.99 or ratio > 1.05:
            yield f"waits on {name}"


def startups(options):
    """Each row is the geometric mean of the five workloads, and the lowest share in time."""
    columns = ("In time", "Over bound", "Peer in time", "Peer over bound", "Ours / peer")
    table("Slow starts", "Start-up, maxWait", "Traces", "Workers", *columns)
    peers = Peers(options.cache, options.variant)
    for (startup, limit, trickle, kind), cases in groupby(CASES, key=lambda case: case.group):
        rows = [
            compare(case, items_of(options.traces, case.name, trickle, options.variant), peers)
            for case in cases
        ]
        ours, over, theirs, their_over = zip(*rows, strict=True)
        ratio, peer = statistics.geometric_mean(over), ["", "", ""]
        if startup < limit:
            their_ratio = statistics.geometric_mean(their_over)
            peer = [f"{min(theirs):.2%}", f"{their_ratio:.3f}", f"{ratio / their_ratio:.3f}"]
        row(
            f"{startup}s, {limit}s",
            "trickle" if trickle else "whole",
            kind,
            f"{min(ours):.2%}",
            f"{ratio:.3f}",
            *peer,
        )
        if startup < limit and min(ours) < 0.99:
            yield f"waits with {kind} workers that start in {startup}s"


def drift(options):
    table("Drift", "Workload", "Durations", "In time", "Cost", "HPA in time", "HPA cost")
    for name in NAMES:
        items = workload(options.traces, name, options.variant)
        target, window, _ = tune_hpa([item for item in items if item.arrival < items[-1].arrival / 2])
        for label, factor in (("triple", 3), ("fall to a third", 1 / 3)):
            changed = drifted(items, factor)
            ours = simulate(changed, POLICY, LONG_GRACE).scores
            hpa = simulate_hpa(changed, POLICY, LONG_GRACE, target=target, window=window).scores
            row(name, label, in_time(ours), cost(ours), in_time(hpa), cost(hpa))
            if ours.within_goal < 0.99:
                yield f"drift on {name} when durations {label}"


def deadlines(options):
    table("Deadlines", "Evidence", "On time", "Peak / lowest: median", "90th percentile", "Time used: median")
    seeds = range(options.variant * options.jobs, (options.variant + 1) * options.jobs)
    for evidence in EVIDENCE:
        outcomes = [run_job(seed, evidence) for seed in seeds]
        on_time = sum(outcome.on_time for outcome in outcomes)
        peaks = sorted(outcome.peak_ratio for outcome in outcomes)
        median, used = statistics.median(peaks), statistics.median(outcome.time_used for outcome in outcomes)
        high = peaks[int(0.9 * len(peaks))]
        row(evidence, f"{on_time} of {len(seeds)}", f"{median:.2f}", f"{high:.2f}", f"{used:.0%}")
        # The bar is for sound evidence. The other rows show the price of a wrong hint, or of none.
        if evidence in EVIDENCE[:2] and (on_time < 0.99 * len(seeds) or median > 1.25):
            yield f"deadlines with {evidence}"


def tails(options):
    table(
        "Deadlines on heavy tails",
        "Durations",
        "Evidence",
        "On time",
        "Peak / lowest: median",
        "90th percentile",
    )
    seeds = range(options.variant * options.jobs, (options.variant + 1) * options.jobs)
    for name, evidence in product(("code", "conv"), EVIDENCE[:2]):
        durations = request_durations(options.traces, name)
        outcomes = [run_job(seed, evidence, durations) for seed in seeds]
        on_time, peaks = sum(each.on_time for each in outcomes), sorted(each.peak_ratio for each in outcomes)
        median, high = statistics.median(peaks), peaks[int(0.9 * len(peaks))]
        row(name, evidence, f"{on_time} of {len(seeds)}", f"{median:.2f}", f"{high:.2f}")
        if on_time < 0.99 * len(seeds) or median > 1.3:
            yield f"deadlines on {name}'s durations with {evidence}"


def speed(options):
    table("A day with 100,000 items", "Target", "Goal", "CPU seconds")
    items = generate(Pattern.DAILY, items=100_000, span=86400, duration=30, seed=options.variant)
    for kind in ("Deployment", "Job"):
        for goal in ("maxWait: 5m", "itemsPerWorker: 5", "itemsPerWorker: 1"):
            policy = parse_policy(
                f"target: {{kind: {kind}, name: a}}\nqueue: {{depth: a, inFlight: b, throughput: c}}\n"
                f"goal: {{{goal}}}\nmax: 500"
            )
            began = time.process_time()
            simulate(items, policy)
            seconds = time.process_time() - began
            row(kind, f"`{goal}`", f"{seconds:.1f}")
            if seconds >= 10:
                yield f"speed of a {kind} with {goal}"


def main():
    parts = {part.__name__: part for part in (waits, startups, drift, deadlines, tails, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", type=Path, help="the folder of public traces")
    parser.add_argument("--only", choices=parts, action="append")
    parser.add_argument("--variant", type=int, default=0, choices=range(10), help="other slices and seeds")
    parser.add_argument("--cache", type=Path, help="a folder that keeps the tuned peers' scores for startups")
    parser.add_argument("--jobs", type=int, default=200)
    options = parser.parse_args()
    try:
        short = [failure for name in options.only or parts for failure in parts[name](options)]
    except FileNotFoundError as error:
        sys.exit(f"{error.filename} is missing; docs/benchmarks.md says where to get the traces")
    if short:
        sys.exit("\nShort of the bar: " + "; ".join(short))


if __name__ == "__main__":
    main()
