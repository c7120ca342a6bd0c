{{- if include "batch-autoscaler.autoGate" . -}}
{{- $name := printf "%s.%s" (include "batch-autoscaler.name" .) .Release.Namespace -}}
{{- $api := include "batch-autoscaler.mutatingApi" . | default "admissionregistration.k8s.io/v1" -}}
apiVersion: {{ $api }}
kind: MutatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "batch-autoscaler.labels" . | nindent 4 }}
# Gates the new pods of a Job while it has the label batch-autoscaler/gated.
spec:
  # It must never keep a pod from being made. The controller notices a pod without the gate.
  failurePolicy: Ignore
  reinvocationPolicy: Never
  paramKind: {apiVersion: batch/v1, kind: Job}
  matchConstraints:
    {{- with .Values.watchNamespaces }}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}
    {{- end }}
    objectSelector:
      matchExpressions:
        - {key: batch.kubernetes.io/job-name, operator: Exists}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  matchConditions:
    - name: of-this-job
      expression: object.metadata.?ownerReferences.orValue([]).exists(o, o.uid == params.metadata.uid)
    - name: can-have-a-gate
      expression: object.spec.?nodeName.orValue("") == ""
    - name: lacks-the-gate
      expression: >-
        !object.spec.?schedulingGates.orValue([]).exists(g, g.name == "batch-autoscaler/admit")
  # An apply configuration would fail on a pod that names a variable twice.
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          has(object.spec.schedulingGates) ?
          [JSONPatch{op: "add", path: "/spec/schedulingGates/-", value: {"name": "batch-autoscaler/admit"}}] :
          [JSONPatch{op: "add", path: "/spec/schedulingGates", value: [{"name": "batch-autoscaler/admit"}]}]
---
apiVersion: {{ $api }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "batch-autoscaler.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
  paramRef:
    selector:
      matchLabels: {batch-autoscaler/gated: "true"}
    parameterNotFoundAction: Allow
{{- end }}
