"""The queries for each broker's exporter. They are those of deploy/examples, which a test holds them to."""

import json
from collections.abc import Sequence

from autoscaler.promql import scan


def matcher(label: str, value: str, operator: str = "=") -> str:
    return f"{label}{operator}{json.dumps(value, ensure_ascii=False)}"


def operand(query: str) -> str:
    """In brackets, and without a comment that would swallow the closing one."""
    return f"({''.join(text for kind, text in scan(query) if kind != 'comment').strip()})"


def rabbitmq(vhost: str | None, queue: str, *, is_regex: bool = False, over: str = "sum") -> dict[str, str]:
    # KEDA's pattern may match anywhere in a name, and PromQL's must match all of it.
    named = matcher("queue", f".*(?:{queue}).*", "=~") if is_regex else matcher("queue", queue)
    labels = named if vhost is None else f"{matcher('vhost', vhost)},{named}"
    return {
        "depth": f"{over}(rabbitmq_queue_messages_ready{{{labels}}})",
        "inFlight": f"{over}(rabbitmq_queue_messages_unacked{{{labels}}})",
        "lag": "5s",
        "maxAge": "2m",
    }


def redis(database: int, key: str) -> dict[str, str]:
    job = matcher("job", "redis")
    return {
        "depth": f'max(redis_key_size{{{job},db="db{database}",{matcher("key", key)}}})'
        f" unless on() (redis_up{{{job}}} == 0 or redis_loading_dump_file{{{job}}} == 1)",
        "heartbeat": f"up{{{job}}}",
        "maxAge": "2m",
    }


def sqs(queue: str, *, with_delayed: bool = False) -> dict[str, str]:
    def messages(state: str) -> str:
        labels = matcher("dimension_QueueName", queue)
        return f"max(aws_sqs_approximate_number_of_messages_{state}_average{{{labels}}})"

    return {
        "depth": f"{messages('visible')} + {messages('delayed')}" if with_delayed else messages("visible"),
        "inFlight": messages("not_visible"),
        "lag": "5m",
        "maxAge": "3m",
    }


def kafka(group: str, topic: str, partitions: Sequence[int] = ()) -> dict[str, str]:
    """Without a topic, nothing says which partitions there should be."""
    if not topic:
        lag = f"kafka_consumergroup_lag{{{matcher('consumergroup', group)}}}"
        return {"depth": f"sum(max by (topic, partition) (clamp_min({lag}, 0)))", "maxAge": "2m"}
    where = matcher("topic", topic)
    expected = str(len(partitions)) if partitions else f"max(kafka_topic_partitions{{{where}}})"
    if partitions:
        where += "," + matcher("partition", "|".join(map(str, partitions)), "=~")
    read = f"{matcher('consumergroup', group)},{where}"
    return {
        "depth": f"sum(max by (partition) (clamp_min(kafka_consumergroup_lag{{{read}}}, 0)))",
        "inFlight": f"0 * (count(count by (partition) (kafka_consumergroup_lag{{{read}}}"
        f" and kafka_consumergroup_current_offset{{{read}}} >= 0"
        f" or kafka_topic_partition_current_offset{{{where}}} == "
        f"kafka_topic_partition_oldest_offset{{{where}}})) == {expected})",
        "maxAge": "2m",
    }
