# A Deployment on a durable pull consumer of NATS JetStream. Queries only: it has not been run against NATS.
# Needs: prometheus-nats-exporter with -jsz=all beside every server; the job `nats` of prometheus/scrape.yaml.
apiVersion: v1
kind: ConfigMap
metadata:
  name: nats-jetstream-scaling
  labels:
    batch-autoscaler/policy: "true"
data:
  pack.yaml: |
    target: {kind: Deployment, name: pack}
    queue:
      # Only the consumer's leader knows what is pending. NATS's Helm chart gives the metrics the prefix nats.
      # The exporter asks its server at each scrape, so there is no lag.
      depth: >-
        max(jetstream_consumer_num_pending{account="$G",stream_name="ORDERS",consumer_name="pack",is_consumer_leader="true"}
        or nats_consumer_num_pending{account="$G",stream_name="ORDERS",consumer_name="pack",is_consumer_leader="true"})
      inFlight: >-
        max(jetstream_consumer_num_ack_pending{account="$G",stream_name="ORDERS",consumer_name="pack",is_consumer_leader="true"}
        or nats_consumer_num_ack_pending{account="$G",stream_name="ORDERS",consumer_name="pack",is_consumer_leader="true"})
      maxAge: 2m
    goal: {itemsPerWorker: 10}
    max: 40
    scaleDown: {mode: idle}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: pack
spec:
  selector:
    matchLabels: {app: pack}
  template:
    metadata:
      labels: {app: pack}
    spec:
      terminationGracePeriodSeconds: 600  # Your longest item.
      containers:
        - name: worker  # It acknowledges a message once that is done, and finishes it on SIGTERM.
          image: example/pack
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: pack
spec:
  maxUnavailable: 1  # A drain takes one worker at a time.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app: pack}
