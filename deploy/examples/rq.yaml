# RQ workers in burst mode, which exit when the queue is empty. One Job is launched for each, and none is removed.
# Needs: the chart's rbac.createJobs; the job `rq` of prometheus/scrape.yaml; an image with rq, rq-exporter and your tasks.
apiVersion: v1
kind: ConfigMap
metadata:
  name: rq-scaling
  labels:
    batch-autoscaler/policy: "true"
data:
  exports.yaml: |
    target: {kind: CronJob, name: exports, launch: true}
    queue:
      # max, since every replica of the exporter reports the whole queue. Its manual spells a status the first
      # way, but version 3.1 was seen to write the second.
      depth: max(rq_jobs{queue="exports",status=~"queued|JobStatus.QUEUED"})
      inFlight: max(rq_jobs{queue="exports",status=~"started|JobStatus.STARTED"})
      maxAge: 2m
    goal: {itemsPerWorker: 5}
    worker: {lifetime: long-lived}  # A burst worker takes many items.
    max: 20
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: exports
spec:
  suspend: true  # It is only a template.
  schedule: "@yearly"
  jobTemplate:
    spec:
      backoffLimit: 0
      podFailurePolicy:  # An evicted pod has not failed.
        rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]
      template:
        metadata:
          labels: {app: exports}
          annotations:  # A node autoscaler waits for the pod to end.
            karpenter.sh/do-not-disrupt: "true"
            cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
        spec:
          restartPolicy: Never
          terminationGracePeriodSeconds: 600  # Your longest item: on SIGTERM, RQ finishes the one at hand.
          containers:
            - name: worker
              image: example/exports
              # Scheduled jobs, and retries with an interval, need one more worker that stays: --with-scheduler.
              command: [rq, worker, --burst, --url, "redis://redis:6379/0", exports]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: rq-exporter
spec:
  selector:
    matchLabels: {app: rq-exporter}
  template:
    metadata:
      labels: {app: rq-exporter}
    spec:
      containers:
        - name: exporter
          image: example/exports  # The workers' own, so that both have the same version of RQ.
          command: [rq-exporter, --redis-url, "redis://redis:6379/0"]
          ports: [{name: metrics, containerPort: 9726}]
