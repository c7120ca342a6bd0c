"""The triggers that ask a broker, as queries of that broker's exporter."""

import re
from collections.abc import Callable
from typing import NamedTuple
from urllib.parse import unquote

from autoscaler.cli.importing import queries
from autoscaler.cli.importing.credentials import without_credentials
from autoscaler.cli.importing.fields import Untranslatable
from autoscaler.cli.importing.keda.trigger import Trigger
from autoscaler.cli.importing.translation import ImportedQueue

_TLS = "tls enableTLS unsafeSsl ca cert key keyPassword"
_MOST_PARTITIONS = 200  # Their numbers must fit into a query four times.
# Kafka's options that no query stands for, and what happens without each.
_KAFKA_OPTIONS = {
    "excludePersistentLag": "a stuck partition's lag counts; alert on it, as it keeps workers running",
    "limitToPartitionsWithLag": "workers may outnumber the partitions that lag; lower max if that matters",
    "ensureEvenDistributionOfPartitions": "any number of workers may run; some may get more partitions",
    "scaleToZeroOnInvalidOffset": "a partition with messages and no commit blocks a shrink; commit an offset",
}


_NameAndQueries = tuple[str, dict[str, str]]


class Broker(NamedTuple):
    """A type of trigger: how it names a queue, and its keys that every type has in some spelling."""

    read: Callable[[Trigger], _NameAndQueries]
    exporter: str
    connection: str  # The keys that say how to reach the broker.
    target: str  # Those for the items a worker. A later one overrides an earlier.
    default_target: float
    activation: str

    def queue(self, trigger: Trigger) -> ImportedQueue:
        metadata, keys = trigger.metadata, self.connection.split()
        name, found = self.read(trigger)
        unused = metadata.take(*keys, *(f"{key}FromEnv" for key in keys))
        if unused := unused + trigger.fields.take("authenticationRef"):
            trigger.note(f"not copied, since only the exporter talks to the broker: {', '.join(unused)}")
        trigger.to.prerequisites.append(f"The source named default must scrape {self.exporter}.")
        per_worker = self.default_target
        for key in self.target.split():
            per_worker = metadata.number(key, per_worker)
        return ImportedQueue(name, found, per_worker, metadata.number(self.activation, 0))


def _rabbitmq(trigger: Trigger) -> _NameAndQueries:
    metadata = trigger.metadata
    if metadata.text("mode", "QueueLength") != "QueueLength" or "publishRate" in metadata:
        raise trigger.fields.left_out(
            "only mode QueueLength is a queue; for work that must keep up with arrivals, use goal.maxWait"
        )
    name, host = trigger.required("queueName"), without_credentials(trigger.setting("host"))
    protocol = metadata.choice("protocol", "auto", "amqp", "http")
    over_http = protocol == "http" or (protocol == "auto" and host.startswith("http"))
    vhost = trigger.setting("vhostName") or None
    if vhost is None and host and "authenticationRef" not in trigger.fields:
        path = host.rpartition("://")[2].partition("/")[2]
        vhost = unquote(path.rpartition("/")[2] if over_http else path) or "/"
    if vhost is None:
        trigger.note(
            'its vhost may be in a Secret, so the queries cover every vhost; add vhost="..." to them'
        )
    is_regex, operation = metadata.flag("useRegex"), metadata.choice("operation", "sum", "max", "avg")
    found = queries.rabbitmq(vhost, name, is_regex=is_regex, over=operation if is_regex else "sum")
    if metadata.flag("excludeUnacknowledged") or (trigger.counts_only_waiting and not over_http):
        del found["inFlight"]
    elif not over_http:
        trigger.note(
            "unacknowledged messages count too, which over AMQP they did not; remove inFlight if workers "
            "prefetch many, or acknowledge before they work"
        )
    return name, found


def _redis(trigger: Trigger) -> _NameAndQueries:
    name, database = trigger.required("listName"), trigger.metadata.count("databaseIndex", 0)
    trigger.note(
        f"run the exporter with --check-single-keys=db{database}={name}; if workers move items to a second "
        "list, add its length as inFlight"
    )
    return name, queries.redis(database, name)


def _sqs(trigger: Trigger) -> _NameAndQueries:
    metadata = trigger.metadata
    name = without_credentials(trigger.required("queueURL")).rstrip("/").rpartition("/")[2]
    with_delayed = metadata.flag("scaleOnDelayed")
    found = queries.sqs(name, with_delayed=with_delayed)
    if with_delayed:
        trigger.note("have the exporter read ApproximateNumberOfMessagesDelayed too", "scaleOnDelayed")
    if not metadata.flag("scaleOnInFlight", default=True):
        del found["inFlight"]
    trigger.note(
        "CloudWatch's figures are minutes old, and stop for a queue that has long been idle; set lag to your "
        "exporter's delay, and consider a fallback"
    )
    return name, found


def _kafka(trigger: Trigger) -> _NameAndQueries:
    metadata, group = trigger.metadata, trigger.required("consumerGroup")
    topic = trigger.required("topic") if "topicFromEnv" in metadata else trigger.setting("topic")
    if "," in topic:
        raise trigger.fields.left_out("it has several topics; give each a trigger")
    if not topic:
        trigger.note(
            "without a topic, a partition with no commit passes for empty; give each topic a trigger"
        )
    if not metadata.flag("allowIdleConsumers"):
        trigger.note("KEDA ran no more workers than there are partitions; lower max to their number")
    for option, without in _KAFKA_OPTIONS.items():
        if metadata.flag(option):
            trigger.note(f"has no equivalent, so {without}", option)
    metadata.take("offsetResetPolicy")
    trigger.note(
        "whatever offsetResetPolicy says, a group with no commit has no lag; keep min at 1 or more, so "
        "that it makes and keeps its offsets"
    )
    return topic or group, queries.kafka(group, topic, _partitions(trigger) if topic else ())


def _partitions(trigger: Trigger) -> list[int]:
    numbers: set[int] = set()
    for part in filter(None, trigger.metadata.text("partitionLimitation", "").replace(" ", "").split(",")):
        if ends := re.fullmatch(r"([0-9]{1,5})(?:-([0-9]{1,5}))?", part):
            numbers.update(range(int(ends[1]), int(ends[2] or ends[1]) + 1))
        if not ends or not 0 < len(numbers) <= _MOST_PARTITIONS:
            raise Untranslatable(
                f"{trigger.metadata.at('partitionLimitation')}: is not a list of up to {_MOST_PARTITIONS} "
                "partitions, such as 1,2,10-20; correct or remove it"
            )
    return sorted(numbers)


# By a trigger's `type`.
BROKERS = {
    "rabbitmq": Broker(
        _rabbitmq,
        exporter="RabbitMQ's /metrics/per-object, as in deploy/examples/rabbitmq.yaml",
        connection=f"host username password timeout pageSize connectionName {_TLS}",
        target="queueLength value",
        default_target=20,
        activation="activationValue",
    ),
    "redis": Broker(
        _redis,
        exporter='redis_exporter as job="redis", as in deploy/examples/redis.yaml',
        connection="address addresses host hosts port ports username password sentinelMaster "
        f"sentinelUsername sentinelPassword {_TLS}",
        target="listLength",
        default_target=5,
        activation="activationListLength",
    ),
    "aws-sqs-queue": Broker(
        _sqs,
        exporter="yet-another-cloudwatch-exporter, as in deploy/examples/sqs.yaml",
        connection="awsRegion awsEndpoint awsAccessKeyID awsSecretAccessKey awsSessionToken awsRoleArn "
        "identityOwner",
        target="queueLength",
        default_target=5,
        activation="activationQueueLength",
    ),
    "kafka": Broker(
        _kafka,
        exporter="kafka_exporter, as in deploy/examples/kafka.yaml",
        connection="bootstrapServers version sasl saslTokenProvider username password awsRegion awsEndpoint "
        + _TLS,
        target="lagThreshold",
        default_target=10,
        activation="activationLagThreshold",
    ),
}
BROKERS["redis-cluster"] = BROKERS["redis-sentinel"] = BROKERS["redis"]
BROKERS["apache-kafka"] = BROKERS["kafka"]
