"""The queries of the triggers that have no recipe, on series written as each exporter's source emits them."""

import pytest

from autoscaler.core.model.readings import Missing
from tests.cli.importing.originals import imported, scaled_object, trigger
from tests.support.back_ends import back_end
from tests.support.recipes import read


def backlog(value, **labels):
    usual = {"namespace": "default", "taskqueue": "send_mail", "task_type": "Activity", "partition": "0"}
    return "approximate_backlog_count", usual | labels, value


def github_job(number, status, labels, repo="app"):
    job = {"job": "github", "identifier": number, "owner": "Acme", "repo": repo, "labels": labels}
    return "github_workflow_job_status", job, status


def service_bus(kind, value, **labels):
    return f"servicebus_{kind}_active_messages", {"job": "servicebus", **labels}, value


SERIES = [
    backlog(1),
    backlog(2, partition="1"),
    backlog(4, task_type="Workflow"),
    backlog(8, worker_deployment_name="mail", worker_build_id="v1_2"),
    backlog(100, partition="__sticky__"),
    backlog(16, namespace="default", exported_namespace="shop-eu", taskqueue="send-mail"),
    github_job(1, 1, "self-hosted,GPU"),
    github_job(2, 1, "gpu", repo="docs"),
    github_job(3, 3, "linux,gpu"),
    github_job(4, 4, "gpu"),
    github_job(5, 1, "gpu,arm64"),
    github_job(6, 1, "gpu-large"),
    ("azure_devops_agentpool_info", {"agentPoolID": "9", "agentPoolName": "Linux agents"}, 1),
    ("azure_devops_agentpool_queue_length", {"agentPoolID": "9"}, 3),
    ("azure_devops_agentpool_queue_length", {"agentPoolID": "10"}, 99),
    service_bus("subscription", 5, topic_name="orders", name="pack"),
    service_bus("subscription", 99, topic_name="orders", name="bill"),
    service_bus("subscription", 99, topic_name="returns", name="pack"),
    service_bus("queue", 2, name="in-eu"),
    service_bus("queue", 6, name="in-us"),
    ("stackdriver_cloud_tasks_queue_cloudtasks_googleapis_com_queue_depth", {"queue_id": "a"}, 11),
    ("activemq_queue_queue_size", {"destination": "a"}, 12),
    ("artemis_message_count", {"broker": "b", "address": "a", "queue": "a"}, 10),
    ("tube_current_jobs_ready", {"job": "beanstalkd", "tube": "a"}, 1),
    ("tube_current_jobs_reserved", {"job": "beanstalkd", "tube": "a"}, 2),
    ("tube_current_jobs_delayed", {"job": "beanstalkd", "tube": "a"}, 4),
    ("ibmmq_queue_depth", {"queue": "APP.A"}, 3),
    ("ibmmq_queue_depth", {"queue": "APP.B"}, 5),
    ("solace_queue_spool_usage_msgs", {"vpn_name": "v", "queue_name": "a"}, 13),
    ("mongodb_work_workers", {"server": "main"}, 14),
    ("json_work_workers", {}, 15),
    ("servicebus_up", {"job": "servicebus"}, 1),
    ("current_tubes", {"job": "beanstalkd"}, 2),
    *(("up", {"job": job}, 1) for job in ("github", "stackdriver")),
]
RUNNER = {"owner": "acme", "runnerScope": "org", "labels": "gpu"}
# A trigger, the items waiting and in flight, and the items for each worker.
CASES = [
    (trigger("temporal", taskQueue="send-mail"), (15, None, 5)),
    (trigger("temporal", taskQueue="send-mail", queueTypes="workflow, nexus"), (4, None, 5)),
    (trigger("temporal", taskQueue="send-mail", namespace="shop-eu", targetQueueSize="2"), (16, None, 2)),
    (
        trigger(
            "temporal", taskQueue="send-mail", workerDeploymentName="mail", workerDeploymentBuildId="v1.2"
        ),
        (8, None, 5),
    ),
    (trigger("github-runner", **RUNNER), (2, 1, 1)),
    (trigger("github-runner", **RUNNER, repos="app,web"), (1, 1, 1)),
    (trigger("github-runner", **RUNNER, noDefaultLabels="true"), (1, 0, 1)),
    (trigger("github-runner", **RUNNER, repos="idle"), (0, 0, 1)),
    (trigger("azure-pipelines", poolName="linux agents"), (3, None, 1)),
    (trigger("azure-pipelines", poolID="9"), (3, None, 1)),
    (trigger("azure-servicebus", topicName="Orders", subscriptionName="pack"), (5, 0, 5)),
    (trigger("azure-servicebus", queueName="in-.*", useRegex="true", operation="avg"), (4, 0, 5)),
    (trigger("azure-servicebus", queueName="in", useRegex="true"), (0, 0, 5)),
    (trigger("gcp-cloudtasks", queueName="a"), (11, 0, 100)),
    (trigger("activemq", destinationName="a"), (12, 0, 10)),
    (trigger("artemis-queue", queueName="a", brokerName="b"), (0, 0, 10)),  # KEDA wakes it above 10.
    (trigger("artemis-queue", queueName="a", activationQueueLength="0"), (10, 0, 10)),
    (trigger("beanstalkd", tube="a", value="3"), (1, 2, 3)),
    (trigger("beanstalkd", tube="a", value="3", includeDelayed="true"), (5, 2, 3)),
    (trigger("beanstalkd", tube="unused", value="3"), (0, 0, 3)),
    (trigger("ibmmq", queueName="APP.A, APP.B"), (5, None, 20)),
    (trigger("ibmmq", queueNames="APP.A,APP.B", operation="sum"), (8, None, 20)),
    (trigger("solace-event-queue", messageVpn="v", queueName="a", messageCountTarget="4"), (13, 0, 4)),
    (trigger("mongodb", dbName="a", collection="a", query='{"a": 1}', queryValue="7"), (14, None, 7)),
    (trigger("metrics-api", url="http://a", valueLocation="a", targetValue="8"), (15, None, 8)),
]


@pytest.mark.parametrize("name", ["prometheus", "victoria-metrics"])
async def test_each_reads_its_own_queue_and_is_no_data_without_its_exporter(name):
    results = [imported(scaled_object(given)) for given, _ in CASES]
    assert not [each.notes for each in results if each.policy.dry_run or "unknown" in each.notes]
    with back_end(name) as server:
        for result in results:
            assert isinstance(await read(result.policy, server.url), Missing)
        server.write(*((metric, labels, {server.delay + 1: value}) for metric, labels, value in SERIES))
        for (given, expected), result in zip(CASES, results, strict=True):
            reading = await read(result.policy, server.url)
            assert (reading.depth, reading.in_flight, result.policy.goal.items_per_worker) == expected, given
