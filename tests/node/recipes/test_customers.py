"""The recipe with a queue for each customer, on a real RabbitMQ whose queues appear and vanish."""

import pytest

from tests.node.recipes.test_recipes import assert_each_ran_once, by_flag, eventually, until_no_job_runs
from tests.support.recipes import objects_of

pytestmark = pytest.mark.timeout(480)

ODD = 'ingest.Zoë & "Söhne" $(HOME) 客户\\'
# An item without a message deletes its queue.
PIKA = """
import pika
with pika.BlockingConnection(pika.URLParameters(f"amqp://worker:change-me@{HOST}")) as connection:
    channel = connection.channel()
    for queue, message in ITEMS:
        if message is None:
            channel.queue_delete(queue)
        else:
            channel.queue_declare(queue, durable=True)
            channel.basic_publish("", queue, message)
"""


@by_flag
async def test_customers_come_share_the_workers_and_go(api, node, rabbitmq, recipe, launcher):
    async def queues():
        return (await launcher.target("ingest"))["each"]["queues"]

    recipe.scrape("rabbitmq")
    recipe.create(objects_of("customers"))
    await eventually(lambda: launcher.reason("ingest"), equals="QueueEmpty")
    assert await queues() == 0

    big = [f"big-{number}" for number in range(10)]
    recipe.produce(PIKA, *(("ingest.big", f"{name} held") for name in big))
    await eventually(lambda: len(recipe.names("started")), equals=8)
    recipe.produce(PIKA, (ODD, "odd-0 1"), (ODD, "odd-1 1"), ("other", "stranger 1"))
    await eventually(lambda: recipe.names("finished"), equals=["odd-0", "odd-1"])
    assert (await queues(), len(recipe.names("started"))) == (2, 10)

    recipe.produce(PIKA, (ODD, None))
    await eventually(queues, equals=1)
    for name in big:
        recipe.release(name)
    await eventually(lambda: len(recipe.names("finished")), equals=12)
    await until_no_job_runs(api, launcher, "ingest")
    recipe.produce(PIKA, ("ingest.big", None), ("other", None))
    await eventually(queues, equals=0)

    assert_each_ran_once(recipe, [*big, "odd-0", "odd-1"])
    named = [job["metadata"]["annotations"]["batch-autoscaler/queue"] for job in api.list("jobs")]
    assert (set(named), node.ledger.peak(app="ingest")) == ({"ingest.big", ODD}, 10)
    assert await launcher.reason("ingest") == "QueueEmpty"
    print(len(named), "Jobs for 12 items")
