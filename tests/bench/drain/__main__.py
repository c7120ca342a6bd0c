"""What resizing a Job costs, in lost work and in time, on the sandbox. docs/benchmarks.md has the method."""

import argparse
import itertools
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

from tests.bench.drain import growths, shrinks
from tests.bench.drain.rig import CONDITIONS, KINDS, run


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--kinds", nargs="+", choices=KINDS, default=KINDS[:3])
    add("--conditions", nargs="*", choices=CONDITIONS, default=CONDITIONS[:-1])
    add("--stories", nargs="*", choices=growths.STORIES, default=list(growths.STORIES))
    add("--items", type=int, default=1450, help="in each run of Jobs with a gate")
    add("--timed-items", type=int, default=600, help="in each run of other Jobs")
    add("--real-items", type=int, default=150, help="in each run on the real node")
    add("--jobs", type=int, default=2)
    add("--high", type=int, default=24, help="the size to shrink from; a third of it on the real node")
    add("--low", type=int, default=8, help="the size to shrink to, likewise")
    add("--duration", type=float, default=3.0, help="an item's mean, in seconds")
    add("--sigma", type=float, default=0.5, help="of the log-normal durations")
    add("--startup", type=float, default=0.5, help="from binding a pod to its taking an item")
    add("--together", type=int, default=1, help="runs at a time, each with a control plane of its own")
    add("--timeout", type=float, default=900, help="for each run")
    add("--seed", type=int, default=1)
    options = parser.parse_args()
    if "real-node" in options.conditions and len(options.kinds) > 1:
        parser.error("a real node starts once in a run: give one of --kinds")
    return options


def print_table(columns, rows):
    print("| " + " | ".join(columns) + " |\n" + "|---" * len(columns) + "|", flush=True)
    for row in rows:
        print("| " + " | ".join(map(str, row.result())) + " |", flush=True)
    print()


def main():
    options = parse_options()
    with ProcessPoolExecutor(options.together, multiprocessing.get_context("spawn")) as pool:
        tables = {
            part.COLUMNS: [
                pool.submit(run, part.measure, options, *case)
                for case in itertools.product(options.kinds, cases)
            ]
            for part, cases in ((shrinks, options.conditions), (growths, options.stories))
            if cases
        }
        for columns, rows in tables.items():
            print_table(columns, rows)


if __name__ == "__main__":
    main()
