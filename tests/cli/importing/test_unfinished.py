"""A trigger that no query is known for loses nothing else, and its placeholder cannot run."""

import pytest

from autoscaler.core.model.readings import Missing
from tests.cli.importing.originals import (
    cron,
    external,
    hpa,
    imported,
    piped,
    prometheus,
    scaled_job,
    scaled_object,
    trigger,
)
from tests.support.back_ends import back_end
from tests.support.recipes import read


@pytest.mark.parametrize(
    ("given", "per_worker"),
    [
        (trigger("couchdb", dbName="jobs", queryValue="7", activationQueryValue="2"), 7),
        (trigger("azure-pipelines", poolName="linux", demands="maven"), 1),
        (trigger("temporal", endpoint="shop.a1b2c.tmprl.cloud:7233", taskQueue="a"), 5),
        (trigger("metrics-api", valueLocation="queues.#.size", targetValue="4"), 4),
        (trigger("metrics-api", valueLocation="size", format="xml", targetValue="4"), 4),
        (trigger("solace-event-queue", messageCountTarget="3", messageReceiveRateTarget="9"), 3),
        (trigger("github-runner", owner="us"), 1),
        (trigger("temporal", taskQueueFromEnv="IN_A_SECRET"), 5),
        (trigger("azure-eventhub", unprocessedEventThreshold="30"), 30),
        (trigger("it's {new}", targetValue="2.5"), 2.5),
        (trigger("rabbitmq", queueName="q", mode="MessageRate", value="5"), 5),
        (trigger("rabbitmq", queueName="^(?!dead)", useRegex="true"), 20),
        (trigger("aws-sqs-queue", queueURLFromEnv="IN_A_SECRET", queueLength="3"), 3),
        (trigger("aws-sqs-queue", queueURL="<QUEUE_URL>"), 5),
        (trigger("gcp-pubsub", topicName="a"), 10),
        (trigger("kafka", consumerGroup="g", topic="t", partitionLimitation="0-99999"), 10),
        (prometheus(fields={"metricType": "Value"}), 1),
        (prometheus(threshold="${THRESHOLD}"), 1),
        (prometheus("sum(waiting"), 5),
    ],
)
def test_all_else_is_written_as_a_dry_run(given, per_worker):
    result = imported(scaled_job(given, cron("0 1 * * *", "0 2 * * *", 3), maxReplicaCount=9), code=1)
    policy = result.policy
    assert result.cron_job == imported(scaled_job()).cron_job
    assert (policy.dry_run, policy.max, policy.schedule[0].min) == (True, 9, 3)
    assert (result.out.count("FILL IN"), policy.goal.items_per_worker) == (1, per_worker)
    assert "UNFINISHED" in result.notes
    assert "spec.triggers[0]" in result.notes

    known, unknown = imported(scaled_object(prometheus(), given), code=1).policy.queues
    assert (known.depth, "FILL IN" in unknown.depth) == ("sum(waiting)", True)


@pytest.mark.parametrize(
    ("metric", "per_worker"), [(external(type="Value", value="5"), 1), (external("a.example.com|b"), 30)]
)
def test_an_hpas_metric(metric, per_worker):
    policy = imported(hpa(metric), code=1).policy
    assert (policy.dry_run, policy.goal.items_per_worker) == (True, per_worker)


@pytest.mark.parametrize("others", [(), (prometheus(),)])
def test_the_placeholder_must_be_filled_in_before_the_policy_may_run(others):
    written = imported(scaled_job(trigger("couchdb"), *others), code=1)
    assert "is a placeholder" in piped(written.out, "validate").err + piped(written.out, "validate").out
    live = written.out.replace("dryRun: true", "")
    refusal = piped(live, "validate")
    assert (refusal.code, "is a placeholder" in refusal.out + refusal.err) == (1, True)
    assert piped(live.replace(written.policy.all_queues[0].depth, "sum(a)"), "validate").code == 0


@pytest.mark.parametrize("name", ["prometheus", "victoria-metrics"])
async def test_no_server_gives_the_placeholder_a_value(name):
    with back_end(name) as server:
        reading = await read(imported(scaled_job(trigger("couchdb")), code=1).policy, server.url)
    assert isinstance(reading, Missing)
    assert reading.reason == "QueryRejected"


def test_a_cron_job_of_the_same_name_is_not_replaced():
    result = imported(scaled_job(), {"kind": "CronJob", "metadata": {"name": "work"}})
    assert result.cron_job["metadata"]["name"] == result.policy.target.name == "work-launch"


@pytest.mark.parametrize(
    ("triggers", "depth"),
    [
        ([prometheus()] * 21, "FILL IN"),
        ([trigger("redis", listName="a" * 9000)], "FILL IN"),
        ([prometheus(), cron("0 6 * * *", "0 6 * * *", 2)], "sum(waiting)"),
        ([prometheus(), cron("0 6 30 2 *", "0 7 30 2 *", 2)], "sum(waiting)"),
    ],
)
def test_triggers_that_no_policy_can_hold_do_not_lose_the_cron_job(triggers, depth):
    result = imported(scaled_job(*triggers), code=1)
    assert result.cron_job == imported(scaled_job()).cron_job
    assert (result.policy.dry_run, depth in result.policy.queue.depth) == (True, True)
    assert "would be invalid" in result.notes
