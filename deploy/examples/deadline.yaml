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
      podFailurePolicy:  # An evicted pod has not failed.
        rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]
      template:
        metadata:
          labels: {app: nightly-reports}
          annotations:  # A node autoscaler waits for the pod to end.
            karpenter.sh/do-not-disrupt: "true"
            cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
        spec:
          schedulingGates: [{name: batch-autoscaler/admit}]  # So that a shrink removes no pod that has started.
          restartPolicy: Never
          terminationGracePeriodSeconds: 600  # Your longest item, for when a node is drained.
          containers:
            - name: worker
              image: example/reports
