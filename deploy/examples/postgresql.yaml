# A PostgreSQL table whose workers each claim one row with SKIP LOCKED. One Job is launched for each row.
# Needs: the chart's rbac.createJobs; the job `sql` of prometheus/scrape.yaml; an image with psycopg and your work.py;
# the table of schema.sql below. Add work with: INSERT INTO tasks (item) VALUES ('...')
apiVersion: v1
kind: ConfigMap
metadata:
  name: postgresql-scaling
  labels:
    batch-autoscaler/policy: "true"
data:
  tasks.yaml: |
    target: {kind: CronJob, name: tasks, launch: true}
    queue:
      # When its query fails or hangs, the exporter repeats the last result. read_at gives that away.
      depth: >-
        max(sql_tasks{col="waiting"} and ignoring (col)
        (timestamp(sql_tasks{col="read_at"}) - sql_tasks{col="read_at"} < 30))
      inFlight: max(sql_tasks{col="running"})
      oldestAge: max(sql_tasks{col="oldest_age"})
      lag: 5s  # The exporter's interval.
      maxAge: 2m
    goal: {itemsPerWorker: 1}
    max: 50  # Each worker takes one of PostgreSQL's max_connections, by default 100.
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: tasks
spec:
  suspend: true  # It is only a template.
  schedule: "@yearly"
  jobTemplate:
    spec:
      backoffLimit: 0  # A row that fails waits again, and gets a Job of its own.
      podFailurePolicy:  # An evicted pod has not failed.
        rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]
      template:
        metadata:
          labels: {app: tasks}
          annotations:  # A node autoscaler waits for the pod to end.
            karpenter.sh/do-not-disrupt: "true"
            cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
        spec:
          restartPolicy: Never
          terminationGracePeriodSeconds: 600  # Your longest item, for when a node is drained.
          containers:
            - name: worker
              image: example/tasks
              command: [python, /recipe/worker.py]
              env: [{name: DATABASE_URL, value: "postgres://worker:change-me@postgres:5432/app"}]
              volumeMounts: [{name: recipe, mountPath: /recipe}]
          volumes: [{name: recipe, configMap: {name: tasks-worker}}]
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: tasks-worker
data:
  worker.py: |
    import os

    import psycopg

    from work import handle

    # A claim runs out, so the row of a killed worker waits again. Make it longer than your longest item.
    CLAIM = """
        UPDATE tasks SET claimed_until = now() + interval '15 minutes'
        WHERE id = (SELECT id FROM tasks WHERE claimed_until <= now() ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED)
        RETURNING id, item
    """

    with psycopg.connect(os.environ["DATABASE_URL"], autocommit=True) as database:
        for task, item in database.execute(CLAIM).fetchall():
            try:
                handle(item)
            except Exception:
                # After a pause, so that a row that always fails does not keep the others waiting.
                database.execute("UPDATE tasks SET claimed_until = now() + interval '30 s' WHERE id = %s", [task])
                raise
            database.execute("DELETE FROM tasks WHERE id = %s", [task])
  schema.sql: |
    CREATE TABLE tasks (
      id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
      item text NOT NULL,
      claimed_until timestamptz NOT NULL DEFAULT now()  -- Once this has passed, the row has waited since then.
    );
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: sql-exporter
data:
  config.yml: |
    jobs:
      - name: app
        interval: 5s
        connections: ["{{DATABASE_URL}}"]
        queries:
          - name: tasks
            help: items
            values: [waiting, running, oldest_age, read_at]
            query: |
              SELECT count(*) FILTER (WHERE claimed_until <= now()) AS waiting,
                     count(*) FILTER (WHERE claimed_until > now()) AS running,
                     greatest(extract(epoch FROM now() - min(claimed_until)), 0) AS oldest_age,
                     extract(epoch FROM now()) AS read_at
              FROM tasks
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: sql-exporter
spec:
  selector:
    matchLabels: {app: sql-exporter}
  template:
    metadata:
      labels: {app: sql-exporter}
    spec:
      containers:
        - name: exporter
          image: ghcr.io/justwatchcom/sql_exporter  # Debian's prometheus-sql-exporter.
          args: ["--config.file=/recipe/config.yml"]
          env: [{name: DATABASE_URL, value: "postgres://worker:change-me@postgres:5432/app?sslmode=disable"}]
          ports: [{name: metrics, containerPort: 9237}]
          volumeMounts: [{name: recipe, mountPath: /recipe}]
      volumes: [{name: recipe, configMap: {name: sql-exporter}}]
