"""The Redis recipe's queries, on two real Redis servers with real exporters in one scrape job."""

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

    def restart(self, *exporter_flags):
        (self.processes.directory / "dump.rdb").unlink(missing_ok=True)
        self.redis.start()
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
