"""The recipes' queries on real back ends, with series written as each exporter's source emits them."""

import math
import time

import pytest
from msgspec.structs import replace

from autoscaler.core.model.readings import Missing
from tests.cli.importing.originals import imported, scaled_object, trigger
from tests.support.back_ends import ENDED, back_end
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
        pytest.param((0, 90, None), 10, id="no leader"),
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


def kafka_trigger(**metadata):
    given = trigger("kafka", consumerGroup="indexer", topic="documents", **metadata)
    return imported(scaled_object(given)).policy


@pytest.mark.parametrize("committed", [None, -1], ids=["a new group", "no commit"])
async def test_a_full_topic_starts_workers_for_a_group_with_no_commit(server, committed):
    server.write(*kafka_series(server, [(500, committed, 3000), (0, committed, 0)]))
    for policy, depth in (
        (recipe_policy("kafka"), 2500),
        (kafka_trigger(), 2),  # It will start at the newest offsets.
        (kafka_trigger(scaleToZeroOnInvalidOffset="true"), 0),
    ):
        reading = await read(policy, server.url)
        assert reading.depth == depth
        assert bool(Loop(policy, deployment_target(0), now=reading.read_at).step(reading)) == bool(depth)


async def test_a_group_that_the_exporter_fails_to_look_up_is_not_a_new_one(server):
    group = {"topic": "documents", "partition": 0, "consumergroup": "indexer", "instance": "a"}
    history = dict.fromkeys(range(400, 100, -15), 9000) | {100: ENDED}
    server.write(
        *kafka_series(server, [(0, None, 9000)]), ("kafka_consumergroup_current_offset", group, history)
    )
    assert isinstance(await read(recipe_policy("kafka"), server.url), Missing)


async def figures(policy, server):
    reading = await read(policy, server.url)
    return None if isinstance(reading, Missing) else (reading.depth, reading.in_flight, reading.oldest_age)


async def test_pubsub_is_as_old_as_its_samples_and_no_data_while_the_exporter_fails(server):
    name, policy = (
        "stackdriver_pubsub_subscription_pubsub_googleapis_com_subscription_",
        recipe_policy("pubsub"),
    )
    server.write(
        (f"{name}num_undelivered_messages", {"subscription_id": "uploads"}, {240: 99, 180: 7}),
        (f"{name}oldest_unacked_message_age", {"subscription_id": "uploads"}, {180: 50}),
        now(server, "up", 1, job="stackdriver"),
    )
    reading = await read(policy, server.url)
    assert await figures(policy, server) == (7, 0, 50)
    assert reading.read_at - reading.sampled_at > 200  # More than the samples' age, or the lag, alone.
    server.write(now(server, "stackdriver_monitoring_last_scrape_error", 1, job="stackdriver"))
    assert await figures(policy, server) is None


async def test_azures_queues_are_no_data_while_promitor_repeats_itself(server):
    bus, storage = "azure_service_bus_active_messages", "azure_storage_queue_messages"
    server.write(
        now(server, bus, 7, instance_name="shop", entity_name="orders"),
        now(server, bus, 99, instance_name="staging", entity_name="orders"),
        now(server, storage, 3, instance_name="shop", queue_name="invoices"),
        now(server, "azure_storage_queue_oldest_seconds", 50, instance_name="shop", queue_name="invoices"),
    )
    policies = recipe_policy("azure-service-bus"), recipe_policy("azure-storage-queue")
    assert [await figures(each, server) for each in policies] == [(7, 0, None), (3, 0, 50)]
    server.write(*(now(server, "promitor_scrape_error", 1, metric_name=name) for name in (bus, storage)))
    assert [await figures(each, server) for each in policies] == [None, None]


async def test_jetstream_is_read_from_the_consumers_leader_alone(server):
    def consumer(is_leader, pending):
        labels = {"account": "$G", "stream_name": "ORDERS", "consumer_name": "pack"}
        for name, value in (("pending", pending), ("ack_pending", 2)):
            yield now(server, f"nats_consumer_num_{name}", value, is_consumer_leader=is_leader, **labels)

    server.write(*consumer("false", 0))
    assert await figures(recipe_policy("nats-jetstream"), server) is None
    server.write(*consumer("true", 7))
    assert await figures(recipe_policy("nats-jetstream"), server) == (7, 2, None)


async def test_what_is_imported_of_redis_streams_and_pulsar(server):
    stream, topic = {"job": "redis", "db": "db0", "stream": "s"}, "persistent://a/b/c"
    server.write(
        now(server, "up", 1, job="redis"),
        now(server, "redis_stream_length", 50, **stream),
        now(server, "redis_stream_group_messages_pending", 2, group="g", **stream),
        now(server, "redis_stream_group_lag", 7, group="g", **stream),
        *(
            now(server, "pulsar_subscription_back_log", 4, topic=topic + end, subscription="s")
            for end in ("-partition-0", "-partition-1", "-other")
        ),
    )
    for given, depth in (
        (trigger("redis-streams", stream="s"), 50),
        (trigger("redis-streams", stream="s", consumerGroup="g"), 2),
        (trigger("redis-streams", stream="s", consumerGroup="g", lagCount="5"), 7),
        (trigger("redis-streams", stream="s", consumerGroup="new", lagCount="5"), 50),
        (trigger("pulsar", topic=topic, subscription="s"), 8),
    ):
        assert (await read(imported(scaled_object(given)).policy, server.url)).depth == depth


@pytest.mark.parametrize(
    ("version", "empty"),
    [("v1.45.0", None), ("v1.72.1", None), ("v1.73.0", 0), ("1.88.0", 0), ("v1.100.0", 0), ("v2.0.0", 0)],
)
async def test_a_redis_list_without_a_series_is_empty_only_if_its_exporter_omits_those(
    server, version, empty
):
    policies = recipe_policy("redis"), imported(scaled_object(trigger("redis", listName="render"))).policy

    async def depths():
        return [getattr(await read(each, server.url), "depth", None) for each in policies]

    server.write(
        now(server, "redis_exporter_build_info", 1, job="redis", version=version),
        now(server, "up", 1, job="redis"),
    )
    assert await depths() == [empty, empty]
    server.write(now(server, "redis_key_size", 7, job="redis", db="db0", key="render"))
    assert await depths() == [7, 7]
    server.write(now(server, "redis_up", 0, job="redis"))
    assert await depths() == [None, None]


async def test_postgresql_is_no_data_once_its_exporter_repeats_itself(server):
    for instance, age, expected in (("stuck", 60, None), ("working", 5, (7, 7, 7))):
        columns = dict.fromkeys(("waiting", "running", "oldest_age"), 7)
        columns["read_at"] = time.time() - server.delay - age
        server.write(*(now(server, "sql_tasks", v, col=k, instance=instance) for k, v in columns.items()))
        assert await figures(recipe_policy("postgresql"), server) == expected


def sqs_series(age, waiting=7, **labels):
    for state, value in (("visible", waiting), ("not_visible", 2)):
        yield f"aws_sqs_approximate_number_of_messages_{state}_maximum", labels, {age + 60: 99, age: value}
    yield "aws_sqs_approximate_age_of_oldest_message_maximum", labels, {age: 50}


@pytest.mark.parametrize(
    ("age", "up", "error", "expected"),
    [
        pytest.param(660, 1, 0, (7, 2, 50), id="the default delay"),
        pytest.param(180, 1, 0, (7, 2, 50), id="the recipe's delay"),
        pytest.param(40, 1, 0, (7, 2, 50), id="without timestamps"),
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
    assert await figures(recipe_policy("sqs-cloudwatch-exporter"), server) == expected


@pytest.mark.parametrize(
    ("age", "waiting", "expected"),
    [(40, 7, (7, 2, 50)), (240, 0, None)],
    ids=["fresh", "no longer scraped"],
)
async def test_sqs_through_yace(server, age, waiting, expected):
    server.write(*sqs_series(age, waiting, dimension_QueueName="transcode"))
    assert await figures(recipe_policy("sqs"), server) == expected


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
