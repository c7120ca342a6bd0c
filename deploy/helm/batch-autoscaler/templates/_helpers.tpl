{{/* Of the Deployment, the Lease and the rest, so that releases can share a namespace. */}}
{{- define "batch-autoscaler.name" -}}
{{- if contains "batch-autoscaler" .Release.Name -}}
{{ .Release.Name }}
{{- else -}}
{{ printf "%s-batch-autoscaler" .Release.Name | trunc 63 | trimSuffix "-" }}
{{- end -}}
{{- end }}

{{/* Of roles outside the release's namespace, where a release of the same name may put its own. */}}
{{- define "batch-autoscaler.qualifiedName" -}}
{{ .Release.Namespace }}:{{ include "batch-autoscaler.name" . }}
{{- end }}

{{- define "batch-autoscaler.serviceAccount" -}}
{{- if .Values.serviceAccount.create -}}
{{ .Values.serviceAccount.name | default (include "batch-autoscaler.name" .) }}
{{- else -}}
{{ required "serviceAccount.name is needed when serviceAccount.create is false" .Values.serviceAccount.name }}
{{- end -}}
{{- end }}

{{- define "batch-autoscaler.selector" -}}
app.kubernetes.io/name: batch-autoscaler
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "batch-autoscaler.labels" -}}
{{ include "batch-autoscaler.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{- define "batch-autoscaler.metadata" -}}
name: {{ include "batch-autoscaler.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "batch-autoscaler.labels" . | nindent 2 }}
{{- end }}

{{- define "batch-autoscaler.image" -}}
{{- with .Values.image -}}
{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end -}}
{{- end }}

{{- define "batch-autoscaler.subject" -}}
- kind: ServiceAccount
  name: {{ include "batch-autoscaler.serviceAccount" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
{{- end }}

{{/*
Not empty if the release has an admission policy. Left to itself, it has one only where it has a ClusterRole,
so that its installer can make cluster-wide objects, and an account of its own, so that it binds no one else.
*/}}
{{- define "batch-autoscaler.confined" -}}
{{- $choice := .Values.serviceAccount.admissionPolicy -}}
{{- if kindIs "bool" $choice -}}
{{ ternary "true" "" $choice }}
{{- else if and .Values.rbac.create .Values.serviceAccount.create (not .Values.watchNamespaces) -}}
{{ .Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy" | ternary "true" "" }}
{{- end -}}
{{- end }}

{{/* Not empty if it may patch pods. A release for Jobs only gets that right unconfined only by choice. */}}
{{- define "batch-autoscaler.patchesPods" -}}
{{- $chosen := kindIs "bool" .Values.serviceAccount.admissionPolicy -}}
{{- with .Values.rbac -}}
{{- if and .patchPods (or .scalableKinds .extraScalableKinds $chosen (include "batch-autoscaler.confined" $)) -}}
true
{{- end -}}
{{- end -}}
{{- end }}

{{/* The API version in which the cluster serves mutating admission policies, if it does. */}}
{{- define "batch-autoscaler.mutatingApi" -}}
{{- if .Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1/MutatingAdmissionPolicy" -}}
admissionregistration.k8s.io/v1
{{- else if .Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1beta1/MutatingAdmissionPolicy" -}}
admissionregistration.k8s.io/v1beta1
{{- end -}}
{{- end }}

{{/* Not empty if plain Jobs are gated on demand. It must never add a gate that it may not remove. */}}
{{- define "batch-autoscaler.autoGate" -}}
{{- $opensGates := include "batch-autoscaler.patchesPods" . -}}
{{- if kindIs "bool" .Values.autoGate -}}
{{- if and .Values.autoGate .Values.rbac.create (not $opensGates) -}}
{{ fail "autoGate needs the right to patch pods: set rbac.patchPods=true and serviceAccount.admissionPolicy=true" }}
{{- end -}}
{{ ternary "true" "" .Values.autoGate }}
{{- else if and $opensGates .Values.rbac.create .Values.serviceAccount.create (not .Values.watchNamespaces) (not .Values.dryRun) -}}
{{ include "batch-autoscaler.mutatingApi" . }}
{{- end -}}
{{- end }}

{{/* What the controller needs in each namespace that it serves. */}}
{{- define "batch-autoscaler.rules" -}}
{{- $kinds := concat (.Values.rbac.scalableKinds | default list) (.Values.rbac.extraScalableKinds | default list) -}}
- apiGroups: [""]
  resources: [configmaps, pods]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [events]
  verbs: [create, patch]
- apiGroups: [batch]
  resources: [jobs]
  verbs: [get, list, watch, patch]
{{- if .Values.rbac.createJobs }}
# To launch Jobs from a CronJob.
- apiGroups: [batch]
  resources: [jobs]
  verbs: [create]
{{- end }}
- apiGroups: [batch]
  resources: [cronjobs]
  verbs: [list, watch]
{{- range $kinds }}
- apiGroups: [{{ .apiGroup | quote }}]
  resources: [{{ .resource | quote }}]
  verbs: [list, watch]
- apiGroups: [{{ .apiGroup | quote }}]
  resources: ["{{ .resource }}/scale"]
  verbs: [get, patch]
{{- end }}
{{- if $kinds }}
# To leave alone what an HPA scales.
- apiGroups: [autoscaling]
  resources: [horizontalpodautoscalers]
  verbs: [list, watch]
{{- end }}
{{- if include "batch-autoscaler.patchesPods" . }}
# To remove the scheduling gate batch-autoscaler/admit, and to set pod-deletion-cost in scale-down mode idle.
- apiGroups: [""]
  resources: [pods]
  verbs: [patch]
{{- end }}
{{- end }}
