"""The recipes from zero and back to zero, with real brokers, exporters and workers on a 15 s scrape."""

import functools
import os

import pytest

from tests import support
from tests.support.recipes import objects_of, pod_template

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
import pika
with pika.BlockingConnection(pika.URLParameters(f"amqp://worker:change-me@{HOST}")) as connection:
    channel = connection.channel()
    channel.queue_declare("thumbnails", durable=True)
    for item in ITEMS:
        channel.basic_publish("", "thumbnails", item)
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
async def test_a_gated_job_works_through_a_rabbitmq_queue(api, node, rabbitmq, recipe, controller):
    names, manifests = [f"item-{number}" for number in range(21)], objects_of("rabbitmq")
    named(manifests, "Job", "thumbnails")["spec"]["completions"] = len(names)
    recipe.scrape("rabbitmq")
    recipe.create(manifests)
    recipe.produce(PIKA, *(f"{name} 2" for name in names))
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
