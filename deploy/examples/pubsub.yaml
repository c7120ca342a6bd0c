# A Deployment of Google Pub/Sub subscribers. Queries only: it has not been run against Google Cloud.
# Needs: the job `stackdriver` of prometheus/scrape.yaml; roles/monitoring.viewer for the exporter.
apiVersion: v1
kind: ConfigMap
metadata:
  name: pubsub-scaling
  labels:
    batch-autoscaler/policy: "true"
data:
  uploads.yaml: |
    target: {kind: Deployment, name: uploads}
    queue:
      # Its samples carry Google's time, some minutes back, where a plain selector may not look. A range would outlast
      # an outage, so the exporter must also be up and free of errors.
      depth: >-
        max(last_over_time(
        stackdriver_pubsub_subscription_pubsub_googleapis_com_subscription_num_undelivered_messages{subscription_id="uploads"}[10m]))
        unless on() stackdriver_monitoring_last_scrape_error{job="stackdriver"} > 0
      inFlight: vector(0)  # A message is undelivered until it is acknowledged, so depth counts these too.
      oldestAge: >-
        max(last_over_time(
        stackdriver_pubsub_subscription_pubsub_googleapis_com_subscription_oldest_unacked_message_age{subscription_id="uploads"}[10m]))
      heartbeat: up{job="stackdriver"}
      lag: 1m  # Google samples once a minute. The rest of its delay shows in the samples' own time.
    goal: {itemsPerWorker: 10}
    max: 40
    interval: 30s
    scaleDown: {mode: immediate, stabilize: 5m}  # Nothing says which pods are busy.
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: uploads
spec:
  selector:
    matchLabels: {app: uploads}
  template:
    metadata:
      labels: {app: uploads}
    spec:
      terminationGracePeriodSeconds: 600  # Your longest item.
      containers:
        - name: worker  # It acknowledges a message once that is done, and finishes it on SIGTERM.
          image: example/uploads
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: uploads
spec:
  maxUnavailable: 1  # A drain takes one worker at a time.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app: uploads}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: stackdriver-exporter
spec:
  selector:
    matchLabels: {app: stackdriver-exporter}
  template:
    metadata:
      labels: {app: stackdriver-exporter}
    spec:
      containers:
        - name: exporter
          image: prometheuscommunity/stackdriver-exporter
          args:
            - --google.project-ids=PROJECT
            - --monitoring.metrics-prefixes=pubsub.googleapis.com/subscription/num_undelivered_messages
            - --monitoring.metrics-prefixes=pubsub.googleapis.com/subscription/oldest_unacked_message_age
          ports: [{name: metrics, containerPort: 9255}]
