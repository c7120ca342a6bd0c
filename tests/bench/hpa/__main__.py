"""The time from a burst to the full replica count, beside the real HPA. docs/benchmarks.md has the method."""

import argparse
import asyncio
import random
from statistics import mean

from tests.bench.fleet.servers import Depths, Servers
from tests.bench.hpa.adapter import registered_adapter
from tests.bench.hpa.race import BURSTS, SIDES, Race
from tests.rigs import Sandbox

# Only so that a round can follow another. It has no bearing on growth, and ours is off too.
_NO_WINDOW = "--horizontal-pod-autoscaler-downscale-stabilization=0s"
_FLAGS = {
    "default": (),
    "tuned": (
        "--horizontal-pod-autoscaler-sync-period=5s",
        "--concurrent-horizontal-pod-autoscaler-syncs=50",
        "--kube-api-qps=500",
        "--kube-api-burst=1000",
    ),
}


def parse_options():
    parser = argparse.ArgumentParser(prog="python -m tests.bench.hpa", description=__doc__)
    parser.add_argument("--only", choices=_FLAGS, help="race one HPA, not both")
    parser.add_argument(
        "--kube-api-qps", type=float, help="ours (default: as `run`; 500 beside the tuned HPA)"
    )
    for flag, default, meaning in (
        ("targets", 200, "targets that burst at once"),
        ("alone", 10, "targets of each size that burst alone"),
        (
            "rounds",
            2,
            "bursts of all targets against the default HPA; against the tuned one, 4 times as many",
        ),
        ("seed", 1, "for the phases"),
    ):
        parser.add_argument(f"--{flag}", type=int, default=default, help=f"{meaning} (default {default})")
    options = parser.parse_args()
    if not (len(BURSTS) <= options.targets <= 2000 and 0 < options.alone <= 50 and options.rounds > 0):
        parser.error("targets must be 3 to 2000, alone 1 to 50, and rounds at least 1")
    return options


def report(hpa, targets, race):
    for burst in BURSTS:
        ours, theirs = (race.seconds[side, burst] for side in SIDES)
        times = " | ".join(f"{mean(each):.1f} s ({max(each):.1f})" for each in (ours, theirs))
        ratio = mean(theirs) / mean(ours)
        print(f"| {hpa} | {targets} | 1 to {burst} | {len(ours)} | {times} | {ratio:.2f} |", flush=True)


async def run(sandbox, hpa, options):
    tuned, phases = hpa == "tuned", random.Random(options.seed)
    period = 5 if tuned else 15
    qps = options.kube_api_qps or (500 if tuned else None)
    flags = ("--kube-api-qps", qps) if qps else ()
    async with Servers(sandbox) as servers, registered_adapter(servers):
        depths = Depths(servers)
        alone = Race(servers, depths, options.alone * len(BURSTS), period, phases)
        async with alone.set_up(tuned, flags):
            await alone.one_by_one(options.rounds if tuned else 1)
        report(hpa, 1, alone)
        together = Race(servers, depths, options.targets, period, phases)
        async with together.set_up(tuned, flags):
            await together.all_at_once(options.rounds * (4 if tuned else 1))
        report(hpa, options.targets, together)


def main():
    options = parse_options()
    print("| HPA | Targets | Burst | Samples | Ours: mean (worst) | The HPA: mean (worst) | Times faster |")
    print("|---|---|---|---|---|---|---|")
    for hpa in [options.only] if options.only else _FLAGS:
        with Sandbox(
            controllers=("horizontalpodautoscaling",),
            controller_manager_flags=(_NO_WINDOW, *_FLAGS[hpa]),
            scrape_interval=0.1,
        ) as sandbox:
            asyncio.run(run(sandbox, hpa, options))


if __name__ == "__main__":
    main()
