{{- if include "batch-autoscaler.confined" . -}}
{{- /* A name of this kind can hold no colon. A namespace has no dot, so no two releases get the same. */ -}}
{{- $name := printf "%s.%s" (include "batch-autoscaler.name" .) .Release.Namespace -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "batch-autoscaler.labels" . | nindent 4 }}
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
        request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:{{ include "batch-autoscaler.serviceAccount" . }}"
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
    {{- range list
      (list "before.spec" "after.spec" "freeInSpec" "nothing in a spec but a Job's size, a launched Job's time to live or withdrawal, and a pod's scheduling gates")
      (list "before.metadata" "after.metadata" "freeInMetadata" "no finalizer or owner")
      (list "labelsBefore" "labelsAfter" "freeLabels" "no label but batch-autoscaler/gated on a Job")
      (list "annotationsBefore" "annotationsAfter" "freeAnnotations" "no annotation but a pod's deletion cost")
    }}
    {{- $before := index . 0 }}
    {{- $after := index . 1 }}
    - message: batch-autoscaler may change {{ index . 3 }}
      reason: Forbidden
      expression: >-
        [variables.{{ $before }}, variables.{{ $after }}].all(fields, fields.all(key,
        key in variables.{{ index . 2 }} ||
        variables.{{ $before }}[?key] == variables.{{ $after }}[?key]))
    {{- end }}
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
  name: {{ $name }}
  labels:
    {{- include "batch-autoscaler.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
