"""The recipes from zero and back to zero, with real brokers, exporters and workers on a 15 s scrape."""

import functools
import os

import pytest

from autoscaler.core.model.readings import Missing
from tests import support
from tests.support.recipes import objects_of, pod_template, read, recipe_policy

pytestmark = pytest.mark.timeout(480)
by_flag = pytest.mark.skipif(not os.environ.get("ALL_RECIPES"), reason="make test-node ALL_RECIPES=1")
eventually = functools.partial(support.eventually, timeout=120, interval=0.5)

CELERY = """
from celery import Celery
app = Celery(broker=f"amqp://worker:change-me@{HOST}//")
for item in ITEMS:
    app.send_task("handle", [item])
"""
RQ = """
import redis, rq
for item in ITEMS:
    rq.Queue("exports", connection=redis.Redis(HOST)).enqueue("work.handle", item)
"""
PIKA = """
import time
import pika
with pika.BlockingConnection(pika.URLParameters(f"amqp://worker:change-me@{HOST}")) as connection:
    channel = connection.channel()
    channel.queue_declare("thumbnails", durable=True)
    for item in ITEMS:
        channel.basic_publish("", "thumbnails", item, pika.BasicProperties(timestamp=int(time.time()) - 600))
"""


def named(manifests, kind, name):
    [found] = (each for each in manifests if (each["kind"], each["metadata"]["name"]) == (kind, name))
    return found


def celery_at_zero():
    manifests = objects_of("celery")
    named(manifests, "Deployment", "tasks")["spec"]["replicas"] = 0
    return manifests


def assert_each_ran_once(recipe, names):
    assert recipe.names("finished") == sorted(names)
    assert recipe.logged("started") == recipe.logged("finished")


async def test_celery_sheds_only_its_idle_pods(api, rabbitmq, recipe, controller):
    recipe.scrape("rabbitmq", "flower")
    recipe.create(celery_at_zero())
    recipe.produce(CELERY, "a held", "b held", "long held")
    await eventually(lambda: recipe.names("started"), equals=["a", "b", "long"])

    # Left to itself, the ReplicaSet would now remove the busy pod first.
    busy = dict(recipe.logged("started"))["long"]
    api.patch(
        f"pods/{busy}", {"metadata": {"annotations": {"controller.kubernetes.io/pod-deletion-cost": "-1"}}}
    )
    recipe.release("a")
    recipe.release("b")
    await eventually(lambda: api.pod_names("tasks"), equals=[busy])

    recipe.release("long")
    await eventually(lambda: api.list("pods", labelSelector="app=tasks"), equals=[])
    assert_each_ran_once(recipe, ["a", "b", "long"])
    assert await controller.metric("interrupted_pods_total") == 0
    # Flower knows no worker at first, which is no outage.
    assert not [entry for entry in controller.logs("needs attention") if "inFlight" in entry["message"]]


@by_flag
async def test_celery_at_its_defaults_keeps_the_worker_of_a_long_task(
    sandbox, api, rabbitmq, recipe, controller
):
    manifests = celery_at_zero()
    files = named(manifests, "ConfigMap", "tasks-app")["data"]
    files["tasks.py"] = "\n".join(line for line in files["tasks.py"].splitlines() if "app.conf" not in line)
    del pod_template(named(manifests, "Deployment", "tasks"))["spec"]["terminationGracePeriodSeconds"]
    recipe.scrape("rabbitmq", "flower")
    recipe.create(manifests)
    recipe.produce(CELERY, "long 200")
    [(_, pod)] = await eventually(lambda: recipe.logged("started"))
    await eventually(lambda: sandbox.prometheus.value('rabbitmq_queue_messages{queue="celery"}'), equals=0)
    assert not recipe.logged("finished")  # So the broker's figures alone would call this worker idle.

    await eventually(lambda: recipe.logged("finished") or pod not in api.pod_names("tasks"), timeout=210)
    assert_each_ran_once(recipe, ["long"])
    await eventually(lambda: api.list("pods", labelSelector="app=tasks"), equals=[])


@by_flag
async def test_a_gated_job_works_through_a_rabbitmq_queue(sandbox, api, node, rabbitmq, recipe, controller):
    names, manifests = [f"item-{number}" for number in range(21)], objects_of("rabbitmq")
    named(manifests, "Job", "thumbnails")["spec"]["completions"] = len(names)
    recipe.scrape("rabbitmq")
    recipe.create(manifests)
    recipe.produce(PIKA, *(f"{name} 2" for name in names))
    [policy] = (
        each for each in map(functools.partial(recipe_policy, "rabbitmq"), (0, 1)) if each.target.name
    )

    async def oldest_age():
        return getattr(await read(policy, sandbox.prometheus_url), "oldest_age", None)

    assert 600 <= await eventually(oldest_age) < 720
    await eventually(lambda: "Complete" in api.conditions("jobs/thumbnails"), timeout=300)

    assert_each_ran_once(recipe, names)
    assert node.ledger.peak(app="thumbnails") == 3


async def until_no_job_runs(api, controller, template):
    """The controller has read an empty queue, every Job has ended, and none follows for a whole scrape."""

    def running():
        names = [job["metadata"]["name"] for job in api.list("jobs")]
        return [name for name in names if not api.conditions(f"jobs/{name}") & {"Complete", "Failed"}]

    async def settled():
        return (await controller.target(template))["desired"] == 0 and not running()

    await eventually(settled)
    await support.consistently(running, equals=[], duration=20, interval=0.5)


@by_flag
async def test_a_redis_list_gets_a_job_for_each_item(api, redis, recipe, launcher):
    recipe.scrape("redis")
    recipe.create(objects_of("redis"))
    await eventually(lambda: launcher.metric("queue_depth"), equals=0)
    assert api.list("jobs") == []

    redis("RPUSH", "render", "long held", "a 1", "b 5", "c 20")
    await eventually(lambda: recipe.names("finished"), equals=["a", "b", "c"])
    redis("RPUSH", "render", "d 1")
    await eventually(lambda: "d" in recipe.names("finished"))
    recipe.release("long")
    await until_no_job_runs(api, launcher, "render")
    assert_each_ran_once(recipe, ["long", "a", "b", "c", "d"])
    print(len(api.list("jobs")), "Jobs for 5 items")

    redis("RPUSH", "render", "flaky fails-once")
    await eventually(lambda: "flaky" in recipe.names("finished"))
    await until_no_job_runs(api, launcher, "render")
    assert redis("DBSIZE") == "0"


@by_flag
async def test_rq_gets_burst_workers(api, node, redis, recipe, launcher):
    names = [f"item-{number}" for number in range(14)]
    recipe.scrape("rq")
    recipe.create(objects_of("rq"))
    recipe.produce(RQ, "long held", *(f"{name} 3" for name in names))
    await eventually(lambda: recipe.names("finished"), equals=sorted(names))
    assert node.ledger.peak(app="exports") == 3

    recipe.release("long")
    await until_no_job_runs(api, launcher, "exports")
    assert_each_ran_once(recipe, ["long", *names])
    print(len(api.list("jobs")), "Jobs for 15 items")


def evict(api, pod):
    api.post(
        f"pods/{pod}/eviction", {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}
    )


@by_flag
async def test_a_postgresql_table_gets_a_job_for_each_row(sandbox, api, postgres, recipe, launcher):
    def add(*items, since="now()"):
        rows = ", ".join(f"('{item}', {since})" for item in items)
        postgres(f"INSERT INTO tasks (item, claimed_until) VALUES {rows}")

    def reading():
        return read(recipe_policy("postgresql"), sandbox.prometheus_url)

    manifests = objects_of("postgresql")
    postgres(named(manifests, "ConfigMap", "tasks-worker")["data"]["schema.sql"])
    recipe.scrape("sql")
    recipe.create(manifests)
    await eventually(lambda: launcher.metric("queue_depth"), equals=0)
    assert (api.list("jobs"), (await reading()).oldest_age) == ([], 0)

    add("long held", "a 1", "b 5", "c 20")
    add("abandoned 1", since="now() + interval '20 s'")  # The claim of a worker that was killed.
    await eventually(lambda: recipe.names("finished"), equals=["a", "abandoned", "b", "c"])
    evict(api, dict(recipe.logged("started"))["long"])  # As a drain does. It has its grace period to finish.
    add("d 1")
    await eventually(lambda: "d" in recipe.names("finished"))
    recipe.release("long")
    await until_no_job_runs(api, launcher, "tasks")
    assert_each_ran_once(recipe, ["long", "a", "abandoned", "b", "c", "d"])
    assert all("Complete" in api.conditions(f"jobs/{job['metadata']['name']}") for job in api.list("jobs"))
    print(len(api.list("jobs")), "Jobs for 6 items")

    add("flaky fails-once")
    await eventually(lambda: "flaky" in recipe.names("finished"))
    await until_no_job_runs(api, launcher, "tasks")
    assert postgres("SELECT count(*) FROM tasks") == "0"

    async def has_no_data():
        return isinstance(await reading(), Missing)

    postgres("DROP TABLE tasks")
    await eventually(has_no_data)
    assert sandbox.prometheus.value('sql_tasks{col="waiting"}') == 0  # The exporter still says so.


@by_flag
async def test_a_redis_stream_gets_a_job_for_each_entry(api, redis, recipe, launcher):
    def add(*items):
        return [redis("XADD", "scans", "*", "item", item) for item in items]

    redis("XGROUP", "CREATE", "scans", "workers", 0, "MKSTREAM")
    recipe.scrape("redis")
    recipe.create(objects_of("redis-streams"))
    await eventually(lambda: launcher.metric("queue_depth"), equals=0)
    assert api.list("jobs") == []

    add("long held", "a 1", "b 5", "c 20")
    await eventually(lambda: recipe.names("finished"), equals=["a", "b", "c"])
    add("d 1")
    await eventually(lambda: "d" in recipe.names("finished"))
    recipe.release("long")
    await until_no_job_runs(api, launcher, "scans")
    assert_each_ran_once(recipe, ["long", "a", "b", "c", "d"])
    print(len(api.list("jobs")), "Jobs for 5 items")

    # As a worker that was killed an hour ago leaves it.
    [entry] = add("abandoned 1")
    redis("XREADGROUP", "GROUP", "workers", "worker", "STREAMS", "scans", ">")
    redis("XCLAIM", "scans", "workers", "worker", 0, entry, "IDLE", 3_600_000)
    await eventually(lambda: "abandoned" in recipe.names("finished"))
    add("flaky fails-once")
    await eventually(lambda: "flaky" in recipe.names("finished"))
    await until_no_job_runs(api, launcher, "scans")
    assert redis("XLEN", "scans") == "0"
