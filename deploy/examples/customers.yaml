# A RabbitMQ queue for each customer, named ingest.CUSTOMER. New queues are found by themselves, and share 12 workers.
# Needs: the chart's rbac.createJobs; the job `rabbitmq` of prometheus/scrape.yaml; an image with pika and your work.py.
apiVersion: v1
kind: ConfigMap
metadata:
  name: customers-scaling
  labels:
    batch-autoscaler/policy: "true"
data:
  ingest.yaml: |
    target: {kind: CronJob, name: ingest, launch: true}
    queue:
      depth: sum by (queue) (rabbitmq_queue_messages_ready{vhost="/",queue=~"ingest[.].+"})
      inFlight: sum by (queue) (rabbitmq_queue_messages_unacked{vhost="/",queue=~"ingest[.].+"})
      each: queue
      # There may be no queue at all. The heartbeat tells that from an outage.
      onMissingSeries: zero
      heartbeat: up{job="rabbitmq"}
      lag: 5s  # RabbitMQ refreshes its figures this often.
      maxAge: 2m
    goal: {itemsPerWorker: 1}
    max: 12
    maxPerQueue: 8  # So that a newcomer need not wait for one large customer's items to end.
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: ingest
spec:
  suspend: true  # It is only a template.
  schedule: "@yearly"
  jobTemplate:
    spec:
      backoffLimit: 0  # A message that fails goes back to its queue, and gets a Job of its own.
      podFailurePolicy: {rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]}
      template:
        metadata:
          labels: {app: ingest}
          annotations:
            karpenter.sh/do-not-disrupt: "true"
            cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
        spec:
          restartPolicy: Never
          terminationGracePeriodSeconds: 600  # Your longest item, for when a node is drained.
          containers:
            - name: worker
              image: example/ingest
              command: [python, /recipe/worker.py]
              env:
                # pika sends no heartbeat while handle() runs, and RabbitMQ would hang up.
                - {name: AMQP_URL, value: "amqp://worker:change-me@rabbitmq:5672/%2F?heartbeat=0"}
                - name: QUEUE
                  valueFrom: {fieldRef: {fieldPath: "metadata.annotations['batch-autoscaler/queue']"}}
              volumeMounts: [{name: recipe, mountPath: /recipe}]
          volumes: [{name: recipe, configMap: {name: ingest-worker}}]
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: ingest-worker
data:
  worker.py: |
    import os
    import sys

    import pika

    from work import handle

    with pika.BlockingConnection(pika.URLParameters(os.environ["AMQP_URL"])) as connection:
        channel = connection.channel()
        try:
            delivery, _, body = channel.basic_get(os.environ["QUEUE"])
        except pika.exceptions.ChannelClosedByBroker as error:
            if error.reply_code != 404:
                raise
            sys.exit()  # The customer has left since the queue was scraped.
        # One message, and then its place is free for the next customer's turn.
        if delivery is not None:
            handle(body.decode())  # It must end within RabbitMQ's consumer_timeout, 30 minutes.
            channel.basic_ack(delivery.delivery_tag)
