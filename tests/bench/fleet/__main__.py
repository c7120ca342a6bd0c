"""CPU, memory and reaction time of one controller over a large fleet. docs/benchmarks.md has the method."""

import argparse
import asyncio
import sys
import time
from contextlib import ExitStack

from tests.bench.fleet import rows, tenants
from tests.bench.fleet.cluster import Cluster
from tests.bench.fleet.pods import pods
from tests.bench.fleet.revisions import environment_of, is_revision
from tests.bench.fleet.servers import Servers
from tests.rigs import FAST_CONTROLLER_MANAGER, Sandbox

# Those that leave the servers the most to tidy up come last.
_IN_ORDER = (rows.grouped, rows.each, rows.spread, rows.burst, rows.large, rows.growth, rows.single)
_LAST = (tenants.readers, tenants.noisy, rows.unrelated, rows.waves, tenants.namespaces, pods)
CASES = {case.__name__: case for case in (*_IN_ORDER, *_LAST)}
# No divisor of the policies' interval, so that changes become visible at every phase of it.
_SCRAPE_INTERVAL = 0.53


def parse_options():
    parser = argparse.ArgumentParser(prog="python -m tests.bench.fleet", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(CASES)}; default: all")
    parser.add_argument("--beside", metavar="REVISION", help="also run each case on this Git revision")
    for flag, default, meaning in (
        ("small", 1000, "Jobs in the small fleet"),
        ("large", 10_000, "Jobs in the large fleet"),
        ("namespaces", 100, "namespaces in `spread`"),
        ("tenants", 1000, "namespaces in `namespaces`"),
        ("settle", 5, "seconds between the first pass and the measurement"),
        ("window", 30, "seconds over which CPU is measured; a multiple of 15"),
        ("bursts", 3, "rounds in `burst`"),
        ("changes", 100, "queues that change in `single` and `namespaces`"),
        ("waves", 6, "rounds in `waves`, each a fifth of the large fleet"),
        ("churn", 10, "pods that finish each second in `pods`"),
        ("seed", 1, "for every random choice"),
    ):
        parser.add_argument(f"--{flag}", type=int, default=default, help=f"{meaning} (default {default})")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"no such case: {', '.join(sorted(unknown))}")
    if options.beside and not is_revision(options.beside):
        parser.error(f"no such revision: {options.beside}")
    if not 0 < options.small < options.large <= 100_000 or not all(
        0 < count <= 1000 for count in (options.namespaces, options.tenants)
    ):
        parser.error("sizes must be 0 < small < large <= 100000, and there are at most 1000 namespaces")
    return options


async def run(sandbox, options, environments):
    async with Servers(sandbox) as servers:
        cluster = Cluster(servers)
        await cluster.make_originals()
        job, pod = cluster.parked_job.json_bytes, cluster.job_pod.json_bytes
        print(
            f"As JSON, a Job is {job:,} bytes and a pod {pod:,}.\n\n| Case | Goal | Measured |\n|---|---|---|"
        )
        benches = {label: rows.Bench(cluster, options, env) for label, env in environments.items()}
        for name, case in CASES.items():
            for label, bench in benches.items() if name in (options.cases or CASES) else ():
                print(f"{time.strftime('%X')} {label}{name}", file=sys.stderr)
                await cluster.clear()
                async for row in case(bench):
                    print(f"| {label}{' | '.join(row)} |", flush=True)


def main():
    options, environments = parse_options(), {"": None}
    with ExitStack() as stack:
        if options.beside:
            environments[f"At {options.beside}: "] = stack.enter_context(environment_of(options.beside))
        sandbox = Sandbox(
            controllers=("job",),
            controller_manager_flags=FAST_CONTROLLER_MANAGER,
            scrape_interval=_SCRAPE_INTERVAL,
        )
        asyncio.run(run(stack.enter_context(sandbox), options, environments))


if __name__ == "__main__":
    main()
