# Prometheus's scrape jobs for the recipes. It is a plain file, not a Kubernetes object: copy the jobs that you need.
scrape_configs:
  # Every node, since only a queue's leader reports it. It needs the rabbitmq_prometheus plugin.
  - job_name: rabbitmq
    scrape_interval: 15s
    metrics_path: /metrics/per-object  # The default path adds all queues together.
    static_configs: [{targets: ["rabbitmq-0.rabbitmq:15692"]}]

  - job_name: redis
    scrape_interval: 15s
    kubernetes_sd_configs: [{role: pod, selectors: [{role: pod, label: app=redis-exporter, field: status.phase=Running}]}]

  - job_name: rq
    scrape_interval: 15s
    kubernetes_sd_configs: [{role: pod, selectors: [{role: pod, label: app=rq-exporter, field: status.phase=Running}]}]

  - job_name: flower
    scrape_interval: 15s
    kubernetes_sd_configs: [{role: pod, selectors: [{role: pod, label: app=flower, field: status.phase=Running}]}]

  - job_name: kafka
    scrape_interval: 15s
    kubernetes_sd_configs: [{role: pod, selectors: [{role: pod, label: app=kafka-exporter, field: status.phase=Running}]}]

  - job_name: cloudwatch
    scrape_interval: 60s  # CloudWatch has one figure a minute, and bills by the request.
    static_configs: [{targets: ["cloudwatch-exporter:9106"]}]  # YACE listens on 5000.

  - job_name: sql
    scrape_interval: 15s
    kubernetes_sd_configs: [{role: pod, selectors: [{role: pod, label: app=sql-exporter, field: status.phase=Running}]}]

  - job_name: stackdriver
    scrape_interval: 60s
    kubernetes_sd_configs: [{role: pod, selectors: [{role: pod, label: app=stackdriver-exporter, field: status.phase=Running}]}]

  - job_name: promitor
    scrape_interval: 15s  # It answers from memory.
    static_configs: [{targets: ["promitor-agent-scraper:8888"]}]

  # Every server, since a consumer's leader can be any of them.
  - job_name: nats
    scrape_interval: 15s
    static_configs: [{targets: ["nats-0.nats-headless:7777"]}]
