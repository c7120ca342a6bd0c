"""The triggers that have a query, by their `type`. A test holds the queries to those of deploy/examples."""

from dataclasses import replace

from autoscaler.cli.importing.keda import options
from autoscaler.cli.importing.keda.brokers import Broker
from autoscaler.cli.importing.queries import NONE_BESIDES

_REDIS_IS_UP = (
    " unless on() (redis_up{job=<job>} == 0 or redis_loading_dump_file{job=<job>} == 1"
    " or redis_cluster_state{job=<job>} == 0)"
)

_RABBITMQ = Broker(
    exporter="RabbitMQ's /metrics/per-object, as in deploy/examples/rabbitmq.yaml",
    job="rabbitmq",
    labels="job=<job?>,vhost=<vhost?>,queue=<queueName>",
    queries={
        "depth": "sum(rabbitmq_queue_messages_ready{$labels})",
        "inFlight": "sum(rabbitmq_queue_messages_unacked{$labels})",
        "lag": "5s",
        "maxAge": "2m",
    },
    name="queueName",
    target="queueLength value",
    default_target=20,
    activation="activationValue",
    address="host",
    connection="username password timeout pageSize connectionName",
    refine=options.rabbitmq,
)
_REDIS = Broker(
    exporter='redis_exporter as job="redis", as in deploy/examples/redis.yaml',
    job="redis",
    queries={
        "depth": "(max(redis_key_size{job=<job>,db=<db>,key=<listName>})"
        " or 0 * max(redis_cluster_enabled{job=<job>} == 1 or redis_exporter_build_info{job=<job>,"
        'version=~"v?(1[.](7[3-9]|[89][0-9]|[0-9]{3})|[2-9])[.].*"}))' + _REDIS_IS_UP,
        "heartbeat": "up{job=<job>}",
        "maxAge": "2m",
    },
    name="listName",
    target="listLength",
    default_target=5,
    activation="activationListLength",
    address="address addresses host hosts port ports",
    connection="username password sentinelMaster sentinelUsername sentinelPassword",
    refine=options.redis_list,
)
_REDIS_STREAMS = replace(
    _REDIS,
    exporter='redis_exporter as job="redis", as in deploy/examples/redis-streams.yaml',
    labels="job=<job>,db=<db>,stream=<stream>",
    queries=_REDIS.queries | {"depth": "max($entries)" + _REDIS_IS_UP},
    name="stream",
    activation="activationLagCount",
    refine=options.redis_stream,
)
_SQS = Broker(
    exporter="yet-another-cloudwatch-exporter, as in deploy/examples/sqs.yaml",
    job="cloudwatch",
    labels="job=<job?>,region=<region?>,account_id=<account?>,dimension_QueueName=<queue>",
    queries={
        "depth": "max(aws_sqs_approximate_number_of_messages_visible_maximum{$labels})",
        "inFlight": "max(aws_sqs_approximate_number_of_messages_not_visible_maximum{$labels})",
        "lag": "5m",
        "maxAge": "3m",
    },
    name="queue",
    target="queueLength",
    default_target=5,
    activation="activationQueueLength",
    connection="awsEndpoint awsAccessKeyID awsSecretAccessKey awsSessionToken awsRoleArn identityOwner",
    may_vanish=True,
    note="CloudWatch's figures are minutes old, and stop for a queue that has long been idle; set lag to "
    "your exporter's delay, and consider a fallback of one worker",
    refine=options.sqs,
)
_KAFKA = Broker(
    exporter="kafka_exporter, as in deploy/examples/kafka.yaml",
    job="kafka",
    queries={
        "depth": "sum(max by (topic, partition) (kafka_consumergroup_lag{$group} >= 0)"
        " or max by (topic, partition) ($uncommitted) unless on (topic, partition)"
        " (kafka_consumergroup_current_offset{$group} >= 0"
        " or kafka_consumergroup_current_offset{$group} offset 5m >= 0))",
        "inFlight": "0 * (count(count by (topic, partition) (kafka_consumergroup_lag{$group}"
        " and kafka_consumergroup_current_offset{$group} >= 0"
        " or kafka_topic_partition_current_offset{$labels} == kafka_topic_partition_oldest_offset{$labels}"
        ")) == $partitions)",
        "maxAge": "2m",
    },
    name="title",
    target="lagThreshold",
    default_target=10,
    activation="activationLagThreshold",
    address="bootstrapServers",
    connection="version sasl saslTokenProvider username password awsRegion awsEndpoint fullMetadata",
    refine=options.kafka,
)
_POSTGRESQL = Broker(
    exporter="sql_exporter, as in deploy/examples/postgresql.yaml",
    job="sql",
    queries={
        "depth": 'max($metric{col="waiting"} and ignoring (col)'
        ' (timestamp($metric{col="read_at"}) - $metric{col="read_at"} < 30))',
        "lag": "5s",
        "maxAge": "2m",
    },
    name="title",
    target="targetQueryValue",
    default_target=None,
    activation="activationTargetQueryValue",
    connection="connection host port userName password dbName sslmode",
    refine=options.sql("extract(epoch FROM now())"),
)
_PUBSUB = Broker(
    exporter='stackdriver_exporter as job="stackdriver", as in deploy/examples/pubsub.yaml',
    job="stackdriver",
    labels="job=<job?>,project_id=<project?>,subscription_id=<subscription>",
    queries={
        "depth": "max(last_over_time("
        "stackdriver_pubsub_subscription_pubsub_googleapis_com_subscription_num_undelivered_messages"
        "{$labels}[10m])) unless on() stackdriver_monitoring_last_scrape_error{job=<job>} > 0",
        "inFlight": NONE_BESIDES,
        "heartbeat": "up{job=<job>}",
        "lag": "1m",
    },
    name="subscription",
    target="subscriptionSize value",
    default_target=10,
    activation="activationValue",
    connection="credentials credentialsFromEnvFile",
    refine=options.pubsub,
)
_SERVICE_BUS = Broker(
    exporter="Promitor, as in deploy/examples/azure-service-bus.yaml",
    job="promitor",
    labels="job=<job?>,instance_name=<owner?>,entity_name=<entity>",
    queries={
        "depth": "max(azure_service_bus_active_messages{$labels})"
        ' unless on() promitor_scrape_error{job=<job?>,metric_name="azure_service_bus_active_messages"} > 0',
        "inFlight": NONE_BESIDES,
        "lag": "5m",
        "maxAge": "3m",
    },
    name="entity",
    target="queueLength messageCount",  # The first is from before KEDA 2.0.
    default_target=5,
    activation="activationMessageCount",
    connection="connection cloud endpointSuffix",
    note="Azure Monitor's figures are minutes old, where KEDA asked the queue itself, so workers start later",
    refine=options.service_bus,
)
_STORAGE_QUEUE = Broker(
    exporter="Promitor, as in deploy/examples/azure-storage-queue.yaml",
    job="promitor",
    queries={
        "depth": "max(azure_storage_queue_messages{job=<job?>,instance_name=<owner?>,queue_name=<queueName>})"
        ' unless on() promitor_scrape_error{job=<job?>,metric_name="azure_storage_queue_messages"} > 0',
        "inFlight": NONE_BESIDES,
        "lag": "1m",
        "maxAge": "3m",
    },
    name="queueName",
    target="queueLength",
    default_target=5,
    activation="activationQueueLength",
    connection="connection cloud endpointSuffix",
    refine=options.storage_queue,
)
_JETSTREAM = Broker(
    exporter="prometheus-nats-exporter, as in deploy/examples/nats-jetstream.yaml",
    job="nats",
    labels="job=<job?>,account=<account?>,account_id=<accountID?>,stream_name=<stream>,"
    'consumer_name=<consumer>,is_consumer_leader="true"',
    queries={
        "depth": "max(jetstream_consumer_num_pending{$labels} or nats_consumer_num_pending{$labels})",
        "inFlight": "max(jetstream_consumer_num_ack_pending{$labels}"
        " or nats_consumer_num_ack_pending{$labels})",
        "maxAge": "2m",
    },
    name="consumer",
    target="lagThreshold",
    default_target=10,
    activation="activationLagThreshold",
    address="natsServerMonitoringEndpoint",
    connection="useHttps",
)
_PULSAR = Broker(
    exporter="the /metrics/ of every Pulsar broker, with its figures for each topic on",
    job="pulsar",
    queries={
        "depth": "sum(max by (topic, partition) (pulsar_subscription_back_log"
        "{job=<job?>,topic=~<topics>,subscription=<subscription>}))",
        "inFlight": NONE_BESIDES,
        "maxAge": "2m",
    },
    name="subscription",
    target="msgBacklog msgBacklogThreshold",
    default_target=10,
    activation="activationMsgBacklogThreshold",
    address="adminURL",
    connection="authModes isPartitionedTopic oauthTokenURI scope clientID endpointParams",
    note="a partition whose broker is not scraped is left out of the sum; add a heartbeat",
    refine=options.pulsar,
)

BROKERS = {
    "apache-kafka": _KAFKA,
    "aws-sqs-queue": _SQS,
    "azure-queue": _STORAGE_QUEUE,
    "azure-servicebus": _SERVICE_BUS,
    "gcp-pubsub": _PUBSUB,
    "kafka": _KAFKA,
    "mssql": replace(
        _POSTGRESQL,
        target="targetValue",
        activation="activationTargetValue",
        connection="connectionString host port username password database",
        refine=options.sql("DATEDIFF_BIG(second, '1970-01-01', GETUTCDATE())"),
    ),
    "mysql": replace(
        _POSTGRESQL,
        target="queryValue",
        activation="activationQueryValue",
        connection="connectionString host port username password dbName",
        refine=options.sql("unix_timestamp()"),
    ),
    "nats-jetstream": _JETSTREAM,
    "postgresql": _POSTGRESQL,
    "pulsar": _PULSAR,
    "rabbitmq": _RABBITMQ,
    "redis": _REDIS,
    "redis-cluster": _REDIS,
    "redis-cluster-streams": _REDIS_STREAMS,
    "redis-sentinel": _REDIS,
    "redis-sentinel-streams": _REDIS_STREAMS,
    "redis-streams": _REDIS_STREAMS,
}
