# The policy and the exporter's config for the Job of sqs.yaml, where the exporter is prometheus/cloudwatch_exporter.
# Needs: the job `cloudwatch` of prometheus/scrape.yaml.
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
      # Its samples carry CloudWatch's time, by default 10 minutes back, where a plain selector does not look.
      # A range would outlast an outage, so the exporter must also be up and free of errors. Set no maxAge.
      depth: >-
        max(last_over_time(aws_sqs_approximate_number_of_messages_visible_maximum{queue_name="transcode"}[15m]))
        unless on() cloudwatch_exporter_scrape_error{job="cloudwatch"} > 0
      inFlight: >-
        max(last_over_time(aws_sqs_approximate_number_of_messages_not_visible_maximum{queue_name="transcode"}[15m]))
      oldestAge: >-
        max(last_over_time(aws_sqs_approximate_age_of_oldest_message_maximum{queue_name="transcode"}[15m]))
      heartbeat: up{job="cloudwatch"}
      lag: 4m  # delay_seconds, plus a period and a scrape. With the exporter's default delay, 12m.
    goal: {itemsPerWorker: 5}
    max: 40
    interval: 30s
    scaleDown: {stabilize: 5m}
    # CloudWatch stops reporting on a queue that has long been idle.
    fallback: {after: 15m, workers: 1}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: cloudwatch-exporter
data:
  config.yml: |
    region: eu-west-1
    delay_seconds: 120
    metrics:
      - &visible
        aws_namespace: AWS/SQS
        aws_metric_name: ApproximateNumberOfMessagesVisible
        aws_dimensions: [QueueName]
        aws_dimension_select: {QueueName: [transcode]}
        aws_statistics: [Maximum]
      - <<: *visible
        aws_metric_name: ApproximateNumberOfMessagesNotVisible
      - <<: *visible
        aws_metric_name: ApproximateAgeOfOldestMessage
