# Sidekiq, as a Deployment that serves every queue and sheds only idle pods.
# Needs: the job `redis` of prometheus/scrape.yaml.
apiVersion: v1
kind: ConfigMap
metadata:
  name: sidekiq-scaling
  labels:
    batch-autoscaler/policy: "true"
data:
  sidekiq.yaml: |
    target: {kind: Deployment, name: sidekiq}
    queue:
      depth: max(redis_script_values{job="redis",key="sidekiq:waiting"})
      inFlight: >-
        max by (pod) (label_replace(
        redis_script_values{job="redis",key=~"sidekiq:busy:.+"}, "pod", "$1", "key", "sidekiq:busy:(.+)"))
      oldestAge: max(redis_script_values{job="redis",key="sidekiq:oldest"})
      heartbeat: up{job="redis"}
      lag: 10s  # Each process writes its busy count this often.
      maxAge: 2m
    goal: {itemsPerWorker: 5}  # At least --concurrency.
    max: 20
    scaleDown: {mode: idle}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: sidekiq
spec:
  selector:
    matchLabels: {app: sidekiq}
  template:
    metadata:
      labels: {app: sidekiq}
    spec:
      terminationGracePeriodSeconds: 600  # Your longest item.
      containers:
        - name: worker  # Its --timeout is below the grace period, so that it can push unfinished jobs back.
          image: example/sidekiq
          command: [bundle, exec, sidekiq, --concurrency, "5", --timeout, "590"]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: sidekiq
spec:
  maxUnavailable: 1  # A drain takes one worker at a time.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app: sidekiq}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: sidekiq-script
data:
  queues.lua: |
    local now = tonumber(redis.call("TIME")[1])
    -- Only a worker moves a scheduled job or a retry into its queue, so one that is due must start a worker.
    local waiting = redis.call("ZCOUNT", "schedule", "-inf", now) + redis.call("ZCOUNT", "retry", "-inf", now)
    local oldest = now
    for _, name in ipairs(redis.call("SMEMBERS", "queues")) do
      waiting = waiting + redis.call("LLEN", "queue:" .. name)
      local first = redis.call("LINDEX", "queue:" .. name, -1)
      local since = first and tonumber(cjson.decode(first).enqueued_at) or now
      oldest = math.min(oldest, since > 1e11 and since / 1000 or since)  -- Sidekiq 8 counts milliseconds.
    end

    local figures = {["sidekiq:waiting"] = waiting, ["sidekiq:oldest"] = now - oldest}
    for _, process in ipairs(redis.call("SMEMBERS", "processes")) do
      local busy = tonumber(redis.call("HGET", process, "busy"))
      local key = "sidekiq:busy:" .. process:match("^[^:]*")  -- The pod's name comes first.
      if busy then figures[key] = (figures[key] or 0) + busy end
    end

    local result = {}
    for key, value in pairs(figures) do
      table.insert(result, key)
      table.insert(result, tostring(value))
    end
    return result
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
          args: ["--redis.addr=redis://redis:6379", "--script=/recipe/queues.lua"]
          ports: [{name: metrics, containerPort: 9121}]
          volumeMounts: [{name: recipe, mountPath: /recipe}]
      volumes: [{name: recipe, configMap: {name: sidekiq-script}}]
