"""The options of KEDA's triggers that change a broker's queries."""

import json
import re
from collections.abc import Callable
from urllib.parse import unquote

from autoscaler.cli.importing.credentials import holds_credential, without_credentials
from autoscaler.cli.importing.fields import Untranslatable
from autoscaler.cli.importing.keda.brokers import Draft
from autoscaler.cli.importing.keda.trigger import Trigger
from autoscaler.cli.importing.names import shortened
from autoscaler.cli.importing.queries import NONE_BESIDES
from autoscaler.cli.importing.servers import Server

_NAMED_BY_LABELS = Server("", is_address=False)  # Its queries already tell it from any other.
_NOT_IN_PROMQL = re.compile(r"\(\?(<?[=!]|>)|\\[1-9]|[*+?}]\+")  # Of RabbitMQ's regular expressions.
_MOST_PARTITIONS = 200  # Their numbers must fit into a query five times.
# Kafka's options that no query stands for, and what happens without each.
_KAFKA_OPTIONS = {
    "excludePersistentLag": "a stuck partition's lag counts; alert on it, as it keeps workers running",
    "limitToPartitionsWithLag": "workers may outnumber the partitions that lag; lower max if that matters",
    "ensureEvenDistributionOfPartitions": "any number of workers may run; some may get more partitions",
}


def _write(draft: Draft, mark: str, text: str) -> None:
    draft.queries = {name: query.replace(mark, text) for name, query in draft.queries.items()}


def _literal(text: str) -> str:
    return re.sub(
        r"[^-\w/:]", lambda found: f"[{found[0]}]" if found[0] == "." else re.escape(found[0]), text
    )


def rabbitmq(trigger: Trigger, draft: Draft) -> None:
    metadata = trigger.metadata
    if metadata.text("mode", "QueueLength") != "QueueLength" or "publishRate" in metadata:
        raise trigger.fields.no_query(
            "only mode QueueLength is a queue; for work that must keep up with arrivals, use goal.maxWait"
        )
    name, host = trigger.required("queueName"), trigger.address("host")
    protocol = metadata.choice("protocol", "auto", "amqp", "http")
    is_regex, operation = metadata.flag("useRegex"), metadata.choice("operation", "sum", "max", "avg")
    over_http = is_regex or protocol == "http" or (protocol == "auto" and host.startswith("http"))
    vhost = trigger.setting("vhostName")
    if not vhost and host and "authenticationRef" not in trigger.fields:
        path = host.rpartition("://")[2].partition("/")[2]
        vhost = unquote(path.rpartition("/")[2] if over_http else path) or "/"
    if not vhost:
        trigger.note(
            'its vhost may be in a Secret, so the queries cover every vhost; add vhost="..." to them'
        )
    draft.values["vhost"] = vhost
    if is_regex:
        if _NOT_IN_PROMQL.search(name):
            raise trigger.fields.no_query("PromQL's regular expressions lack a part of its queueName")
        # RabbitMQ looks for the pattern anywhere in a name, in any letter case. No match was 0 to KEDA.
        draft.values["pattern"] = f"(?i).*(?:{name}).*"
        _write(draft, "$labels", "job=<job?>,vhost=<vhost?>,queue=~<pattern>")
        draft.queries |= {"heartbeat": "up{job=<job>}", "onMissingSeries": "zero"}
        _write(draft, "sum(", f"{operation}(")
        trigger.note("reads 0 while no queue matches, so its scrape job must read /metrics/per-object")
    if metadata.flag("excludeUnacknowledged") or (trigger.counts_only_waiting and not over_http):
        del draft.queries["inFlight"]
    elif not over_http:
        trigger.note(
            "unacknowledged messages count too, which over AMQP they did not; remove inFlight if workers "
            "prefetch many, or acknowledge before they work"
        )
    elif is_regex and operation == "max":
        trigger.note("the most ready and the most unacknowledged messages may now be those of two queues")


def _redis_key(trigger: Trigger, draft: Draft, flag: str, key: str) -> str:
    """How to run the exporter for it."""
    is_cluster, index = "cluster" in trigger.fields.text("type"), trigger.metadata.count("databaseIndex", 0)
    database = draft.values["db"] = f"db{0 if is_cluster else index}"
    return f"run the exporter with {'--is-cluster ' * is_cluster}--{flag}={database}={trigger.required(key)}"


def redis_list(trigger: Trigger, draft: Draft) -> None:
    advice = _redis_key(trigger, draft, "check-single-keys", "listName")
    trigger.note(f"{advice}; if workers move items to a second list, add its length as inFlight")


def redis_stream(trigger: Trigger, draft: Draft) -> None:
    advice = _redis_key(trigger, draft, "check-single-streams", "stream")
    trigger.metadata.take("pendingEntriesCount", "streamLength", "lagCount")
    length = "redis_stream_length{$labels}"
    pending = "redis_stream_group_messages_pending{$labels,group=<consumerGroup>}"
    if not trigger.setting("consumerGroup") and "consumerGroupFromEnv" not in trigger.metadata:
        entries, draft.target = length, "streamLength"
        draft.queries["inFlight"] = NONE_BESIDES
    elif trigger.metadata.number("lagCount", 0):
        # A group that does not exist yet has the whole stream before it.
        lag = "redis_stream_group_lag{$labels,group=<consumerGroup>}"
        entries, draft.target = f"{lag} or ({length} unless ignoring (group) {pending})", "lagCount"
        advice += ", in version 1.52 or later. It gives a lag that Redis cannot tell, as after XDEL, as 0"
    else:
        entries, draft.target = pending, "pendingEntriesCount"
        draft.queries["inFlight"] = NONE_BESIDES
        advice += ". As in KEDA, only entries that a worker has read count, so none wakes a target at 0"
    draft.may_vanish = draft.target != "pendingEntriesCount"
    _write(draft, "$entries", entries)
    trigger.note(f"{advice}. A stream that does not exist is no data")


def sqs(trigger: Trigger, draft: Draft) -> None:
    metadata, url = trigger.metadata, without_credentials(trigger.required("queueURL")).rstrip("/")
    account, region = re.search(r"/([0-9]{12})/", url), re.search(r"[./]([a-z]{2}(?:-[a-z]+)+-[0-9])\.", url)
    draft.values = {
        "queue": url.rpartition("/")[2],
        "account": account[1] if account else "",
        "region": trigger.address("awsRegion") or (region[1] if region else ""),
    }
    if endpoint := trigger.address("awsEndpoint"):
        draft.server = Server(endpoint.rpartition("://")[2], is_address=False)
    elif account:
        draft.server = _NAMED_BY_LABELS
    if metadata.flag("scaleOnDelayed"):
        draft.queries["depth"] += " + " + draft.queries["depth"].replace("visible", "delayed")
        trigger.note("have the exporter read ApproximateNumberOfMessagesDelayed too", "scaleOnDelayed")
    if not metadata.flag("scaleOnInFlight", default=True):
        del draft.queries["inFlight"]


def kafka(trigger: Trigger, draft: Draft) -> None:
    metadata, group = trigger.metadata, trigger.required("consumerGroup")
    topic = trigger.required("topic") if "topicFromEnv" in metadata else trigger.setting("topic")
    topics, partitions = [each.strip() for each in topic.split(",") if each.strip()], _partitions(trigger)
    draft.values = {"title": topic or group, "partitions": "|".join(map(str, partitions)) if topic else ""}
    if not metadata.flag("allowIdleConsumers"):
        trigger.note("KEDA ran no more workers than there are partitions; lower max to their number")
    for option, without in _KAFKA_OPTIONS.items():
        if metadata.flag(option):
            trigger.note(f"has no equivalent, so {without}", option)
    newest, reset = (
        "kafka_topic_partition_current_offset{$labels}",
        metadata.choice("offsetResetPolicy", "latest", "earliest"),
    )
    if metadata.flag("scaleToZeroOnInvalidOffset"):
        uncommitted = f"{newest} < bool 0"
    elif reset == "latest":
        uncommitted = (
            f"{newest} >= bool 0"  # KEDA counts 1, so that a consumer is there for the first message.
        )
    else:
        uncommitted = f"{newest} - kafka_topic_partition_oldest_offset{{$labels}}"
    if not topics:
        lag = "kafka_consumergroup_lag{job=<job?>,consumergroup=<consumerGroup>}"
        draft.queries = {"depth": f"sum(max by (topic, partition) (clamp_min({lag}, 0)))", "maxAge": "2m"}
        trigger.note(
            "without a topic, a partition with no commit passes for empty; give each topic a trigger"
        )
        return
    trigger.note("nothing shrinks while a partition has messages and no commit, so have the group commit")
    named = "topic=<topic>" if len(topics) == 1 else "topic=~<topic>"
    draft.values["topic"] = topics[0] if len(topics) == 1 else "|".join(map(_literal, topics))
    every = f"sum(max by (topic) (kafka_topic_partitions{{job=<job?>,{named}}}))"
    _write(draft, "$partitions", str(len(partitions) * len(topics)) if partitions else every)
    _write(draft, "$uncommitted", uncommitted)
    _write(draft, "$group", "consumergroup=<consumerGroup>,$labels")
    _write(draft, "$labels", f"job=<job?>,partition=~<partitions?>,{named}")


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


def sql(now: str) -> Callable[[Trigger, Draft], None]:
    """`now` is the dialect's seconds since the epoch. The exporter repeats its last result when it fails."""

    def refine(trigger: Trigger, draft: Draft) -> None:
        query, original = trigger.metadata.text("query").rstrip("; \t\n"), trigger.to.original
        if holds_credential(query):
            raise trigger.fields.no_query("its query holds a password; remove that")
        place = len(trigger.to.queues)
        words = (
            original.namespace,
            original.name,
            original.kind == "ScaledObject" and "workers",
            place and place + 1,
        )
        name = re.sub(r"[^a-z0-9]+", "_", shortened("_".join(map(str, filter(None, words))), 100))
        draft.values["title"], draft.server = name, _NAMED_BY_LABELS
        _write(draft, "$metric", f"sql_{name}")
        trigger.take_depth_as_keda_did(draft.queries)
        ending = "\n" if "--" in query or "#" in query else ""  # A comment would swallow the bracket.
        select = json.dumps(f"SELECT ({query}{ending}) AS waiting, {now} AS read_at", ensure_ascii=False)
        trigger.note(
            "add this to the queries of the exporter's job for that database: "
            f"{{name: {name}, help: items, values: [waiting, read_at], query: {select}}}"
        )

    return refine


def pubsub(trigger: Trigger, draft: Draft) -> None:
    metadata = trigger.metadata
    mode = metadata.text("mode", "SubscriptionSize")
    if mode not in ("SubscriptionSize", "NumUndeliveredMessages") or metadata.take(
        "topicName", "topicNameFromEnv"
    ):
        raise trigger.fields.no_query("only a subscription's size is a queue; for an age, use goal.maxWait")
    name = trigger.required("subscriptionName")
    whole = re.fullmatch(r"projects/([^/]+)/subscriptions/(.+)", name)
    draft.values = {"project": whole[1] if whole else "", "subscription": whole[2] if whole else name}
    draft.server = _NAMED_BY_LABELS if whole else None
    if found := metadata.take("aggregation", "timeHorizon", "valueIfNull"):
        trigger.note(f"not copied: {', '.join(found)}. The newest sample counts, and none holds the size")
        draft.may_vanish = "valueIfNull" in found


def _azure_owner(trigger: Trigger, draft: Draft, key: str, in_connection: str) -> None:
    found = re.search(in_connection, trigger.address("connection"))
    owner = draft.values["owner"] = trigger.address(key) or (found[1] if found else "")
    draft.server = _NAMED_BY_LABELS if owner else None


def service_bus(trigger: Trigger, draft: Draft) -> None:
    metadata = trigger.metadata
    metadata.take("operation")
    if metadata.flag("useRegex"):
        raise trigger.fields.no_query("Promitor reads queues by name; add up those that its pattern matches")
    _azure_owner(trigger, draft, "namespace", r"sb://([-\w]+)\.")
    draft.values["entity"] = trigger.setting("topicName") or trigger.required("queueName")
    if metadata.take("subscriptionName"):
        trigger.note(
            "Azure Monitor has no figure for one subscription, so the query counts those of the whole topic; "
            "if it has several, export this one's count, and use that"
        )
        trigger.to.dry_run = True


def storage_queue(trigger: Trigger, draft: Draft) -> None:
    _azure_owner(trigger, draft, "accountName", r"AccountName=(\w+)")
    if trigger.metadata.choice("queueLengthStrategy", "all", "visibleonly") != "all":
        trigger.note(
            "has no equivalent, so delayed messages and those being worked on count too",
            "queueLengthStrategy",
        )


def pulsar(trigger: Trigger, draft: Draft) -> None:
    draft.values["topics"] = f"{_literal(trigger.required('topic'))}(-partition-[0-9]+)?"
