"""Each of KEDA's triggers keeps its meaning."""

import datetime

import pytest

from autoscaler.core.model.readings import Reading
from autoscaler.promql import terms
from tests.cli.importing.originals import cron, imported, prometheus, scaled_job, scaled_object, trigger
from tests.support.back_ends import back_end
from tests.support.deciding import Loop, deployment_target
from tests.support.recipes import read, recipe_policy


@pytest.mark.parametrize(
    ("recipe", "given", "per_worker"),
    [
        ("rabbitmq", trigger("rabbitmq", host="amqp://rabbit:5672/", queueName="thumbnails"), 20),
        ("redis", trigger("redis", address="redis:6379", listName="render"), 5),
        ("sqs", trigger("aws-sqs-queue", queueURL="https://sqs.example.com/123/transcode"), 5),
        (
            "kafka",
            trigger("kafka", consumerGroup="indexer", topic="documents", offsetResetPolicy="earliest"),
            10,
        ),
        ("pubsub", trigger("gcp-pubsub", subscriptionName="uploads"), 10),
        ("azure-service-bus", trigger("azure-servicebus", namespace="shop", queueName="orders"), 5),
        (
            "azure-storage-queue",
            trigger("azure-queue", connection="AccountName=shop;", queueName="invoices"),
            5,
        ),
        ("nats-jetstream", trigger("nats-jetstream", account="$G", stream="ORDERS", consumer="pack"), 10),
    ],
)
def test_a_broker_gets_its_recipes_queries_and_kedas_default_target(recipe, given, per_worker):
    def described(queue):
        fields = {name: terms(query) for name, query in queue.queries().items()}
        fields.pop("oldestAge", None)  # No trigger has it.
        if recipe == "redis":
            fields.pop("inFlight", None)  # KEDA knows no second list.
        return fields, queue.lag, queue.max_age, queue.on_missing_series

    result = imported(scaled_object(given))
    recipes = [recipe_policy(recipe, number) for number in range(2 if recipe == "rabbitmq" else 1)]
    assert described(result.policy.queue) in [described(each.queue) for each in recipes]
    assert result.policy.goal.items_per_worker == per_worker
    assert f"deploy/examples/{recipe}.yaml" in result.notes


@pytest.mark.parametrize(
    ("metadata", "labels"),
    [
        ({"host": "amqp://rabbit:5672"}, 'vhost="/",queue="q"'),
        ({"host": "amqp://user:p/a@ss@rabbit/media?heartbeat=5"}, 'vhost="media",queue="q"'),
        ({"host": "https://rabbit/prefix/%2F"}, 'vhost="/",queue="q"'),
        ({"host": "amqp://rabbit/a", "vhostName": "b"}, 'vhost="b",queue="q"'),
        ({"hostFromEnv": "UNKNOWN"}, 'queue="q"'),
        ({"queueName": 'a"}\\'}, r'queue="a\"}\\"'),
    ],
)
def test_rabbitmqs_vhost(metadata, labels):
    policy = imported(scaled_object(trigger("rabbitmq", **{"queueName": "q"} | metadata))).policy
    assert policy.queue.depth == f"sum(rabbitmq_queue_messages_ready{{{labels}}})"


@pytest.mark.parametrize(
    "given",
    [
        trigger("rabbitmq", queueName="q", protocol="http", excludeUnacknowledged="true"),
        trigger("aws-sqs-queue", queueURL="q", scaleOnInFlight=False),
    ],
)
def test_items_in_flight_that_keda_left_out_stay_out(given):
    assert imported(scaled_object(given)).policy.queue.in_flight is None


def test_variables_come_from_the_workload_and_its_config_maps():
    container = {
        "name": "app",
        "envFrom": [{"prefix": "APP_", "configMapRef": {"name": "settings"}}],
        "env": [{"name": "TOPIC", "valueFrom": {"configMapKeyRef": {"name": "settings", "key": "t"}}}],
    }
    pod = {"spec": {"containers": [{"name": "sidecar"}, container]}}
    deployment = {"kind": "Deployment", "metadata": {"name": "work"}, "spec": {"template": pod}}
    settings = {"kind": "ConfigMap", "metadata": {"name": "settings"}, "data": {"GROUP": "g1", "t": "t1"}}
    original = scaled_object(
        trigger("kafka", consumerGroupFromEnv="APP_GROUP", topicFromEnv="TOPIC"),
        scaleTargetRef={"name": "work", "envSourceContainerName": "app"},
    )
    assert 'consumergroup="g1",topic="t1"' in imported(original, deployment, settings).policy.queue.depth
    assert "consumerGroup is not in the input" in imported(original, code=1).notes


def size_at(policy, hour, depth=0):
    now = datetime.datetime(2030, 1, 7, hour, tzinfo=datetime.UTC).timestamp()
    return Loop(policy, deployment_target(0), now=now).step(Reading(depth, now, now, 0))


def test_the_highest_open_window_holds_within_the_bounds():
    windows = (
        cron("0 6 * * *", "0 20 * * *", 1),
        cron("0 9 * * *", "0 12 * * *", 8),
        cron("0 11 * * *", "0 13 * * *", 99),
    )
    policy = imported(scaled_object(prometheus(), *windows, minReplicaCount=2, maxReplicaCount=30)).policy
    assert [size_at(policy, hour) for hour in (5, 7, 10, 11, 12, 14, 21)] == [2, 2, 8, 30, 30, 2, 2]
    assert size_at(policy, 10, depth=100) == 20


def test_cron_triggers_alone():
    policy = imported(scaled_object(cron("0 22 * * *", "0 6 * * *", 3))).policy
    assert [size_at(policy, hour) for hour in (23, 3, 7)] == [3, 3, 0]


def test_a_policy_that_lacks_a_cpu_trigger_only_reports():
    result = imported(scaled_object(prometheus(), trigger("cpu", {"metricType": "Utilization"}, value="60")))
    assert result.policy.dry_run
    assert "DRY RUN" in result.notes
    assert "spec.triggers[1]" in result.notes


def test_one_prometheus_is_the_default_source_and_tenants_get_one_each():
    assert imported(scaled_object(prometheus(), prometheus("b"))).policy.queues[1].source == "default"
    tenants = (prometheus(customHeaders=f"X-Scope-OrgID={name}") for name in "aba")
    result = imported(scaled_object(*tenants))
    assert [queue.source for queue in result.policy.queues] == ["prometheus", "prometheus-2", "prometheus"]
    assert "sources.prometheus-2, with url http://prometheus:9090, and headers" in result.notes


def modified(formula, **more):
    triggers = prometheus("a", {"name": "a"}), prometheus("b # the other", {"name": "b"}, threshold=None)
    return scaled_object(
        *triggers, advanced={"scalingModifiers": {"formula": formula, "target": "2", **more}}
    )


@pytest.mark.parametrize("formula", ["a > 2 ? a : b", "max(a, b)", "a + c", "a ** 2", "(" * 250, "7"])
def test_a_formula_that_is_more_than_arithmetic_is_left_to_fill_in(formula):
    result = imported(modified(formula), code=1)
    assert "scalingModifiers.formula: its b is sum(b)" in result.notes
    assert ("FILL IN" in result.policy.queue.depth, result.policy.goal.items_per_worker) == (True, 2)


async def test_what_the_queries_give_on_a_real_prometheus():
    def lag(partition, value):
        labels = {"consumergroup": "g", "topic": "t", "partition": partition}
        return [("kafka_consumergroup_lag", labels, value), ("kafka_consumergroup_current_offset", labels, 1)]

    series = [("a", {"x": "1"}, 4), ("b", {"y": "2"}, 10), *lag(0, 1), *lag(1, 20), *lag(2, 300)]
    for queue, ready in (("eu.in", 3), ("us.in.slow", 8), ("eu-in", 100)):
        series += [
            (f"rabbitmq_queue_messages_{state}", {"queue": queue}, ready) for state in ("ready", "unacked")
        ]
    series += [("up", {"job": "rabbitmq"}, 1), ("kafka_topic_partitions", {"topic": "t"}, 3)]
    cases = [
        (modified("a - b"), 0),
        (modified("-a + b"), 6),
        (scaled_object(prometheus("sum(a) - sum(b)")), 0),
        (scaled_object(trigger("rabbitmq", queueName="^US", useRegex="true")), 8),
        (scaled_object(trigger("rabbitmq", queueName="no such", useRegex="true")), 0),
        (scaled_object(trigger("apache-kafka", consumerGroup="g", topic="t,u")), 321),
        (modified("(a + float(b)) / 2"), 7),
        (modified("a - b / 5", activationTarget="2"), 0),
        (scaled_job(prometheus("a # waiting", activationThreshold="4")), 0),
        (scaled_object(prometheus("a", activationThreshold="3.5")), 4),
        (scaled_object(prometheus("a", activationThreshold="9"), minReplicaCount=1), 4),
        (scaled_object(trigger("kafka", consumerGroup="g", topic="t", partitionLimitation="1-2")), 320),
        (scaled_object(trigger("kafka", consumerGroup="g")), 321),
        (scaled_object(trigger("rabbitmq", queueName=r"\.in", useRegex="true", operation="max")), 8),
        (scaled_object(cron("0 1 * * *", "0 2 * * *", 1)), 0),
    ]
    with back_end("prometheus") as server:
        server.write(*((name, labels, {1: value}) for name, labels, value in series))
        readings = [await read(imported(original).policy, server.url) for original, _ in cases]
    assert [(each.depth, each.gap) for each in readings] == [(depth, None) for _, depth in cases]
