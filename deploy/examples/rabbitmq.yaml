# A Job that works through a known number of RabbitMQ messages, one for each pod. Use `kubectl create`, not `apply`.
# Needs: the job `rabbitmq` of prometheus/scrape.yaml; an image with pika and your work.py.
#
# These queries see a running item only if its worker acknowledges it at the end. With auto-ack, or with Celery's
# defaults, a busy worker looks idle: see celery.yaml.
apiVersion: v1
kind: ConfigMap
metadata:
  name: rabbitmq-scaling
  labels:
    batch-autoscaler/policy: "true"
data:
  thumbnails.yaml: |
    target: {kind: Job, name: thumbnails}
    queue:
      depth: sum(rabbitmq_queue_messages_ready{vhost="/",queue="thumbnails"})
      inFlight: sum(rabbitmq_queue_messages_unacked{vhost="/",queue="thumbnails"})
      # For a classic queue whose publishers set the property `timestamp`. An unacknowledged message counts too.
      oldestAge: >-
        clamp_min(time() - min(rabbitmq_queue_head_message_timestamp{vhost="/",queue="thumbnails"} > 0), 0)
      lag: 5s  # RabbitMQ refreshes its figures this often.
      maxAge: 2m
    goal: {itemsPerWorker: 10}
    max: 50

  # One pair of queries for any number of Jobs: each follows the queue named in its `queue` label.
  tenants.yaml: |
    target: {kind: Job, selector: app=tenant-import}
    queue:
      depth: sum by (queue) (rabbitmq_queue_messages_ready{vhost="imports"})
      inFlight: sum by (queue) (rabbitmq_queue_messages_unacked{vhost="imports"})
      seriesLabel: queue
      targetLabel: queue
      lag: 5s
      maxAge: 2m
    goal: {itemsPerWorker: 20}
    max: 10
---
apiVersion: batch/v1
kind: Job
metadata:
  name: thumbnails
spec:
  completions: 1000  # The number of messages.
  parallelism: 0
  podFailurePolicy:  # An evicted pod has not failed.
    rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]
  template:
    metadata:
      labels: {app: thumbnails}
      annotations:  # A node autoscaler waits for the pod to end.
        karpenter.sh/do-not-disrupt: "true"
        cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
    spec:
      schedulingGates: [{name: batch-autoscaler/admit}]  # So that a shrink removes no pod that has started.
      restartPolicy: Never
      terminationGracePeriodSeconds: 600  # Your longest item, for when a node is drained.
      containers:
        - name: worker
          image: example/thumbnails
          command: [python, /recipe/worker.py]
          # pika sends no heartbeat while handle() runs, and RabbitMQ would hang up.
          env: [{name: AMQP_URL, value: "amqp://worker:change-me@rabbitmq:5672/%2F?heartbeat=0"}]
          volumeMounts: [{name: recipe, mountPath: /recipe}]
      volumes: [{name: recipe, configMap: {name: thumbnails-worker}}]
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: thumbnails-worker
data:
  worker.py: |
    import os

    import pika

    from work import handle

    with pika.BlockingConnection(pika.URLParameters(os.environ["AMQP_URL"])) as connection:
        channel = connection.channel()
        channel.basic_qos(prefetch_count=1)  # A prefetched message would count as in flight while it waits.
        # It waits for a message: to exit without one would use up a completion.
        delivery, _, body = next(channel.consume("thumbnails"))
        handle(body.decode())  # It must end within RabbitMQ's consumer_timeout, 30 minutes.
        channel.cancel()  # First, or the acknowledgement would bring the next message.
        channel.basic_ack(delivery.delivery_tag)
