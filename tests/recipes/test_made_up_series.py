"""The recipes' queries on real back ends, with series written as each exporter's source emits them."""

import math

import pytest
from msgspec.structs import replace

from autoscaler.core.model.readings import Missing
from tests.support.back_ends import back_end
from tests.support.deciding import Loop, deployment_target
from tests.support.recipes import read, recipe_policy


@pytest.fixture(params=["prometheus", "victoria-metrics"])
def server(request):
    with back_end(request.param) as running:
        yield running


def now(server, name, value, **labels):
    return name, labels, {server.delay + 1: value}


def kafka_series(server, partitions, instance="a"):
    """A partition is its oldest, committed and newest offsets. -1 is no commit; None, a failed lookup."""
    topic = {"topic": "documents", "instance": instance}
    yield now(server, "kafka_topic_partitions", len(partitions), **topic)
    for number, (oldest, committed, newest) in enumerate(partitions):
        partition = {**topic, "partition": number}
        group = {**partition, "consumergroup": "indexer"}
        if newest is not None:
            yield now(server, "kafka_topic_partition_oldest_offset", oldest, **partition)
            yield now(server, "kafka_topic_partition_current_offset", newest, **partition)
        if committed is not None:
            yield now(server, "kafka_consumergroup_current_offset", committed, **group)
        if None not in (committed, newest):
            yield now(
                server, "kafka_consumergroup_lag", -1 if committed == -1 else newest - committed, **group
            )


@pytest.mark.parametrize(
    ("partition", "from_ten"),
    [
        pytest.param((0, 90, 90), 3, id="caught up"),
        pytest.param((0, 91, 90), 3, id="a commit between the exporter's two lookups"),
        pytest.param((40, -1, 40), 3, id="no commit, and empty"),
        pytest.param((0, -1, 50_000), 10, id="no commit"),
        pytest.param((0, 90, None), 10, id="no leader"),
        pytest.param((0, None, 50_000), 10, id="the group's offset is unknown"),
    ],
)
async def test_kafka_always_grows_and_shrinks_only_while_every_partition_is_known(
    server, partition, from_ten
):
    partitions = [(0, 100, 1100), (0, 100, 2100), partition]
    server.write(*kafka_series(server, partitions), *kafka_series(server, partitions, "a second exporter"))
    policy = recipe_policy("kafka")
    reading = await read(policy, server.url)
    assert reading.depth == 3000

    for start, end in ((1, 3), (10, from_ten)):
        loop = Loop(policy, deployment_target(start))
        for _ in range(60):
            loop.step(replace(reading, read_at=loop.now + 15, sampled_at=loop.now + 15), after=15)
        assert loop.sizes == [end]


def sqs_series(age, waiting=7, **labels):
    for state, value in (("visible", waiting), ("not_visible", 2)):
        yield f"aws_sqs_approximate_number_of_messages_{state}_average", labels, {age + 60: 99, age: value}


@pytest.mark.parametrize(
    ("age", "up", "error", "expected"),
    [
        pytest.param(660, 1, 0, (7, 2), id="the default delay"),
        pytest.param(180, 1, 0, (7, 2), id="the recipe's delay"),
        pytest.param(40, 1, 0, (7, 2), id="without timestamps"),
        pytest.param(1000, 1, 0, None, id="CloudWatch has stopped reporting"),
        pytest.param(180, 0, 0, None, id="the exporter is down"),
        pytest.param(180, 1, 1, None, id="AWS refuses it"),
    ],
)
async def test_sqs_through_cloudwatch_exporter(server, age, up, error, expected):
    server.write(
        *sqs_series(age, queue_name="transcode"),
        now(server, "up", up, job="cloudwatch"),
        now(server, "cloudwatch_exporter_scrape_error", error, job="cloudwatch"),
    )
    reading = await read(recipe_policy("sqs-cloudwatch-exporter"), server.url)
    assert (None if isinstance(reading, Missing) else (reading.depth, reading.in_flight)) == expected


@pytest.mark.parametrize(
    ("age", "waiting", "expected"),
    [(40, 7, (7, 2)), (240, 0, None)],
    ids=["fresh", "no longer scraped"],
)
async def test_sqs_through_yace(server, age, waiting, expected):
    server.write(*sqs_series(age, waiting, dimension_QueueName="transcode"))
    reading = await read(recipe_policy("sqs"), server.url)
    assert (None if isinstance(reading, Missing) else (reading.depth, reading.in_flight)) == expected


async def test_a_gap_in_yace_is_no_data():
    with back_end("prometheus") as server:
        server.write(*sqs_series(1, math.nan, dimension_QueueName="transcode"))
        assert isinstance(await read(recipe_policy("sqs"), server.url), Missing)


async def test_celery_tells_busy_pods_though_rabbitmq_shows_nothing(server):
    busy = {"celery@tasks-6d5f8-aaaaa": 1, "celery@tasks-6d5f8-bbbbb": 0, "celery@tasks-eu-7c9b4-ccccc": 1}
    server.write(
        now(server, "rabbitmq_queue_messages_ready", 0, vhost="/", queue="celery"),
        now(server, "rabbitmq_queue_messages_unacked", 0, vhost="/", queue="celery"),
        *(
            now(server, "flower_worker_number_of_currently_executing_tasks", count, worker=name, pod="flower")
            for name, count in busy.items()
        ),
    )
    reading = await read(recipe_policy("celery"), server.url)
    assert (reading.depth, reading.in_flight_by_pod) == (0, {"tasks-6d5f8-aaaaa": 1, "tasks-6d5f8-bbbbb": 0})


async def test_each_rabbitmq_policy_reads_its_own_queue(server):
    queues = {("/", "thumbnails"): 7, ("imports", "thumbnails"): 30, ("imports", "acme"): 500}
    server.write(
        *(
            now(server, f"rabbitmq_queue_messages_{state}", count + extra, vhost=vhost, queue=queue)
            for (vhost, queue), count in queues.items()
            for state, extra in (("ready", 0), ("unacked", 1))
        )
    )
    single, tenants = sorted((recipe_policy("rabbitmq", n) for n in (0, 1)), key=lambda p: not p.target.name)
    readings = [await read(single, server.url), await read(tenants, server.url, "acme")]
    assert [(each.depth, each.in_flight) for each in readings] == [(7, 8), (500, 501)]
    assert isinstance(await read(tenants, server.url, "on a node that is down"), Missing)
