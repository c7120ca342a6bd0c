"""The Redis recipes' queries, on two real Redis servers with real exporters in one scrape job."""

import json
import time
from contextlib import closing

import pytest

from autoscaler.core.model.readings import Missing
from autoscaler.sandbox.servers.processes import Processes
from tests.support import eventually
from tests.support.debian import debian_program
from tests.support.recipes import REDIS_EXPORTER, RedisServer, objects_of, pod_template, read, recipe_policy

POLICY = recipe_policy("redis")
_, KEYS = pod_template(objects_of("redis")[-1])["spec"]["containers"][0]["args"]


class Instance:
    def __init__(self, processes):
        self.processes = processes
        self.redis = RedisServer(processes, "127.0.0.1", processes.reserve_port())
        self.exporter_address = f"127.0.0.1:{processes.reserve_port()}"

    def restart(self, *exporter_flags, server_flags=()):
        (self.processes.directory / "dump.rdb").unlink(missing_ok=True)
        self.redis.start(*server_flags)
        flags = [f"--redis.addr={self.redis.url}", f"--web.listen-address={self.exporter_address}"]
        self.processes.start(debian_program(REDIS_EXPORTER), [*flags, *exporter_flags])


@pytest.fixture(scope="module")
def instances(sandbox):
    with closing(Processes()) as first, closing(Processes()) as second:
        both = Instance(first), Instance(second)
        sandbox.prometheus.add_target("redis", *(each.exporter_address for each in both), wait=False)
        yield both
        sandbox.prometheus.remove_target("redis")


@pytest.fixture
def figures(sandbox):
    async def depth_and_in_flight():
        reading = await read(POLICY, sandbox.prometheus_url)
        return "no data" if isinstance(reading, Missing) else (reading.depth, reading.in_flight)

    return depth_and_in_flight


@pytest.fixture(params=[(KEYS,), ()], ids=["the other reports the list as 0", "the other does not report it"])
async def ours(request, sandbox, instances, figures):
    """The instance that holds the queue, with 500 items waiting and 2 in flight."""
    instance, other = instances
    instance.restart(KEYS)
    other.restart(*request.param)
    await eventually(figures, equals=(0, 0), timeout=60)  # An empty list is no key at all, and still 0.
    instance.redis("RPUSH", "render", *range(500))
    instance.redis("RPUSH", "render:processing", "a", "b")
    await eventually(figures, equals=(500, 2))
    return instance


async def scraped(sandbox, instance, metric, value):
    query = f'{metric}{{job="redis",instance="{instance.exporter_address}"}}'
    await eventually(lambda: sandbox.prometheus.value(query), equals=value)


async def test_a_redis_that_is_loading_its_dump_is_no_data(sandbox, ours, figures):
    ours.redis("EVAL", "for n = 1, 10000 do redis.call('SET', n, string.rep('x', 1024)) end", 0)
    ours.redis("CONFIG", "SET", "rdbcompression", "no")
    assert ours.redis("SAVE") == "OK"
    # 5 ms for each key, and a turn for its clients after each.
    ours.redis.start("--key-load-delay", "5000", "--loading-process-events-interval-bytes", "1024")
    await scraped(sandbox, ours, "redis_loading_dump_file", 1)
    await scraped(sandbox, ours, "redis_up", 1)
    assert await figures() == "no data"

    ours.redis.start()
    await eventually(figures, equals=(500, 2))


async def test_a_dead_exporter_is_no_data(sandbox, ours, figures):
    ours.processes.kill(REDIS_EXPORTER)
    await eventually(figures, equals="no data")
    await scraped(sandbox, ours, "redis_up", None)
    assert await figures() == "no data"


async def test_a_dead_redis_is_no_data(sandbox, ours, figures):
    ours.redis.kill()
    await scraped(sandbox, ours, "redis_up", 0)
    assert await figures() == "no data"


@pytest.mark.parametrize("ours", [(KEYS,)], indirect=True, ids=["replica"])
async def test_a_replica_does_not_double_the_queue(sandbox, instances, ours, figures):
    ours.redis("CONFIG", "SET", "repl-diskless-sync-delay", 0)
    instances[1].redis("REPLICAOF", *ours.redis.url.removeprefix("redis://").split(":"))
    await eventually(lambda: sandbox.prometheus.value('sum(redis_key_size{key="render"})'), equals=1000)
    await eventually(figures, equals=(500, 2))


async def test_an_empty_list_in_a_cluster_is_0_though_it_has_no_series(instances, figures):
    """The exporter is not told of the lists, so it is as silent as a newer one is on an empty list."""
    for each in instances:
        bus = str(each.processes.reserve_port())
        each.restart(server_flags=("--cluster-enabled", "yes", "--cluster-port", bus))
    await eventually(figures, equals="no data")  # No node serves a slot yet.
    for each in instances:
        each.redis("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
    await eventually(figures, equals=(0, 0), timeout=60)
    for each in instances:
        each.restart()
    await eventually(figures, equals="no data")


@pytest.fixture
def scripted(sandbox, instances):
    """Runs the exporters with a recipe's script. Gives a Redis, and a way to read that recipe's queue."""

    def start(recipe):
        [script] = objects_of(recipe)[-2]["data"].values()
        for each in instances:
            (each.processes.directory / "script.lua").write_text(script)
            each.restart("--script=script.lua")

        async def figures():
            reading = await read(recipe_policy(recipe), sandbox.prometheus_url)
            if isinstance(reading, Missing):
                return None
            return (
                reading.depth,
                reading.in_flight_by_pod or reading.in_flight,
                (reading.oldest_age or 0) // 600,
            )

        return instances[0].redis, figures

    return start


async def test_bullmq_counts_the_delayed_jobs_that_are_due(scripted):
    redis, figures = scripted("bullmq")
    await eventually(figures, equals=(0, 0, 0), timeout=60)
    redis("LPUSH", "bull:emails:wait", 1, 2)
    redis("ZADD", "bull:emails:prioritized", 1, 3)
    redis("LPUSH", "bull:emails:active", 4)
    for job, seconds in ((5, -10), (6, 3600)):
        redis("ZADD", "bull:emails:delayed", int(time.time() + seconds) * 1000 * 4096, job)
    await eventually(figures, equals=(4, 1, 0))
    redis("HSET", "bull:emails:meta", "paused", 1)
    await eventually(figures, equals=(0, 1, 0))


async def test_sidekiq_tells_busy_pods_due_retries_and_the_oldest_job(scripted):
    redis, figures = scripted("sidekiq")
    await eventually(figures, equals=(0, None, 0), timeout=60)
    redis("SADD", "queues", "default", "mail", "empty")
    redis("LPUSH", "queue:default", *(json.dumps({"enqueued_at": time.time() - age}) for age in (700, 5)))
    redis("ZADD", "retry", time.time() - 10, "due", time.time() + 3600, "later")
    redis("SADD", "processes", "pod-a:1:x", "pod-b:1:y", "gone:1:z")
    redis("HSET", "pod-a:1:x", "busy", 2)
    redis("HSET", "pod-b:1:y", "busy", 0)
    await eventually(figures, equals=(3, {"pod-a": 2, "pod-b": 0}, 1))
    redis("LPUSH", "queue:mail", json.dumps({"enqueued_at": int(time.time() - 1300) * 1000}))
    await eventually(figures, equals=(4, {"pod-a": 2, "pod-b": 0}, 2))
