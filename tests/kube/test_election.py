import asyncio
import signal
import sys
import time
from dataclasses import replace

import pytest

from autoscaler.kube import KubeClient, LeaderElection, LeaseTimings, Priority
from tests.kube.helpers import running
from tests.rigs import faults
from tests.support import consistently, eventually

SHORT = LeaseTimings(duration=2, valid_for=1.5, renew_every=0.1, poll_every=0.05, request_timeout=1)
# Never runs out during a test.
LONG = replace(SHORT, duration=600, valid_for=500, request_timeout=10)


def candidate(client, namespace, timings, log=None, **options):
    log = [] if log is None else log
    return LeaderElection(
        client,
        namespace,
        "lock",
        "pod",
        timings=timings,
        on_gain=lambda: log.append("gain"),
        on_loss=lambda: log.append("loss"),
        **options,
    )


async def test_one_of_many_leads_and_a_clean_stop_hands_over(client, api, namespace):
    candidates = [candidate(client, namespace, LONG, annotations={"pod": str(n)}) for n in range(3)]
    tasks = {each: asyncio.create_task(each.run()) for each in candidates}
    for transitions in range(3):
        [leader] = await eventually(lambda: [each for each in candidates if each.is_leader()])
        await consistently(lambda: sum(each.is_leader() for each in candidates), equals=1, duration=0.2)
        lease = api.get("leases/lock")
        assert lease["spec"]["holderIdentity"] == leader.identity
        assert lease["spec"]["leaseTransitions"] == transitions
        assert lease["metadata"]["annotations"] == {"pod": str(candidates.index(leader))}
        tasks[leader].cancel()
        await asyncio.wait([tasks[leader]])
    assert "holderIdentity" not in api.get("leases/lock")["spec"]


async def test_a_cut_off_leader_stops_before_another_starts_and_campaigns_again(
    client, proxied, api_proxy, namespace
):
    log, errors = [], []
    first = candidate(proxied, namespace, SHORT, log, on_error=errors.append)
    second = candidate(client, namespace, SHORT, log)
    async with running(first):
        await first.leading.wait()
        async with running(second):
            with api_proxy.inject(faults.Silence()):
                await second.leading.wait()
                assert (log, first.is_leader()) == (["gain", "loss", "gain"], False)
                assert "no answer about Lease" in str(errors[0])
        await eventually(first.is_leader)


async def test_leadership_counts_from_before_the_request_was_sent(proxied_kubeconfig, namespace):
    now = 0.0

    def reply_takes_400_seconds(verb, status):
        nonlocal now
        now += 400 * (verb == "create")

    async with KubeClient.connect(proxied_kubeconfig, on_request=reply_takes_400_seconds) as client:
        election = candidate(client, namespace, replace(LONG, renew_every=100), clock=lambda: now)
        async with running(election):
            await election.leading.wait()
            now = 499
            assert election.is_leader()
            now = 500
            assert not election.is_leader()


async def test_a_lapse_is_reported_even_if_nobody_took_over(client, namespace):
    log, skipped = [], 0
    election = candidate(client, namespace, LONG, log, clock=lambda: time.monotonic() + skipped)
    async with running(election):
        await election.leading.wait()
        skipped = 550
        await eventually(lambda: log, equals=["gain", "loss", "gain"])


async def test_the_leader_rides_out_faults_and_a_full_limiter(proxied_kubeconfig, api_proxy, api, namespace):
    async with KubeClient.connect(proxied_kubeconfig, qps=0.001) as client:
        await client.limiter.acquire(Priority.NORMAL, "")
        log = []
        election = candidate(client, namespace, LONG, log, labels={"app": "a"})
        async with running(election):
            await election.leading.wait()
            for fault in (faults.LoseReply(), faults.html(), faults.Reset(), faults.rubbish()):
                last = api_proxy.inject(fault, method="PATCH", times=1)
            await eventually(lambda: last.hits)
            renewed = api.get("leases/lock")["spec"]["renewTime"]
            await eventually(lambda: api.get("leases/lock")["spec"]["renewTime"] != renewed)
            assert log == ["gain"]
    assert api.get("leases/lock")["metadata"]["labels"] == {"app": "a"}


async def test_a_deleted_lease_goes_back_to_its_leader(client, proxied, api_proxy, api, namespace):
    leader, standby = candidate(proxied, namespace, LONG), candidate(client, namespace, LONG)
    async with running(leader):
        await leader.leading.wait()
        async with running(standby):
            await eventually(lambda: standby.holder)
            with api_proxy.inject(faults.status(503)):
                api.delete("leases/lock")
                await consistently(lambda: not standby.is_leader(), duration=0.4)
            await eventually(lambda: api.get("leases/lock")["spec"]["holderIdentity"], equals=leader.identity)


async def test_another_holders_clock_is_not_trusted(client, api, namespace):
    spec = {"holderIdentity": "other", "leaseDurationSeconds": 1, "renewTime": "2001-01-01T00:00:00.000000Z"}
    api.post("leases", {"metadata": {"name": "lock"}, "spec": spec})
    election, start = candidate(client, namespace, LONG), time.monotonic()
    async with running(election):
        await election.leading.wait()
        assert time.monotonic() - start >= 1


# Blocks its event loop from before the stop until after it, so no timer can have fired in between.
STOPPED_LEADER = """
import asyncio, signal, sys
from autoscaler.kube import KubeClient, LeaderElection, LeaseTimings

async def main():
    async with KubeClient.connect(sys.argv[1]) as client:
        election = LeaderElection(client, sys.argv[2], "lock", "child", timings=LeaseTimings(2, 1.9, 0.1))
        task = asyncio.create_task(election.run())
        await election.leading.wait()
        print(election.is_leader(), flush=True)
        signal.raise_signal(signal.SIGSTOP)
        print(election.is_leader(), flush=True)

asyncio.run(main())
"""


async def test_a_stopped_process_wakes_up_deposed(sandbox, client, api, namespace):
    arguments = ("-c", STOPPED_LEADER, sandbox.kubeconfig, namespace)
    child = await asyncio.create_subprocess_exec(sys.executable, *arguments, stdout=asyncio.subprocess.PIPE)
    try:
        assert await child.stdout.readline() == b"True\n"
        standby = candidate(client, namespace, LONG)
        async with running(standby):
            await standby.leading.wait()
            child.send_signal(signal.SIGCONT)
            assert (await child.communicate())[0] == b"False\n"
            assert api.get("leases/lock")["spec"]["holderIdentity"] == standby.identity
    finally:
        if child.returncode is None:
            child.kill()
            await child.wait()


def test_timings_that_would_allow_two_leaders_are_refused():
    with pytest.raises(ValueError, match="valid_for"):
        LeaseTimings(duration=10, valid_for=10)
