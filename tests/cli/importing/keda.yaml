apiVersion: keda.sh/v1alpha1
kind: ScaledJob
metadata:
  name: render
  namespace: media
  labels:
    team: video
spec:
  jobTargetRef:
    backoffLimit: 2
    template:
      spec:
        containers:
          - name: worker
            image: example.com/render:1.4
            env:
              - name: THREADS
                value: "4"
  pollingInterval: 10
  minReplicaCount: 2
  maxReplicaCount: 50
  triggers:
    - type: rabbitmq
      metadata:
        host: http://rabbitmq.media:15672/
        queueName: render
        value: "1"
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: encoder
  namespace: media
spec:
  scaleTargetRef:
    name: encoder
  maxReplicaCount: 20
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.monitoring:9090
        query: sum(waiting{queue="encode"})
        threshold: "30"
    - type: cron
      metadata:
        timezone: Europe/Berlin
        start: 0 8 * * 1-5
        end: 0 18 * * 1-5
        desiredReplicas: "4"
