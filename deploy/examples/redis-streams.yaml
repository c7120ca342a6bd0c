# A Redis stream with one consumer group, whose workers each take one entry and exit. One Job is launched for each.
# Needs: the chart's rbac.createJobs; the job `redis` of prometheus/scrape.yaml; an image with redis-py and your work.py;
# the group: XGROUP CREATE scans workers 0 MKSTREAM. Add work with: XADD scans * item '...'
apiVersion: v1
kind: ConfigMap
metadata:
  name: redis-streams-scaling
  labels:
    batch-autoscaler/policy: "true"
data:
  scans.yaml: |
    target: {kind: CronJob, name: scans, launch: true}
    queue:
      # Workers delete what they have done, so all that is not pending waits. The group's own lag is not used: Redis
      # cannot always tell it after a deletion, and the exporter then gives 0.
      depth: >-
        max(redis_stream_length{job="redis",db="db0",stream="scans"}
        - ignoring (group) redis_stream_group_messages_pending{job="redis",db="db0",stream="scans",group="workers"})
        unless on() (redis_up{job="redis"} == 0 or redis_loading_dump_file{job="redis"} == 1)
      inFlight: max(redis_stream_group_messages_pending{job="redis",db="db0",stream="scans",group="workers"})
      heartbeat: up{job="redis"}
      maxAge: 2m
    goal: {itemsPerWorker: 1}
    max: 100
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: scans
spec:
  suspend: true  # It is only a template.
  schedule: "@yearly"
  jobTemplate:
    spec:
      backoffLimit: 0  # An item that fails goes back to the stream, and gets a Job of its own.
      podFailurePolicy:  # An evicted pod has not failed.
        rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]
      template:
        metadata:
          labels: {app: scans}
          annotations:  # A node autoscaler waits for the pod to end.
            karpenter.sh/do-not-disrupt: "true"
            cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
        spec:
          restartPolicy: Never
          terminationGracePeriodSeconds: 600  # Your longest item, for when a node is drained.
          containers:
            - name: worker
              image: example/scans
              command: [python, /recipe/worker.py]
              env: [{name: REDIS_URL, value: "redis://redis:6379/0"}]
              volumeMounts: [{name: recipe, mountPath: /recipe}]
          volumes: [{name: recipe, configMap: {name: scans-worker}}]
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: scans-worker
data:
  worker.py: |
    import os

    from redis import Redis

    from work import handle

    ABANDONED_AFTER = 15 * 60 * 1000  # Milliseconds. Make it longer than your longest item.

    redis = Redis.from_url(os.environ["REDIS_URL"], decode_responses=True)
    # All workers share one consumer's name, so the group gathers no dead ones. A killed worker's entry comes first.
    old = redis.xpending_range("scans", "workers", "-", "+", 1, idle=ABANDONED_AFTER)
    entries = old and redis.xclaim("scans", "workers", "worker", ABANDONED_AFTER, [old[0]["message_id"]])
    if not entries:
        entries = dict(redis.xreadgroup("workers", "worker", {"scans": ">"}, count=1)).get("scans", [])
    for entry, fields in entries:
        with redis.pipeline() as transaction:
            transaction.xack("scans", "workers", entry).xdel("scans", entry)
            try:
                handle(fields["item"])
            except Exception:
                transaction.xadd("scans", fields).execute()
                raise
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
          args: ["--redis.addr=redis://redis:6379", "--check-single-streams=scans"]
          ports: [{name: metrics, containerPort: 9121}]
