image:
  # No image is published: build one from the Dockerfile, and put its name here.
  repository: batch-autoscaler
  tag: ""  # Default: the chart's appVersion.
  digest: ""  # sha256:...; replaces the tag.
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The operator's config: sources and budgets. A change is read without a restart.
config:
  version: 1
  sources:
    default:
      url: http://prometheus-operated.monitoring:9090
# The name of a Secret whose key config.yaml takes the place of `config`.
configSecret: ""
# Names of Secrets, each mounted at /var/run/secrets/NAME.
secretMounts: []

# Serve only these namespaces, with Roles and no ClusterRole. They must exist. Empty: serve all.
watchNamespaces: []
# Serve only the policy ConfigMaps that also match this label selector.
policySelector: ""
dryRun: false
# A cluster-wide MutatingAdmissionPolicy that lets any Job shrink without losing a pod: true, false or auto.
# Auto adds it where the cluster has such policies, unless watchNamespaces or dryRun is set, pods may not be
# patched, or the account or the roles are not the chart's own.
autoGate: auto
kubeApiQps: 50
logLevel: info
logFormat: json
port: 8080

rbac:
  create: true
  # What may be scaled besides Jobs. Empty this to allow Jobs only.
  scalableKinds:
    - {apiGroup: apps, resource: deployments}
    - {apiGroup: apps, resource: statefulsets}
    - {apiGroup: apps, resource: replicasets}
    - {apiGroup: "", resource: replicationcontrollers}
  # More kinds with /scale, such as {apiGroup: argoproj.io, resource: rollouts}.
  extraScalableKinds: []
  # Lets it open the scheduling gates of a Job's pods, and lets mode `idle` set pod-deletion-cost, which
  # steers a Deployment's shrink to its idle pods.
  patchPods: true
  # Lets it launch Jobs from a CronJob, for policies with target.launch. Whoever takes over the controller
  # can then run any pod in the namespaces that it serves.
  createJobs: false
  # Who may use `status` and `explain`, such as {kind: Group, name: platform}.
  viewers: []

serviceAccount:
  create: true
  name: ""  # Default: the Deployment's.
  annotations: {}
  # A cluster-wide ValidatingAdmissionPolicy that confines this account's patches to a Job's size, our label,
  # our scheduling gate and pod-deletion-cost: true, false or auto. Auto adds it where the cluster has such
  # policies, unless watchNamespaces is set or the account or the roles are not the chart's own.
  admissionPolicy: auto

replicas: 2
podDisruptionBudget:
  enabled: true

# Enough for 1,000 namespaces or 10,000 Jobs; see docs/operations.md#sizing.
# No limits: memory follows the number of pods watched, and a throttled leader drains late.
resources:
  requests:
    cpu: 100m
    memory: 256Mi

# The user comes from the image, so that a platform may assign another.
podSecurityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

env: []
extraVolumes: []
extraVolumeMounts: []
podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
# Empty: prefer a node and a zone without another replica.
affinity: {}
topologySpreadConstraints: []

serviceMonitor:
  enabled: false
  labels: {}
  interval: 30s
prometheusRule:
  enabled: false
  labels: {}
dashboards:
  enabled: false
  namespace: ""  # Default: the release's.
  labels:
    grafana_dashboard: "1"
  annotations: {}
