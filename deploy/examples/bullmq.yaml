# BullMQ workers, as a Deployment that shrinks only while no job is active.
# Needs: the job `redis` of prometheus/scrape.yaml. It is not for Redis Cluster.
apiVersion: v1
kind: ConfigMap
metadata:
  name: bullmq-scaling
  labels:
    batch-autoscaler/policy: "true"
data:
  emails.yaml: |
    target: {kind: Deployment, name: emails}
    queue:
      depth: max(redis_script_values{job="redis",key="emails:waiting"})
      inFlight: max(redis_script_values{job="redis",key="emails:active"})
      heartbeat: up{job="redis"}
      maxAge: 2m
    goal: {itemsPerWorker: 5}  # At least the Worker's concurrency.
    max: 20
    scaleDown: {mode: idle}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: emails
spec:
  selector:
    matchLabels: {app: emails}
  template:
    metadata:
      labels: {app: emails}
    spec:
      terminationGracePeriodSeconds: 600  # Your longest item.
      containers:
        - name: worker  # On SIGTERM it awaits worker.close(), which lets the active jobs finish.
          image: example/emails
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: emails
spec:
  maxUnavailable: 1  # A drain takes one worker at a time.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app: emails}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: bullmq-script
data:
  queue.lua: |
    local queue = "bull:emails:"
    local now = redis.call("TIME")[1] * 1000
    -- Only a worker moves a delayed job or a retry into the list, so one that is due must start a worker.
    -- Its score is its time in milliseconds, times 4096.
    local waiting = redis.call("LLEN", queue .. "wait") + redis.call("ZCARD", queue .. "prioritized")
      + redis.call("ZCOUNT", queue .. "delayed", "-inf", string.format("%.0f", now * 4096))
    if redis.call("HEXISTS", queue .. "meta", "paused") == 1 then waiting = 0 end
    return {"emails:waiting", tostring(waiting), "emails:active", tostring(redis.call("LLEN", queue .. "active"))}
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
          args: ["--redis.addr=redis://redis:6379", "--script=/recipe/queue.lua"]
          ports: [{name: metrics, containerPort: 9121}]
          volumeMounts: [{name: recipe, mountPath: /recipe}]
      volumes: [{name: recipe, configMap: {name: bullmq-script}}]
