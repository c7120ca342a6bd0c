# Rendered from deploy/helm/batch-autoscaler by `make generate`. See docs/install.md.
apiVersion: v1
kind: Namespace
metadata:
  name: batch-autoscaler
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: batch-autoscaler
  namespace: "batch-autoscaler"
  labels:
    app.kubernetes.io/name: batch-autoscaler
    app.kubernetes.io/instance: "batch-autoscaler"
    app.kubernetes.io/version: "0.3.0"
spec:
  maxUnavailable: 1
  # Replicas that cannot start must not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: batch-autoscaler
      app.kubernetes.io/instance: "batch-autoscaler"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "batch-autoscaler"
  namespace: "batch-autoscaler"
  labels:
    app.kubernetes.io/name: batch-autoscaler
    app.kubernetes.io/instance: "batch-autoscaler"
    app.kubernetes.io/version: "0.3.0"
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: batch-autoscaler
  namespace: "batch-autoscaler"
  labels:
    app.kubernetes.io/name: batch-autoscaler
    app.kubernetes.io/instance: "batch-autoscaler"
    app.kubernetes.io/version: "0.3.0"
data:
  config.yaml: |
    sources:
      default:
        url: http://prometheus-operated.monitoring:9090
    version: 1
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: batch-autoscaler:batch-autoscaler
  labels:
    app.kubernetes.io/name: batch-autoscaler
    app.kubernetes.io/instance: "batch-autoscaler"
    app.kubernetes.io/version: "0.3.0"
rules:
  - apiGroups: [""]
    resources: [configmaps, pods]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch, patch]
  - apiGroups: [batch]
    resources: [cronjobs]
    verbs: [list, watch]
  - apiGroups: ["apps"]
    resources: ["deployments"]
    verbs: [list, watch]
  - apiGroups: ["apps"]
    resources: ["deployments/scale"]
    verbs: [get, patch]
  - apiGroups: ["apps"]
    resources: ["statefulsets"]
    verbs: [list, watch]
  - apiGroups: ["apps"]
    resources: ["statefulsets/scale"]
    verbs: [get, patch]
  - apiGroups: ["apps"]
    resources: ["replicasets"]
    verbs: [list, watch]
  - apiGroups: ["apps"]
    resources: ["replicasets/scale"]
    verbs: [get, patch]
  - apiGroups: [""]
    resources: ["replicationcontrollers"]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: ["replicationcontrollers/scale"]
    verbs: [get, patch]
  # To leave alone what an HPA scales.
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [list, watch]
  # To remove the scheduling gate batch-autoscaler/admit, and to set pod-deletion-cost in scale-down mode idle.
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: batch-autoscaler:batch-autoscaler
  labels:
    app.kubernetes.io/name: batch-autoscaler
    app.kubernetes.io/instance: "batch-autoscaler"
    app.kubernetes.io/version: "0.3.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: batch-autoscaler:batch-autoscaler
subjects:
  - kind: ServiceAccount
    name: "batch-autoscaler"
    namespace: "batch-autoscaler"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: batch-autoscaler-lease
  namespace: "batch-autoscaler"
  labels:
    app.kubernetes.io/name: batch-autoscaler
    app.kubernetes.io/instance: "batch-autoscaler"
    app.kubernetes.io/version: "0.3.0"
rules:
  # RBAC cannot limit create to one name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [batch-autoscaler]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: batch-autoscaler-viewer
  namespace: "batch-autoscaler"
  labels:
    app.kubernetes.io/name: batch-autoscaler
    app.kubernetes.io/instance: "batch-autoscaler"
    app.kubernetes.io/version: "0.3.0"
# For people: `status` and `explain` find the leader by its Lease, and read it through the API server.
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods/proxy]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: batch-autoscaler-lease
  namespace: "batch-autoscaler"
  labels:
    app.kubernetes.io/name: batch-autoscaler
    app.kubernetes.io/instance: "batch-autoscaler"
    app.kubernetes.io/version: "0.3.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: batch-autoscaler-lease
subjects:
  - kind: ServiceAccount
    name: "batch-autoscaler"
    namespace: "batch-autoscaler"
---
apiVersion: v1
kind: Service
metadata:
  name: batch-autoscaler
  namespace: "batch-autoscaler"
  labels:
    app.kubernetes.io/name: batch-autoscaler
    app.kubernetes.io/instance: "batch-autoscaler"
    app.kubernetes.io/version: "0.3.0"
spec:
  # Only the leader reports targets, so scrape each pod and not one address for all.
  clusterIP: None
  selector:
    app.kubernetes.io/name: batch-autoscaler
    app.kubernetes.io/instance: "batch-autoscaler"
  ports:
    - {name: http, port: 8080, targetPort: http}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: batch-autoscaler
  namespace: "batch-autoscaler"
  labels:
    app.kubernetes.io/name: batch-autoscaler
    app.kubernetes.io/instance: "batch-autoscaler"
    app.kubernetes.io/version: "0.3.0"
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: batch-autoscaler
      app.kubernetes.io/instance: "batch-autoscaler"
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: batch-autoscaler
        app.kubernetes.io/name: batch-autoscaler
        app.kubernetes.io/version: 0.3.0
    spec:
      serviceAccountName: "batch-autoscaler"
      # Service links would set BATCH_AUTOSCALER_* variables, which are read as flags.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: controller
          image: "batch-autoscaler:0.3.0"
          imagePullPolicy: IfNotPresent
          args:
            - run
            - --config=/etc/batch-autoscaler/config.yaml
            - --leader-elect
            - --leader-election-id=batch-autoscaler
            - --metrics-bind-address=:8080
            - --kube-api-qps=50
            - --log-level=info
            - --log-format=json
            - --no-auto-gate
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 100m
              memory: 256Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          volumeMounts:
            # The whole folder: a file mounted by subPath is never updated.
            - {name: config, mountPath: /etc/batch-autoscaler, readOnly: true}
      volumes:
        - name: config
          configMap: {name: batch-autoscaler}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: batch-autoscaler
                    app.kubernetes.io/instance: "batch-autoscaler"
            - weight: 50
              podAffinityTerm:
                topologyKey: topology.kubernetes.io/zone
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: batch-autoscaler
                    app.kubernetes.io/instance: "batch-autoscaler"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: batch-autoscaler.batch-autoscaler
  labels:
    app.kubernetes.io/name: batch-autoscaler
    app.kubernetes.io/instance: "batch-autoscaler"
    app.kubernetes.io/version: "0.3.0"
# RBAC can only grant a patch of the whole object. This narrows it to the fields that the controller writes.
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [UPDATE]}
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [UPDATE]}
  matchConditions:
    - name: by-the-controller
      expression: >-
        request.userInfo.username == "system:serviceaccount:batch-autoscaler:batch-autoscaler"
  variables:
    - {name: before, expression: dyn(oldObject)}
    - {name: after, expression: dyn(object)}
    - {name: isPod, expression: request.resource.resource == "pods"}
    - {name: isWithdrawal, expression: "variables.after.spec.?parallelism.orValue(1) == 0"}
    - name: freeInSpec
      expression: >-
        variables.isPod ? ["schedulingGates"] :
        "batch-autoscaler/template" in variables.before.metadata.?labels.orValue({}) ?
        ["ttlSecondsAfterFinished"] + (variables.isWithdrawal ? ["parallelism", "activeDeadlineSeconds"] : []) :
        ["parallelism", "completions"]
    - name: freeInMetadata
      expression: '["annotations", "generation", "labels", "managedFields", "resourceVersion"]'
    - name: freeAnnotations
      expression: 'variables.isPod ? ["controller.kubernetes.io/pod-deletion-cost"] : []'
    - name: freeLabels
      expression: 'variables.isPod ? [] : ["batch-autoscaler/gated"]'
    - {name: labelsBefore, expression: "variables.before.metadata.?labels.orValue({})"}
    - {name: labelsAfter, expression: "variables.after.metadata.?labels.orValue({})"}
    - {name: annotationsBefore, expression: "variables.before.metadata.?annotations.orValue({})"}
    - {name: annotationsAfter, expression: "variables.after.metadata.?annotations.orValue({})"}
  validations:
    - message: batch-autoscaler may change nothing in a spec but a Job's size, a launched Job's time to live or withdrawal, and a pod's scheduling gates
      reason: Forbidden
      expression: >-
        [variables.before.spec, variables.after.spec].all(fields, fields.all(key,
        key in variables.freeInSpec ||
        variables.before.spec[?key] == variables.after.spec[?key]))
    - message: batch-autoscaler may change no finalizer or owner
      reason: Forbidden
      expression: >-
        [variables.before.metadata, variables.after.metadata].all(fields, fields.all(key,
        key in variables.freeInMetadata ||
        variables.before.metadata[?key] == variables.after.metadata[?key]))
    - message: batch-autoscaler may change no label but batch-autoscaler/gated on a Job
      reason: Forbidden
      expression: >-
        [variables.labelsBefore, variables.labelsAfter].all(fields, fields.all(key,
        key in variables.freeLabels ||
        variables.labelsBefore[?key] == variables.labelsAfter[?key]))
    - message: batch-autoscaler may change no annotation but a pod's deletion cost
      reason: Forbidden
      expression: >-
        [variables.annotationsBefore, variables.annotationsAfter].all(fields, fields.all(key,
        key in variables.freeAnnotations ||
        variables.annotationsBefore[?key] == variables.annotationsAfter[?key]))
    # The API server itself refuses to add a gate.
    - message: batch-autoscaler may remove no scheduling gate but batch-autoscaler/admit
      reason: Forbidden
      expression: >-
        variables.before.spec.?schedulingGates.orValue([]).all(gate,
        gate.name == "batch-autoscaler/admit" || gate in variables.after.spec.?schedulingGates.orValue([]))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: batch-autoscaler.batch-autoscaler
  labels:
    app.kubernetes.io/name: batch-autoscaler
    app.kubernetes.io/instance: "batch-autoscaler"
    app.kubernetes.io/version: "0.3.0"
spec:
  policyName: batch-autoscaler.batch-autoscaler
  validationActions: [Deny]
