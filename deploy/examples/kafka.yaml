# A Deployment of Kafka consumers. Queries only: it has not been run against Kafka.
# Needs: the job `kafka` of prometheus/scrape.yaml; an image whose consumer commits a message only once it is done,
# and has auto.offset.reset=earliest. With `latest`, it skips messages that the policy goes on counting.
apiVersion: v1
kind: ConfigMap
metadata:
  name: kafka-scaling
  labels:
    batch-autoscaler/policy: "true"
data:
  indexer.yaml: |
    target: {kind: Deployment, name: indexer}
    queue:
      # A partition with no commit has a lag of -1 or, in a new group, none. It counts with all that it holds,
      # unless it had a commit 5 minutes ago: then the exporter has only failed to look it up.
      depth: >-
        sum(max by (topic, partition) (kafka_consumergroup_lag{consumergroup="indexer",topic="documents"} >= 0)
        or max by (topic, partition) (kafka_topic_partition_current_offset{topic="documents"}
        - kafka_topic_partition_oldest_offset{topic="documents"})
        unless on (topic, partition) (
        kafka_consumergroup_current_offset{consumergroup="indexer",topic="documents"} >= 0
        or kafka_consumergroup_current_offset{consumergroup="indexer",topic="documents"} offset 5m >= 0))
      # Lag already counts the messages being worked on, so this is 0. It has a value only while every partition
      # has a known lag or is empty. Without one, the Deployment can grow but not shrink.
      inFlight: >-
        0 * (count(count by (topic, partition) (
        kafka_consumergroup_lag{consumergroup="indexer",topic="documents"}
        and kafka_consumergroup_current_offset{consumergroup="indexer",topic="documents"} >= 0
        or kafka_topic_partition_current_offset{topic="documents"}
        == kafka_topic_partition_oldest_offset{topic="documents"}
        )) == sum(max by (topic) (kafka_topic_partitions{topic="documents"})))
      maxAge: 2m
    goal: {itemsPerWorker: 1000}
    min: 1   # A group without consumers loses its offsets in time, and its lag with them.
    max: 12  # The topic's partitions: further consumers would sit idle.
    # A removed consumer's uncommitted messages go to another, and each change rebalances the group.
    scaleDown: {mode: immediate, stabilize: 5m, maxPerMinute: 2}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: indexer
spec:
  selector:
    matchLabels: {app: indexer}
  template:
    metadata:
      labels: {app: indexer}
    spec:
      terminationGracePeriodSeconds: 120  # On SIGTERM: finish the batch, commit, and leave the group.
      containers:
        - name: worker
          image: example/indexer
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: indexer
spec:
  maxUnavailable: 1  # A drain takes one worker at a time.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app: indexer}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: kafka-exporter
spec:
  selector:
    matchLabels: {app: kafka-exporter}
  template:
    metadata:
      labels: {app: kafka-exporter}
    spec:
      containers:
        - name: exporter
          image: danielqsj/kafka-exporter
          args: ["--kafka.server=kafka:9092", "--topic.filter=^documents$", "--group.filter=^indexer$"]
          ports: [{name: metrics, containerPort: 9308}]
