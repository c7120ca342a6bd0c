"""The options of KEDA's triggers that change a broker's queries."""

import re
from urllib.parse import quote, unquote

from autoscaler.cli.importing.credentials import without_credentials
from autoscaler.cli.importing.fields import Untranslatable
from autoscaler.cli.importing.keda.brokers import NAMED_BY_LABELS, Draft
from autoscaler.cli.importing.keda.trigger import Trigger
from autoscaler.cli.importing.queries import NONE_BESIDES
from autoscaler.cli.importing.servers import Server

_NOT_IN_PROMQL = re.compile(r"\(\?(<?[=!]|>)|\\[1-9]|[*+?}]\+")  # Of RabbitMQ's regular expressions.
_MOST_PARTITIONS = 200  # Their numbers must fit into a query five times.
_TEMPORAL_VERSION = ("workerDeploymentName", "workerDeploymentBuildId")


def _literal(text: str) -> str:
    return re.sub(
        r"[^-\w/:]", lambda found: f"[{found[0]}]" if found[0] == "." else re.escape(found[0]), text
    )


def _any_of(names: list[str]) -> str:
    return "|".join(map(_literal, names))


def rabbitmq(trigger: Trigger, draft: Draft) -> None:
    metadata = trigger.metadata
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
        draft.write("$labels", "job=<job?>,vhost=<vhost?>,queue=~<pattern>")
        draft.queries |= {"heartbeat": "up{job=<job>}", "onMissingSeries": "zero"}
        draft.write("sum(", f"{operation}(")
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
    entry = f"{database}={quote(trigger.required(key), safe=':/{}')}"  # It reads the key as part of a URL.
    return f"run the exporter with {'--is-cluster ' * is_cluster}--{flag}={entry}, with commas between keys"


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
    draft.write("$entries", entries)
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
        draft.server = NAMED_BY_LABELS
    if metadata.flag("scaleOnDelayed"):
        draft.queries["depth"] += " + " + draft.queries["depth"].replace("visible", "delayed")
        trigger.note("have the exporter read ApproximateNumberOfMessagesDelayed too", "scaleOnDelayed")
    if not metadata.flag("scaleOnInFlight", default=True):
        del draft.queries["inFlight"]


def kafka(trigger: Trigger, draft: Draft) -> None:
    metadata, group = trigger.metadata, trigger.required("consumerGroup")
    topics, partitions = trigger.items("topic"), _partitions(trigger)
    numbers = "|".join(map(str, partitions)) if topics else ""
    draft.values = {"title": ",".join(topics) or group, "partitions": numbers}
    if not metadata.flag("allowIdleConsumers"):
        trigger.note("KEDA ran no more workers than there are partitions; lower max to their number")
    newest = "kafka_topic_partition_current_offset{$labels}"
    reset = metadata.choice("offsetResetPolicy", "latest", "earliest")
    if metadata.flag("scaleToZeroOnInvalidOffset"):
        uncommitted = f"{newest} < bool 0"
    elif reset == "latest":  # KEDA counts 1, so that a consumer is there for the first message.
        uncommitted = f"{newest} >= bool 0"
    else:
        uncommitted = f"{newest} - kafka_topic_partition_oldest_offset{{$labels}}"
    if not topics:
        lag = "kafka_consumergroup_lag{job=<job?>,consumergroup=<consumerGroup>}"
        draft.queries = {"depth": f"sum(max by (topic, partition) (clamp_min({lag}, 0)))", "maxAge": "2m"}
        draft.may_vanish = True
        trigger.note(
            "without a topic, a partition with no commit passes for empty, and a group with none is no data; "
            "give each topic a trigger"
        )
        return
    trigger.note("nothing shrinks while a partition has messages and no commit, so have the group commit")
    named = "topic=<topic>" if len(topics) == 1 else "topic=~<topic>"
    draft.values["topic"] = topics[0] if len(topics) == 1 else _any_of(topics)
    every = f"sum(max by (topic) (kafka_topic_partitions{{job=<job?>,{named}}}))"
    draft.write("$partitions", str(len(partitions) * len(topics)) if partitions else every)
    draft.write("$uncommitted", uncommitted)
    draft.write("$group", "consumergroup=<consumerGroup>,$labels")
    draft.write("$labels", f"job=<job?>,partition=~<partitions?>,{named}")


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


def pubsub(trigger: Trigger, draft: Draft) -> None:
    metadata = trigger.metadata
    name = trigger.required("subscriptionName")
    whole = re.fullmatch(r"projects/([^/]+)/subscriptions/(.+)", name)
    draft.values = {"project": whole[1] if whole else "", "subscription": whole[2] if whole else name}
    draft.server = NAMED_BY_LABELS if whole else None
    if found := metadata.take("aggregation", "timeHorizon", "valueIfNull"):
        trigger.note(f"not copied: {', '.join(found)}. The newest sample counts, and none holds the size")
        draft.may_vanish = "valueIfNull" in found


def _azure_owner(trigger: Trigger, draft: Draft, key: str, in_connection: str) -> None:
    found = re.search(in_connection, trigger.address("connection"))
    owner = draft.values["owner"] = trigger.address(key) or (found[1] if found else "")
    draft.server = NAMED_BY_LABELS if owner else None


def service_bus(trigger: Trigger, draft: Draft) -> None:
    trigger.metadata.take("operation", "useRegex")
    _azure_owner(trigger, draft, "namespace", r"sb://([-\w]+)\.")


def service_bus_directly(trigger: Trigger, draft: Draft) -> None:
    """A subscription, or the queues or subscriptions that match a pattern. Names have no letter case."""
    metadata, topic = trigger.metadata, trigger.setting("topicName")
    kind = "subscription" if topic else "queue"
    name, is_regex = trigger.required(f"{kind}Name"), metadata.flag("useRegex")
    pattern = f"(?i){name if is_regex else _literal(name)}"
    draft.values = {"title": name, "name": pattern, "topic": topic and f"(?i){_literal(topic)}"}
    draft.write("$kind", kind)
    draft.write("$operation", metadata.choice("operation", "sum", "max", "avg"))
    if is_regex:
        draft.queries["onMissingSeries"] = "zero"  # No match was 0 to KEDA.
    if namespace := trigger.address("namespace"):  # An exporter reads one, and does not name it.
        draft.server = Server(namespace, is_address=True)


def storage_queue(trigger: Trigger, draft: Draft) -> None:
    _azure_owner(trigger, draft, "accountName", r"AccountName=(\w+)")


def pulsar(trigger: Trigger, draft: Draft) -> None:
    draft.values["topics"] = f"{_literal(trigger.required('topic'))}(-partition-[0-9]+)?"


def temporal(trigger: Trigger, draft: Draft) -> None:
    def in_a_label(name: str) -> str:
        """By default the server writes _ for all but letters and digits."""
        return re.sub(r"[^A-Za-z0-9_]", lambda found: f"({_literal(found[0])}|_)", name)

    if re.search(r"\.(tmprl\.cloud|api\.temporal\.io)\b", trigger.address("endpoint")):
        raise trigger.fields.no_query("Temporal Cloud names its metrics otherwise; use its backlog count")
    name = trigger.required("taskQueue")
    draft.values = {
        "title": name,
        "taskQueue": in_a_label(name),
        "namespace": in_a_label("".join(trigger.items("namespace")) or "default"),
        "types": _any_of([each.capitalize() for each in trigger.items("queueTypes")]),
    } | {key: in_a_label("".join(trigger.items(key))) for key in _TEMPORAL_VERSION}


def github_runner(trigger: Trigger, draft: Draft) -> None:
    """A job counts if the runner has all of its labels."""
    owner, scope = trigger.required("owner"), trigger.required("runnerScope")
    usual = [] if trigger.setting("noDefaultLabels").lower() == "true" else ["self-hosted", "linux", "x64"]
    repositories = trigger.items("repos")
    draft.values = {
        "title": owner,
        "owner": "" if scope == "ent" else f"(?i){_literal(owner)}",
        "repos": f"(?i){_any_of(repositories)}" if repositories else "",
        "labels": f"(?i)(({_any_of([*trigger.items('labels'), *usual])})(,|$))*",
    }
    draft.server = NAMED_BY_LABELS


def azure_pipelines(trigger: Trigger, draft: Draft) -> None:
    name = trigger.setting("poolName")
    draft.values = {"title": name or trigger.required("poolID"), "pool": name and f"(?i){_literal(name)}"}
    pools = "agentPoolName=~<pool>" if name else "agentPoolID=<poolID>"
    draft.write("$labels", f"job=<job?>,{pools}")
    if url := trigger.address("organizationURL"):
        draft.server = Server(url.rpartition("://")[2].rstrip("/").lower(), is_address=True)


def beanstalkd(trigger: Trigger, draft: Draft) -> None:
    if trigger.metadata.flag("includeDelayed"):
        draft.queries["depth"] += " + " + draft.queries["depth"].replace("jobs_ready", "jobs_delayed")


def ibm_mq(trigger: Trigger, draft: Draft) -> None:
    names = trigger.items("queueNames") or trigger.items("queueName") or [trigger.required("queueName")]
    draft.values = {"title": ",".join(names), "queues": _any_of(names)}
    draft.write("$operation", trigger.metadata.choice("operation", "max", "sum", "avg"))
