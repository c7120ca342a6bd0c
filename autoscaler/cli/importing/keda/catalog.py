"""The triggers that have a query, by their `type`. A test holds the queries to those of deploy/examples."""

from dataclasses import replace

from autoscaler.cli.importing.keda import entries, options
from autoscaler.cli.importing.keda.brokers import Broker
from autoscaler.cli.importing.keda.trigger import Trigger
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
    no_query_with=dict.fromkeys(
        ("mode=QueueLength", "publishRate"),
        "only mode QueueLength is a queue; for work that must keep up with arrivals, use goal.maxWait",
    ),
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
    without={
        "excludePersistentLag": "a stuck partition's lag counts; alert on it, as it keeps workers running",
        "limitToPartitionsWithLag": "workers may outnumber the partitions that lag; consider a lower max",
        "ensureEvenDistributionOfPartitions": "any number of workers may run; some may get more partitions",
    },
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
    refine=entries.sql("extract(epoch FROM now())"),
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
    no_query_with=dict.fromkeys(
        ("mode=SubscriptionSize|NumUndeliveredMessages", "topicName"),
        "only a subscription's size is a queue; for an age, use goal.maxWait",
    ),
    refine=options.pubsub,
)
_SERVICE_BUS = Broker(
    exporter="Promitor, as in deploy/examples/azure-service-bus.yaml",
    job="promitor",
    labels="job=<job?>,instance_name=<owner?>,entity_name=<queueName>",
    queries={
        "depth": "max(azure_service_bus_active_messages{$labels})"
        ' unless on() promitor_scrape_error{job=<job?>,metric_name="azure_service_bus_active_messages"} > 0',
        "inFlight": NONE_BESIDES,
        "lag": "5m",
        "maxAge": "3m",
    },
    name="queueName",
    target="queueLength messageCount",  # The first is from before KEDA 2.0.
    default_target=5,
    activation="activationMessageCount",
    connection="connection cloud endpointSuffix",
    note="Azure Monitor's figures are minutes old, where KEDA asked the queue itself, so workers start later",
    refine=options.service_bus,
)
_SERVICE_BUS_DIRECTLY = replace(
    _SERVICE_BUS,
    exporter='marcinbudny/servicebus_exporter as job="servicebus", since Promitor has no such figure',
    job="servicebus",
    queries={
        "depth": "$operation(max by (name) (servicebus_$kind_active_messages"
        "{job=<job>,topic_name=~<topic?>,name=~<name>}))",
        "inFlight": NONE_BESIDES,
        "heartbeat": "servicebus_up{job=<job>}",
        "maxAge": "2m",
    },
    name="title",
    note="",
    refine=options.service_bus_directly,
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
    without={"queueLengthStrategy=all": "delayed messages and those being worked on count too"},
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
_TEMPORAL = Broker(
    exporter="the metrics of every matching service of Temporal, without a prefix",
    job="temporal",
    labels="job=<job?>,task_type=~<types?>,worker_deployment_name=~<workerDeploymentName?>,"
    'worker_build_id=~<workerDeploymentBuildId?>,taskqueue=~<taskQueue>,partition!="__sticky__"',
    queries={
        # Prometheus renames the label if the scrape job has one of that name.
        "depth": "sum(approximate_backlog_count{$labels,exported_namespace=~<namespace>}"
        ' or approximate_backlog_count{$labels,exported_namespace="",namespace=~<namespace>})',
        "lag": "1m",
        "maxAge": "2m",
    },
    name="title",
    target="targetQueueSize",
    default_target=5,
    activation="activationTargetQueueSize",
    address="endpoint",
    connection="apiKey minConnectTimeout tlsServerName",
    may_vanish=True,
    note="Temporal stops counting a task queue that has had no poll and no new task for 5 minutes, so "
    "waiting tasks can read 0; keep one worker if yours may take that long to start",
    without={
        "buildId selectAllActive selectUnversioned": "the tasks of every version count",
        "includeRunningWorkflowCount": "running workflows keep no worker; set min: 1 for them",
    },
    refine=options.temporal,
)
_GITHUB_RUNNER = Broker(
    exporter='promhippie/github_exporter as job="github", with --collector.workflow_jobs',
    job="github",
    labels="job=<job>,owner=~<owner?>,repo=~<repos?>,labels=~<labels>",
    queries={
        "depth": "count(github_workflow_job_status{$labels} == 1)",  # Queued.
        "inFlight": "count(github_workflow_job_status{$labels} == 3)",
        "heartbeat": "up{job=<job>}",
        "onMissingSeries": "zero",
        "maxAge": "2m",
    },
    name="title",
    target="targetWorkflowQueueLength",
    default_target=1,
    connection="githubApiURL enableEtags applicationID installationID personalAccessToken",
    note="the exporter learns of jobs only from GitHub's workflow_job webhook, so send it that; a job whose "
    "event it misses is not counted, or counts for a day",
    without={"matchUnlabeledJobsWithUnlabeledRunners": "jobs without a label count too"},
    refine=options.github_runner,
)
_AZURE_PIPELINES = Broker(
    exporter="webdevops/azure-devops-exporter",
    job="azure-devops",
    queries={
        "depth": "max(azure_devops_agentpool_queue_length{job=<job?>}"
        " and on (agentPoolID) azure_devops_agentpool_info{$labels})",
        "lag": "30s",
        "maxAge": "2m",
    },
    name="title",
    target="targetPipelinesQueueLength",
    default_target=1,
    activation="activationTargetPipelinesQueueLength",
    connection="organizationURL personalAccessToken jobsToFetch fetchUnfinishedJobsOnly requireAllDemands "
    "requireAllDemandsAndIgnoreOthers caseInsensitiveDemandsProcessing",
    no_query_with={"parent demands": "the exporter counts only a whole pool; give these agents their own"},
    refine=options.azure_pipelines,
)
_CLOUD_TASKS = replace(
    _PUBSUB,
    exporter='stackdriver_exporter as job="stackdriver", reading cloudtasks.googleapis.com/queue/depth',
    labels="job=<job?>,project_id=<projectID?>,queue_id=<queueName>",
    queries=_PUBSUB.queries
    | {
        "depth": "max(last_over_time("
        "stackdriver_cloud_tasks_queue_cloudtasks_googleapis_com_queue_depth{$labels}[10m]))"
        " unless on() stackdriver_monitoring_last_scrape_error{job=<job>} > 0"
    },
    name="queueName",
    target="value",
    default_target=100,
    without={"filterDuration": "the newest sample of the last 10 minutes counts"},
    refine=None,
)
_ACTIVEMQ = Broker(
    exporter="jmx_exporter in the broker, with its example config activemq.yml",
    job="activemq",
    queries={
        "depth": "max(activemq_queue_queue_size{job=<job?>,destination=<destinationName>})",
        "inFlight": NONE_BESIDES,
        "maxAge": "2m",
    },
    name="destinationName",
    target="targetQueueSize",
    default_target=10,
    activation="activationTargetQueueSize",
    address="managementEndpoint",
    connection="brokerName username password corsHeader",
    no_query_with={"restAPITemplate": "its restAPITemplate may read any figure; name the queue instead"},
)
_ARTEMIS = replace(
    _ACTIVEMQ,
    exporter="the /metrics/ of Artemis's Prometheus plugin",
    job="artemis",
    queries=_ACTIVEMQ.queries
    | {"depth": "max(artemis_message_count{job=<job?>,broker=<brokerName?>,queue=<queueName>})"},
    name="queueName",
    target="queueLength",
    activation="activationQueueLength",
    default_activation=10,
    connection="brokerAddress username password corsHeader",
    no_query_with={"restApiTemplate": "its restApiTemplate may read any figure; name the queue instead"},
)
_BEANSTALKD = Broker(
    exporter='messagebird/beanstalkd_exporter as job="beanstalkd"',
    job="beanstalkd",
    queries={
        "depth": "max(tube_current_jobs_ready{job=<job>,tube=<tube>})",
        "inFlight": "max(tube_current_jobs_reserved{job=<job>,tube=<tube>})",
        "heartbeat": "current_tubes{job=<job>}",
        "onMissingSeries": "zero",  # A tube that nobody uses goes.
        "maxAge": "2m",
    },
    name="tube",
    target="value",
    default_target=None,
    activation="activationValue",
    address="server",
    connection="timeout",
    refine=options.beanstalkd,
)
_IBM_MQ = Broker(
    exporter="IBM's mq_prometheus, with these queues among those that it monitors",
    job="ibmmq",
    queries={
        "depth": "$operation(max by (queue) (ibmmq_queue_depth{job=<job?>,queue=~<queues>}))",
        "maxAge": "2m",
    },
    name="title",
    target="queueDepth",
    default_target=20,
    activation="activationQueueDepth",
    address="host",
    connection="username password",
    note="if the exporter reads several queue managers, add a qmgr label",
    refine=options.ibm_mq,
)
_SOLACE = Broker(
    exporter="solace-prometheus-exporter, with its QueueDetails",
    job="solace",
    queries={
        "depth": "max(solace_queue_spool_usage_msgs"
        "{job=<job?>,vpn_name=<messageVpn>,queue_name=<queueName>})",
        "inFlight": NONE_BESIDES,
        "maxAge": "2m",
    },
    name="queueName",
    target="messageCountTarget",
    default_target=None,
    activation="activationMessageCountTarget",
    address="solaceSempBaseURL",
    connection="username password",
    no_query_with={"messageSpoolUsageTarget messageReceiveRateTarget": "only a count of messages is a queue"},
)
_MONGODB = Broker(
    exporter="raffis/mongodb-query-exporter",
    job="mongodb",
    queries={"depth": "max($metric)", "maxAge": "2m"},
    name="title",
    target="queryValue",
    default_target=None,
    activation="activationQueryValue",
    connection="connectionString scheme host port username password",
    refine=entries.mongodb,
)
_METRICS_API = replace(
    _MONGODB,
    exporter="json_exporter",
    job="json",
    target="targetValue",
    activation="activationTargetValue",
    connection="url timeout authMode authModes method keyParamName aggregationType",
    no_query_with={
        "format=json": "json_exporter reads only JSON; have Prometheus scrape that value",
        "aggregateFromKubeServiceEndpoints": "it asks every pod of a Service; scrape each, and aggregate",
    },
    refine=entries.metrics_api,
)

BROKERS = {
    "activemq": _ACTIVEMQ,
    "apache-kafka": _KAFKA,
    "artemis-queue": _ARTEMIS,
    "aws-sqs-queue": _SQS,
    "azure-pipelines": _AZURE_PIPELINES,
    "azure-queue": _STORAGE_QUEUE,
    "azure-servicebus": _SERVICE_BUS,
    "beanstalkd": _BEANSTALKD,
    "gcp-cloudtasks": _CLOUD_TASKS,
    "gcp-pubsub": _PUBSUB,
    "github-runner": _GITHUB_RUNNER,
    "ibmmq": _IBM_MQ,
    "kafka": _KAFKA,
    "metrics-api": _METRICS_API,
    "mongodb": _MONGODB,
    "mssql": replace(
        _POSTGRESQL,
        target="targetValue",
        activation="activationTargetValue",
        connection="connectionString host port username password database",
        refine=entries.sql("DATEDIFF_BIG(second, '1970-01-01', GETUTCDATE())"),
    ),
    "mysql": replace(
        _POSTGRESQL,
        target="queryValue",
        activation="activationQueryValue",
        connection="connectionString host port username password dbName",
        refine=entries.sql("unix_timestamp()"),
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
    "solace-event-queue": _SOLACE,
    "temporal": _TEMPORAL,
}


def broker_of(trigger: Trigger) -> Broker | None:
    broker = BROKERS.get(trigger.fields.text("type"))
    if broker is _SERVICE_BUS and (trigger.setting("topicName") or trigger.metadata.flag("useRegex")):
        return _SERVICE_BUS_DIRECTLY
    return broker
