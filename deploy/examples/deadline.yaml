# Each run of a CronJob gets the fewest workers that finish its completions by 06:00. It needs no Prometheus.
apiVersion: v1
kind: ConfigMap
metadata:
  name: deadline-scaling
  labels:
    batch-autoscaler/policy: "true"
data:
  reports.yaml: |
    target: {kind: CronJob, name: nightly-reports}
    goal:
      finishBy: {time: "06:00", timezone: Europe/Berlin}
    worker: {itemDuration: 4m}
    max: 200
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: nightly-reports
spec:
  schedule: "0 22 * * *"
  timeZone: Europe/Berlin
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      completionMode: Indexed  # Each pod finds its report's number in JOB_COMPLETION_INDEX.
      completions: 5000
      parallelism: 0
      template:
        metadata:
          labels: {app: nightly-reports}
        spec:
          schedulingGates: [{name: batch-autoscaler/admit}]  # So that a shrink removes no pod that has started.
          restartPolicy: Never
          containers:
            - name: worker
              image: example/reports
