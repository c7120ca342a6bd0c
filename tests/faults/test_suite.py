"""The quick run of the fault suite. `python -m tests.bench.faults` is the long one."""

import asyncio
from contextlib import aclosing
from dataclasses import replace

import pytest

from tests.faults import suite
from tests.faults.rig import Options, Rig
from tests.faults.scenarios import SCENARIOS
from tests.rigs import Sandbox
from tests.support.chart import ChartAccount

pytestmark = pytest.mark.timeout(420)

# The rate limit is too high to hide a storm.
QUICK = Options(seed=1, hold=1.3, workers=24, longest_item=12, followers=6, interval=1, qps=1000)
SHORT_LEASE = {"duration": 4, "valid_for": 3, "renew_every": 0.4, "poll_every": 0.25, "request_timeout": 2}


async def survive(sandbox, account, *groups, cluster_wide=False, **timings):
    options = replace(QUICK, cluster_wide=cluster_wide, timings=timings)
    scenarios = [scenario for scenario in SCENARIOS.values() if scenario.group in groups]
    async with Rig.running(sandbox, account, options) as rig, aclosing(suite.run(rig, scenarios)) as outcomes:
        try:
            seen = [outcome async for outcome in outcomes]
        finally:
            for replica in rig.replicas:
                print(replica.log_text()[-15_000:])
    print(*seen, sep="\n")
    assert len(seen) == len(scenarios) > 0
    assert [(each.title, broken) for each in seen for broken in each.broken_promises()] == []


async def test_faults_of_the_api(sandbox, chart_account):
    await survive(sandbox, chart_account, "api", cluster_wide=True, watch_silence=3)


async def test_faults_of_prometheus_and_of_the_leader(sandbox, chart_account):
    await survive(sandbox, chart_account, "prometheus", "leader", lease=SHORT_LEASE)


async def test_servers_that_are_killed_and_restarted():
    with Sandbox(scrape_interval=0.25) as own:
        await survive(own, await asyncio.to_thread(ChartAccount, own), "servers")
