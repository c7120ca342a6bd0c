"""Where KEDA does what its fields do not show, a policy does the same, or a note says that it does not."""

import json
import re

import pytest
import yaml

from autoscaler.core.model.readings import Reading
from autoscaler.promql import terms
from tests.cli.importing.originals import cron, hpa, imported, prometheus, scaled_job, scaled_object, trigger
from tests.support.deciding import Loop, deployment_target
from tests.support.recipes import recipe_policy

FALLBACK = {"failureThreshold": 3, "replicas": 6}


@pytest.mark.parametrize(
    ("given", "may_vanish"),
    [
        (prometheus(), True),
        (trigger("aws-sqs-queue", queueURL="a"), True),
        (trigger("redis-streams", stream="a", consumerGroup="g", lagCount="5"), True),
        (trigger("gcp-pubsub", subscriptionName="a", valueIfNull="0"), True),
        (trigger("kafka", consumerGroup="g"), True),
        (trigger("temporal", taskQueue="a"), True),
        (prometheus("(sum(a) or vector(0)) + sum(b)"), True),
        (prometheus("sum(a) / sum(b) or vector(0)"), True),
        (prometheus("sum(a) + sum(b) OR on() vector(0) # idle"), False),
        (prometheus(ignoreNullValues="F"), False),
        (prometheus(ignoreNullValues="false"), False),
        (prometheus("sum(waiting) or vector(0)"), False),
        (trigger("redis", listName="a"), False),
    ],
)
def test_a_fallback_runs_no_workers_for_a_queue_that_is_only_idle(given, may_vanish):
    result = imported(scaled_object(given, fallback=FALLBACK))
    assert (result.policy.dry_run, "6 idle workers" in result.notes) == (may_vanish, may_vanish)


def redis(**where):
    return trigger("redis", listName="jobs", **where)


def rabbitmq(host):
    return trigger("rabbitmq", queueName="jobs", host=host)


def two(first, second, namespaces=("media", "media")):
    return imported(
        scaled_job(first, metadata={"name": "a", "namespace": namespaces[0]}),
        scaled_object(second, metadata={"name": "b", "namespace": namespaces[1]}),
    )


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (redis(address="a:6379"), redis(address="b:6379")),
        (redis(host="a", port="6379"), redis(host="a", port="6380")),
        (redis(addressFromEnv="A"), redis(addressFromEnv="B")),
        (redis(addresses="s:26379", sentinelMaster="a"), redis(addresses="s:26379", sentinelMaster="b")),
        (rabbitmq("amqp://a"), rabbitmq("amqp://b")),
        [trigger("rabbitmq", {"authenticationRef": {"name": name}}, queueName="jobs") for name in "ab"],
        [trigger("kafka", bootstrapServers=name, consumerGroup="g", topic="t") for name in "ab"],
        [
            trigger("nats-jetstream", natsServerMonitoringEndpoint=name, stream="s", consumer="c")
            for name in "ab"
        ],
        [trigger("aws-sqs-queue", queueURL="jobs", awsRegion=name) for name in ("eu-west-1", "us-east-1")],
        [
            trigger("aws-sqs-queue", queueURL=f"https://sqs.eu-west-1.amazonaws.com/{n * 12}/jobs")
            for n in "12"
        ],
        [trigger("gcp-pubsub", subscriptionName=f"projects/{name}/subscriptions/jobs") for name in "ab"],
        [trigger("azure-servicebus", queueName="jobs", connectionFromEnv=name) for name in "AB"],
        [trigger("gcp-pubsub", subscriptionName="jobs", credentialsFromEnv=name) for name in "AB"],
        [trigger("azure-servicebus", topicName="t", subscriptionName="s", namespace=name) for name in "ab"],
        [trigger("azure-pipelines", poolID="1", organizationURL=f"https://example.com/{n}") for n in "ab"],
        [trigger("temporal", taskQueue="jobs", endpoint=f"{name}:7233") for name in "ab"],
        [trigger("beanstalkd", tube="jobs", value="1", server=f"{name}:11300") for name in "ab"],
        [trigger("postgresql", host=name, query="SELECT 1", targetQueryValue="1") for name in "ab"],
    ],
)
def test_queues_of_one_name_on_two_servers_are_read_apart(first, second):
    for result in (two(first, second), imported(scaled_object(first, second))):
        one, other = (queue for policy in result.policies for queue in policy.all_queues)
        assert one.depth != other.depth
        for queue in (one, other):
            job = queue.depth.partition('job="')[2].partition('"')[0]
            assert not job or f'job="{job}"' in result.notes


def test_a_short_host_name_means_a_server_in_the_objects_own_namespace():
    result = two(redis(address="redis:6379"), redis(address="redis:6379"), ("staging", "live"))
    assert [each.queue.heartbeat for each in result.policies] == [
        'up{job="redis.staging"}',
        'up{job="redis.live"}',
    ]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (redis(address="redis:6379"), redis(host="redis.media.svc.cluster.local", port="6379")),
        (rabbitmq("amqp://a:${PASSWORD}@rabbit:5672/"), rabbitmq("http://rabbit.media:15672")),
    ],
)
def test_one_server_under_two_spellings_is_one(first, second):
    result = two(first, second)
    assert len({policy.queue.depth for policy in result.policies}) == 1
    assert "several brokers" not in result.notes


def growing(rules, **spec):
    return scaled_object(advanced={"horizontalPodAutoscalerConfig": {"behavior": {"scaleUp": rules}}}, **spec)


@pytest.mark.parametrize(
    ("original", "woken"),
    [
        (growing({"stabilizationWindowSeconds": 300}), 4),
        (growing({"stabilizationWindowSeconds": 300}, idleReplicaCount=0, minReplicaCount=2), 4),
        (growing({"selectPolicy": "Disabled"}), 1),
    ],
)
def test_the_first_item_wakes_a_scaled_object_at_once(original, woken):
    result = imported(original)
    loop = Loop(result.policy, deployment_target(0))
    assert loop.step(Reading(0, loop.now, loop.now, 0)) == 0
    assert loop.step(Reading(20, loop.now + 15, loop.now + 15, 0), after=15) == woken
    assert "behavior.scaleUp" in result.notes


def test_an_hpa_keeps_its_window_at_zero():
    behavior = {"scaleUp": {"stabilizationWindowSeconds": 300}}
    assert imported(hpa(minReplicas=0, behavior=behavior)).policy.scale_up.stabilize == 300


@pytest.mark.parametrize(
    ("original", "interval"),
    [
        (scaled_object(pollingInterval=300), 15),
        (scaled_object(pollingInterval=300, minReplicaCount=1), 15),
        (scaled_object(pollingInterval=5, minReplicaCount=1), 15),
        (scaled_object(prometheus(fields={"useCachedMetrics": True}), pollingInterval=300), 300),
        (scaled_job(pollingInterval=300), 300),
    ],
)
def test_a_queue_is_read_as_often_as_it_was(original, interval):
    assert imported(original).policy.interval == interval


@pytest.mark.parametrize(
    ("restart", "given", "limit"),
    [("Never", {}, 6), ("Never", {"backoffLimit": 0}, 0), ("OnFailure", {}, None)],
)
def test_a_job_is_retried_as_often_as_it_was(restart, given, limit):
    original = scaled_job(job=given)
    original["spec"]["jobTargetRef"]["template"]["spec"]["restartPolicy"] = restart
    assert imported(original).cron_job["spec"]["jobTemplate"]["spec"].get("backoffLimit") == limit


def test_labels_that_keda_excluded_or_a_tool_prunes_by_stay_off_the_jobs():
    pruning = ("tanka.dev/environment", "applyset.kubernetes.io/part-of", "objectset.rio.cattle.io/hash")
    metadata = {
        "labels": dict.fromkeys(("team", "release", "tier", *pruning), "a"),
        "annotations": {
            "scaledjob.keda.sh/job-excluded-labels": "release,tier",
            "helm.sh/hook": "post-install",
        },
    }
    result = imported(scaled_job(metadata=metadata))
    assert result.cron_job["spec"]["jobTemplate"]["metadata"] == {"labels": {"team": "a"}}
    assert set(result.cron_job["metadata"]["labels"]) == {"team", "release", "tier"}
    assert all(label in result.notes and label not in result.out for label in pruning)
    assert "unknown" not in result.notes


@pytest.mark.parametrize(
    ("value", "is_paused"),
    [
        *((value, True) for value in ("no", "", None, "off", "fAlse", " false", "T")),
        ("0", False),
        ("F", False),
    ],
)
def test_a_pause_that_keda_cannot_read_is_a_pause(value, is_paused):
    metadata = {"annotations": {"autoscaling.keda.sh/paused": value}}
    assert ("annotations" in imported(scaled_job(metadata=metadata)).cron_job["metadata"]) == is_paused
    assert imported(scaled_object(metadata=metadata)).policy.dry_run == is_paused


def test_a_pause_of_both_ways_is_a_whole_one():
    both = {f"autoscaling.keda.sh/paused-scale-{way}": "true" for way in ("in", "out")}
    assert "batch-autoscaler/paused=true" in imported(scaled_object(metadata={"annotations": both})).notes


def test_forced_activation_keeps_a_worker():
    forced = {"annotations": {"autoscaling.keda.sh/force-activation": "true"}}
    assert imported(scaled_object(metadata=forced)).policy.min == 1


def test_lists_that_add_up_to_waiting_and_running_items_start_no_second_job():
    lists = (trigger("redis", listName=name, listLength="1") for name in ("wait", "active"))
    policy = imported(scaled_job(*lists, scalingStrategy={"multipleScalersCalculation": "sum"})).policy
    assert ([queue.in_flight for queue in policy.queues], policy.tolerance) == (["vector(0)"] * 2, 0)


def test_a_sql_trigger_gets_the_recipes_query_and_an_entry_for_the_exporter():
    given = trigger("postgresql", query='SELECT count(*) FROM "a" -- all;', targetQueryValue="1.5")
    result = imported(scaled_job(given, metadata={"name": "tasks"}))
    assert terms(result.policy.queue.depth) == terms(recipe_policy("postgresql").queue.depth)
    assert result.policy.goal.items_per_worker == 1.5
    entry = yaml.safe_load(re.search(r"\{name: .*", result.notes)[0])
    assert (entry["name"], entry["values"]) == ("tasks", ["waiting", "read_at"])
    assert entry["query"].startswith('SELECT (SELECT count(*) FROM "a" -- all\n) AS waiting, extract(')


def entry_of(given):
    result = imported(scaled_job(given, metadata={"name": "tasks"}))
    return result.policy.queue.depth, yaml.safe_load(re.search(r"add this to .*?: (\{.*)", result.notes)[1])


def test_a_mongodb_trigger_gets_an_aggregation_that_gives_0_for_no_document():
    given = trigger("mongodb", dbName="app", collection="jobs", query='{"state":\n"new"}', queryValue="2")
    depth, entry = entry_of(given)
    assert json.loads(entry["pipeline"]) == [{"$match": {"state": "new"}}, {"$count": "waiting"}]
    [metric] = entry["metrics"]
    assert (entry["database"], entry["collection"], depth) == ("app", "jobs", f"max({metric['name']})")
    assert (metric["value"], metric["overrideEmpty"], metric["emptyValue"]) == ("waiting", True, 0)


def test_a_metrics_api_trigger_gets_a_module_and_its_url_is_not_repeated():
    given = trigger("metrics-api", url="http://a/?key=hidden", valueLocation="queues.0.size", targetValue="2")
    depth, entry = entry_of(given)
    [metric] = entry["tasks"]["metrics"]
    assert (metric["path"], depth) == ("{.queues[0].size}", f"max({metric['name']})")
    assert "hidden" not in imported(scaled_job(given)).notes


@pytest.mark.parametrize("word", ["Accurate", "fast"])
def test_a_strategy_that_keda_does_not_know_is_its_default(word):
    strategy = {"strategy": word, "multipleScalersCalculation": "Sum"}
    result = imported(scaled_job(prometheus(), prometheus("b"), scalingStrategy=strategy))
    assert result.policy == imported(scaled_job(prometheus(), prometheus("b"))).policy
    assert result.notes.count("as it was to KEDA") == 2


def test_a_redis_key_is_given_to_the_exporter_as_that_reads_it():
    assert "=db0=a%2Cb%3Dc%2B:{d}," in imported(scaled_job(trigger("redis", listName="a,b=c+:{d}"))).notes


@pytest.mark.parametrize(
    ("start", "end", "differs"),
    [
        ("0 9 * * MON-FRI", "0 18 * * *", True),  # KEDA keeps it open from Friday to Sunday evening.
        ("0 22 * * 1-5", "0 6 * * 1-5", False),
        ("*/15 9 * * *", "0 18 * * *", True),
        ("0 22 * * fri", "0 6 * * mon", False),
        ("0 0 1 12 *", "0 0 2 1 *", False),
    ],
)
def test_a_window_whose_starts_and_ends_do_not_take_turns_gets_a_note(start, end, differs):
    assert ("take turns" in imported(scaled_object(cron(start, end, 2))).notes) == differs


@pytest.mark.parametrize(("labels", "is_refused"), [({}, True), ({"kueue.x-k8s.io/queue-name": "a"}, False)])
def test_a_suspended_template_is_launched_only_for_kueue(labels, is_refused):
    result = imported(scaled_job(job={"suspend": True}, metadata={"labels": labels}))
    assert (result.policy.dry_run, "launches nothing" in result.notes) == (is_refused, is_refused)
