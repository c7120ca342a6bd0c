# A Deployment of Kafka consumers.
# Needs: the job `kafka` of prometheus/scrape.yaml; an image whose consumer commits a message only once it is done.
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
      # The lag that is known. The exporter gives -1 for a partition with no commit, whatever it holds, and
      # leaves out one that it cannot look up.
      depth: >-
        sum(max by (partition) (clamp_min(kafka_consumergroup_lag{consumergroup="indexer",topic="documents"}, 0)))
      # Lag already counts the messages being worked on, so this is 0. It has a value only while every partition
      # has a known lag or is empty. Without one, the Deployment can grow but not shrink.
      inFlight: >-
        0 * (count(count by (partition) (
        kafka_consumergroup_lag{consumergroup="indexer",topic="documents"}
        and kafka_consumergroup_current_offset{consumergroup="indexer",topic="documents"} >= 0
        or kafka_topic_partition_current_offset{topic="documents"}
        == kafka_topic_partition_oldest_offset{topic="documents"}
        )) == max(kafka_topic_partitions{topic="documents"}))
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
