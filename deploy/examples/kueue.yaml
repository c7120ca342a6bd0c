# An elastic Job that grows as far as its quota in Kueue allows, and shrinks without losing a started pod.
# Needs: Kueue 0.19; the chart's rbac.patchPods; the job `redis` of prometheus/scrape.yaml, and the exporter of redis.yaml
# with these keys; an image that takes one item from the list, or waits for one, and then exits.
apiVersion: v1
kind: ConfigMap
metadata:
  name: kueue-scaling
  labels:
    batch-autoscaler/policy: "true"
data:
  embed.yaml: |
    target: {kind: Job, name: embed}
    queue:
      # From version 1.73 the exporter has no series for an empty list: then take the queries of redis.yaml.
      depth: max(redis_key_size{job="redis",db="db0",key="embed"})
      inFlight: max(redis_key_size{job="redis",db="db0",key="embed:processing"})
      heartbeat: up{job="redis"}
    goal: {itemsPerWorker: 1}
    max: 40  # It may be above the quota, which Kueue enforces.
---
apiVersion: batch/v1
kind: Job
metadata:
  name: embed
  labels:
    kueue.x-k8s.io/queue-name: research
  annotations:
    kueue.x-k8s.io/elastic-job: "true"  # Without it, Kueue would answer a resize by deleting every pod.
spec:
  completions: 5000  # The number of items.
  parallelism: 0
  podFailurePolicy:  # An evicted pod has not failed.
    rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]
  template:
    metadata:
      labels: {app: embed}
      annotations:  # A node autoscaler waits for the pod to end.
        karpenter.sh/do-not-disrupt: "true"
        cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
    spec:
      schedulingGates: [{name: batch-autoscaler/admit}]  # Kueue adds a gate of its own.
      restartPolicy: Never
      terminationGracePeriodSeconds: 600  # Your longest item, for when a node is drained.
      containers:
        - name: worker
          image: example/embed
          resources:
            limits: {nvidia.com/gpu: 1}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: research
spec:
  clusterQueue: gpus
---
# These two usually belong to the cluster's administrator.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: gpus
spec:
  namespaceSelector: {}
  resourceGroups:
    - coveredResources: [nvidia.com/gpu]
      flavors:
        - name: any-gpu
          resources: [{name: nvidia.com/gpu, nominalQuota: 10}]
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: any-gpu
