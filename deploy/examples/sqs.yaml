# A Job that works through a known number of Amazon SQS messages, one for each pod. Use `kubectl create`, not `apply`.
# Needs: yet-another-cloudwatch-exporter (YACE) with the config below; the job `cloudwatch` of prometheus/scrape.yaml.
# For prometheus/cloudwatch_exporter, take the policy and the config from sqs-cloudwatch-exporter.yaml.
apiVersion: v1
kind: ConfigMap
metadata:
  name: sqs-scaling
  labels:
    batch-autoscaler/policy: "true"
data:
  transcode.yaml: |
    target: {kind: Job, name: transcode}
    queue:
      depth: max(aws_sqs_approximate_number_of_messages_visible_maximum{dimension_QueueName="transcode"})
      inFlight: max(aws_sqs_approximate_number_of_messages_not_visible_maximum{dimension_QueueName="transcode"})
      # It counts a message that is being worked on too, so it errs on the old side.
      oldestAge: max(aws_sqs_approximate_age_of_oldest_message_maximum{dimension_QueueName="transcode"})
      # CloudWatch's own delay, plus YACE's --scraping-interval. Set that to 60: the default adds 4 minutes.
      lag: 5m
      maxAge: 3m
    goal: {itemsPerWorker: 5}
    max: 40
    interval: 30s
    scaleDown: {stabilize: 5m}
    # CloudWatch stops reporting on a queue that has long been idle.
    fallback: {after: 15m, workers: 1}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: transcode
spec:
  completions: 1000  # The number of messages.
  parallelism: 0
  podFailurePolicy:  # An evicted pod has not failed.
    rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]
  template:
    metadata:
      labels: {app: transcode}
      annotations:  # A node autoscaler waits for the pod to end.
        karpenter.sh/do-not-disrupt: "true"
        cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
    spec:
      schedulingGates: [{name: batch-autoscaler/admit}]  # So that a shrink removes no pod that has started.
      restartPolicy: Never
      terminationGracePeriodSeconds: 600  # Your longest item, for when a node is drained.
      containers:
        # It polls until it has one message, and deletes that only once it is done. The queue's visibility
        # timeout must outlast the work.
        - name: worker
          image: example/transcode
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: yace
data:
  config.yml: |
    apiVersion: v1alpha1
    static:
      - name: transcode
        namespace: AWS/SQS
        regions: [eu-west-1]
        dimensions: [{name: QueueName, value: transcode}]
        metrics:
          # nilToZero would turn a gap into an empty queue. Maximum is the newest minute's, where Average would be
          # the mean over `length`, and read a burst low.
          - {name: ApproximateNumberOfMessagesVisible, statistics: [Maximum], period: 60, length: 300, nilToZero: false}
          - {name: ApproximateNumberOfMessagesNotVisible, statistics: [Maximum], period: 60, length: 300, nilToZero: false}
          - {name: ApproximateAgeOfOldestMessage, statistics: [Maximum], period: 60, length: 300, nilToZero: false}
