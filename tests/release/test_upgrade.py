"""A past release starts the work, and today's code finishes it. Both run as `batch-autoscaler run`."""

import os
import random
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.release.workloads import add_template, gated_job, launched, launching
from tests.support import consistently, eventually
from tests.support.policies import apply_policy, quick_policy

RELEASE = "17daf04551df8203467e56be1bd676c301f5144e"
COMPLETIONS = 30
SLOW = 20.0  # Seconds that outlast the takeover.


@pytest.fixture(scope="module")
def as_released(tmp_path_factory):
    """The variables with which this Python imports the release in place of the checkout."""
    folder = tmp_path_factory.mktemp("release")
    archive = subprocess.run(
        ["git", "archive", RELEASE, "autoscaler"], cwd=Path(__file__).parents[2], capture_output=True
    )
    assert archive.returncode == 0, f"This needs git's history: git fetch --unshallow. {archive.stderr}"
    subprocess.run(["tar", "--extract"], input=archive.stdout, cwd=folder, check=True)
    variables = {"PYTHONPATH": str(folder), "PYTHONSAFEPATH": "1"}
    where = [sys.executable, "-c", "import autoscaler; print(autoscaler.__file__)"]
    assert subprocess.check_output(where, env=os.environ | variables, text=True).startswith(str(folder))
    return variables


@pytest.mark.parametrize("takeover", ["rolling update", "crash"])
async def test_a_takeover_loses_no_started_pod_and_launches_no_job_twice(
    takeover, api, node, chart_account, controllers, as_released
):
    chart_account.allow_launching(api)
    batch, stream = (node.queue(f"{api.namespace}-{name}") for name in ("batch", "stream"))
    node.run({"app": "work"}, batch, one_item=True, startup=0.2)
    node.run({"app": "render"}, stream, one_item=True, startup=0.2)
    api.create(gated_job(completions=COMPLETIONS))
    add_template(api)
    resizing = quick_policy("work", batch.depth_query, queue={"inFlight": batch.in_flight_query}, max=6)
    apply_policy(api, resizing, key="work.yaml")
    apply_policy(api, launching(stream.depth_query, stream.in_flight_query), key="render.yaml")

    flags = ["--leader-elect"] if takeover == "rolling update" else []
    old = await controllers.spawn(*flags, env=as_released)
    await eventually(lambda: old.reason("render"), equals="QueueEmpty")
    if takeover == "rolling update":
        new = await controllers.spawn(*flags)
        await eventually(lambda: is_ready(new))

    # The release leaves Jobs that have succeeded, that are busy, and that have yet to take their items.
    stream.put(0.5, count=3)
    await eventually(lambda: stream.finished, equals=3)
    busy = stream.put(SLOW, count=2) + batch.put(SLOW, count=4)
    chance = random.Random(1)
    for _ in range(COMPLETIONS - 4):
        batch.put(chance.uniform(0.3, 1.5))
    await eventually(lambda: all(item.started for item in busy) and batch.finished)
    node.run({"app": "render"}, stream, one_item=True, startup=SLOW)
    awaited = stream.put(0.5, count=3)
    await eventually(lambda: len(launched(api)), equals=8)
    # And a gated Job in mid-shrink, with more pods at work than it may have.
    apply_policy(api, resizing | {"max": 2}, key="work.yaml")
    await eventually(lambda: old.metric("max_workers", target_name="work"), equals=2)

    if takeover == "rolling update":
        old.process.terminate()
        await eventually(old.process.poll, equals=0)
    else:
        await old.stop()
        new = await controllers.spawn()
    await eventually(lambda: new.metric("queue_depth", target_name="render"), equals=3)
    await eventually(lambda: new.metric("max_workers", target_name="work"), equals=2)
    taken_over = time.time()
    await consistently(lambda: len(launched(api)), equals=8, duration=2)

    node.run({"app": "render"}, stream, one_item=True, startup=0.2)
    await eventually(lambda: stream.finished == 8 and api.parallelism("work") <= 2, timeout=60)
    apply_policy(api, resizing, key="work.yaml")
    stream.put(0.5, count=4)
    await eventually(lambda: "Complete" in api.conditions("jobs/work"), timeout=60)
    await eventually(lambda: [each["status"].get("succeeded") for each in launched(api)], equals=[1] * 12)
    await eventually(lambda: new.reason("render"), equals="QueueEmpty")

    assert all(item.started < taken_over < item.finished for item in busy)
    assert all(taken_over < item.started for item in awaited)
    assert (batch.finished, stream.finished) == (COMPLETIONS, 12)
    assert len(launched(api)) == 12
    assert not node.ledger.disturbed
    assert not node.ledger.deleted_after_success
    assert not any(pod.removed_after_start for pod in node.ledger.pods)
    assert sum(pod.bound is not None for pod in node.ledger.pods_of(app="work")) == COMPLETIONS


async def is_ready(controller):
    return (await controller.get("/readyz")).is_success
