# A Redis list whose workers each take one item and exit. One Job is launched for each item, and none is removed.
# Needs: the chart's rbac.createJobs; the job `redis` of prometheus/scrape.yaml; an image with redis-py and your work.py.
apiVersion: v1
kind: ConfigMap
metadata:
  name: redis-scaling
  labels:
    batch-autoscaler/policy: "true"
data:
  render.yaml: |
    target: {kind: CronJob, name: render, launch: true}
    queue:
      # max, since a replica reports the list too. Any other Redis reports it as 0, so all must answer.
      # From version 1.73 the exporter has no series for an empty list. An older one gives 0, or has not looked.
      depth: >-
        (max(redis_key_size{job="redis",db="db0",key="render"})
        or 0 * max(redis_cluster_enabled{job="redis"} == 1
        or redis_exporter_build_info{job="redis",version=~"v?(1[.](7[3-9]|[89][0-9]|[0-9]{3})|[2-9])[.].*"}))
        unless on() (redis_up{job="redis"} == 0 or redis_loading_dump_file{job="redis"} == 1
        or redis_cluster_state{job="redis"} == 0)
      inFlight: >-
        max(redis_key_size{job="redis",db="db0",key="render:processing"})
        or 0 * max(redis_cluster_enabled{job="redis"} == 1
        or redis_exporter_build_info{job="redis",version=~"v?(1[.](7[3-9]|[89][0-9]|[0-9]{3})|[2-9])[.].*"})
      heartbeat: up{job="redis"}
      maxAge: 2m
    goal: {itemsPerWorker: 1}
    max: 100
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: render
spec:
  suspend: true  # It is only a template.
  schedule: "@yearly"
  jobTemplate:
    spec:
      backoffLimit: 0  # An item that fails goes back to the list, and gets a Job of its own.
      podFailurePolicy:  # An evicted pod has not failed.
        rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]
      template:
        metadata:
          labels: {app: render}
          annotations:  # A node autoscaler waits for the pod to end.
            karpenter.sh/do-not-disrupt: "true"
            cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
        spec:
          restartPolicy: Never
          terminationGracePeriodSeconds: 600  # Your longest item, for when a node is drained.
          containers:
            - name: worker
              image: example/render
              command: [python, /recipe/worker.py]
              env: [{name: REDIS_URL, value: "redis://redis:6379/0"}]
              volumeMounts: [{name: recipe, mountPath: /recipe}]
          volumes: [{name: recipe, configMap: {name: render-worker}}]
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: render-worker
data:
  worker.py: |
    import os

    from redis import Redis

    from work import handle

    redis = Redis.from_url(os.environ["REDIS_URL"], decode_responses=True)
    # Moved, not popped: the item outlives a crash, and counts as in flight.
    item = redis.lmove("render", "render:processing", "LEFT", "RIGHT")
    if item is not None:
        with redis.pipeline() as transaction:
            transaction.lrem("render:processing", 1, item)
            try:
                handle(item)
            except Exception:
                transaction.rpush("render", item)
                raise
            finally:
                transaction.execute()
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: redis-exporter
spec:
  selector:
    matchLabels: {app: redis-exporter}
  template:
    metadata:
      labels: {app: redis-exporter}
    spec:
      containers:
        - name: exporter
          image: oliver006/redis_exporter:v1.45.0
          # Not --check-keys, whose patterns give no series for an empty list. For a cluster, add --is-cluster, and
          # name the lists {render} and {render}:processing, so that one node holds both.
          args: ["--redis.addr=redis://redis:6379", "--check-single-keys=render,render:processing"]
          ports: [{name: metrics, containerPort: 9121}]
