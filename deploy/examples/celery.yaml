# Celery workers on RabbitMQ, as a Deployment that sheds only idle pods.
# Needs: the jobs `rabbitmq` and `flower` of prometheus/scrape.yaml; an image with celery, flower and your work.py.
apiVersion: v1
kind: ConfigMap
metadata:
  name: celery-scaling
  labels:
    batch-autoscaler/policy: "true"
data:
  tasks.yaml: |
    target: {kind: Deployment, name: tasks}
    queue:
      depth: sum(rabbitmq_queue_messages_ready{vhost="/",queue="celery"})
      # From the workers, not the broker: by default Celery acknowledges a task as it starts, so RabbitMQ
      # shows nothing while it runs. A worker is named celery@POD.
      inFlight: >-
        max by (pod) (label_replace(
        flower_worker_number_of_currently_executing_tasks{worker=~".+@tasks-[a-z0-9]+-[a-z0-9]+"},
        "pod", "$1", "worker", ".+@(.+)"))
      lag: 5s  # RabbitMQ refreshes its figures this often.
      maxAge: 2m
    goal: {itemsPerWorker: 1}  # At least --concurrency.
    max: 20
    scaleDown: {mode: idle, stabilize: 30s}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tasks
spec:
  selector:
    matchLabels: {app: tasks}
  template:
    metadata:
      labels: {app: tasks}
    spec:
      # Your longest task. A pod can take one between a scrape and its removal, and finishes it on SIGTERM.
      terminationGracePeriodSeconds: 600
      containers:
        - name: worker
          image: example/tasks
          # No shell around it, or SIGTERM never arrives. No --without-heartbeat, which Flower counts from.
          command: [celery, --workdir=/recipe, --app=tasks, worker, --concurrency=1]
          env: [{name: CELERY_BROKER_URL, value: "amqp://worker:change-me@rabbitmq:5672//"}]
          volumeMounts: [{name: recipe, mountPath: /recipe}]
      volumes: [{name: recipe, configMap: {name: tasks-app}}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tasks
spec:
  maxUnavailable: 1  # A drain takes one worker at a time.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app: tasks}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: tasks-app
data:
  tasks.py: |
    from celery import Celery

    from work import handle

    app = Celery()
    # A task whose worker dies is delivered again. It must end within RabbitMQ's consumer_timeout, 30 minutes.
    app.conf.task_acks_late = True
    app.conf.task_reject_on_worker_lost = True
    # With late acknowledgement, a busy worker then holds no waiting task where neither query would see it.
    app.conf.worker_prefetch_multiplier = 1
    app.task(handle, name="handle")
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: flower
spec:
  selector:
    matchLabels: {app: flower}
  template:
    metadata:
      labels: {app: flower}
    spec:
      containers:
        - name: exporter
          image: example/tasks
          # Without the purge, Flower repeats for ever what it last heard of a worker.
          command: [celery, flower, --purge_offline_workers=10]
          env: [{name: CELERY_BROKER_URL, value: "amqp://worker:change-me@rabbitmq:5672//"}]
          ports: [{name: metrics, containerPort: 5555}]
