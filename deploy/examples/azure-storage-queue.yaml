# A Deployment on an Azure Storage queue. Queries only: it has not been run against Azure.
# Needs: Promitor's scraper with the declaration below, which names the metric; the job `promitor` of
# prometheus/scrape.yaml. Leave metricUnavailableValue at NaN: 0 would turn a gap into an empty queue.
apiVersion: v1
kind: ConfigMap
metadata:
  name: storage-queue-scaling
  labels:
    batch-autoscaler/policy: "true"
data:
  invoices.yaml: |
    target: {kind: Deployment, name: invoices}
    queue:
      # Promitor asks the queue itself. Azure Monitor's QueueMessageCount is for a whole account, and hours old.
      depth: >-
        max(azure_storage_queue_messages{instance_name="shop",queue_name="invoices"})
        unless on() promitor_scrape_error{metric_name="azure_storage_queue_messages"} > 0
      inFlight: vector(0)  # The count includes invisible messages, so depth counts these too.
      oldestAge: max(azure_storage_queue_oldest_seconds{instance_name="shop",queue_name="invoices"})
      lag: 1m  # Promitor's schedule.
      maxAge: 3m
    goal: {itemsPerWorker: 5}
    max: 40
    interval: 30s
    scaleDown: {mode: immediate, stabilize: 5m}  # Nothing says which pods are busy.
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: invoices
spec:
  selector:
    matchLabels: {app: invoices}
  template:
    metadata:
      labels: {app: invoices}
    spec:
      terminationGracePeriodSeconds: 600  # Your longest item.
      containers:
        - name: worker  # It deletes a message once that is done, and finishes it on SIGTERM.
          image: example/invoices
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: invoices
spec:
  maxUnavailable: 1  # A drain takes one worker at a time.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app: invoices}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: promitor
data:
  metrics-declaration.yaml: |
    version: v1
    azureMetadata: {tenantId: TENANT, subscriptionId: SUBSCRIPTION, resourceGroupName: GROUP}
    metricDefaults:
      aggregation: {interval: "00:01:00"}
      scraping: {schedule: "0 * * ? * *"}  # Every minute.
    metrics:
      - name: azure_storage_queue_messages
        description: Messages that wait or are being worked on
        resourceType: StorageQueue
        azureMetricConfiguration: {metricName: MessageCount, aggregation: {type: Total}}
        resources: [{accountName: shop, queueName: invoices, sasToken: {environmentVariable: SAS_TOKEN}}]
      - name: azure_storage_queue_oldest_seconds
        description: The age of the first message that waits
        resourceType: StorageQueue
        azureMetricConfiguration: {metricName: TimeSpentInQueue, aggregation: {type: Total}}
        resources: [{accountName: shop, queueName: invoices, sasToken: {environmentVariable: SAS_TOKEN}}]
