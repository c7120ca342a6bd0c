# A Deployment on an Azure Service Bus queue. Queries only: it has not been run against Azure.
# Needs: Promitor's scraper with the declaration below, which names the metric; the job `promitor` of
# prometheus/scrape.yaml. Leave metricUnavailableValue at NaN: 0 would turn a gap into an empty queue.
apiVersion: v1
kind: ConfigMap
metadata:
  name: service-bus-scaling
  labels:
    batch-autoscaler/policy: "true"
data:
  orders.yaml: |
    target: {kind: Deployment, name: orders}
    queue:
      # Promitor repeats its last value when Azure fails it.
      depth: >-
        max(azure_service_bus_active_messages{instance_name="shop",entity_name="orders"})
        unless on() promitor_scrape_error{metric_name="azure_service_bus_active_messages"} > 0
      inFlight: vector(0)  # A locked message is still active, so depth counts these too.
      lag: 5m  # Azure Monitor's own delay, plus Promitor's schedule.
      maxAge: 3m
    goal: {itemsPerWorker: 5}
    max: 40
    interval: 30s
    scaleDown: {mode: immediate, stabilize: 5m}  # Nothing says which pods are busy.
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: orders
spec:
  selector:
    matchLabels: {app: orders}
  template:
    metadata:
      labels: {app: orders}
    spec:
      terminationGracePeriodSeconds: 600  # Your longest item.
      containers:
        - name: worker  # It receives in peek-lock mode, and finishes its message on SIGTERM.
          image: example/orders
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: orders
spec:
  maxUnavailable: 1  # A drain takes one worker at a time.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app: orders}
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
      - name: azure_service_bus_active_messages
        description: Messages that wait or are being worked on
        resourceType: ServiceBusNamespace
        azureMetricConfiguration: {metricName: ActiveMessages, aggregation: {type: Maximum}}
        resources: [{namespace: shop, queueName: orders}]
