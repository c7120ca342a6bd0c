{{- /* Helm removes the controller's rights before its pods stop, so another account has to open the last gates. */ -}}
{{- if and (include "batch-autoscaler.autoGate" .) .Values.rbac.create .Values.serviceAccount.create }}
{{- $name := printf "%s-ungate" (include "batch-autoscaler.name" . | trunc 56 | trimSuffix "-") }}
{{- $qualifiedName := printf "%s-ungate" (include "batch-autoscaler.qualifiedName" .) }}
{{- $kind := empty .Values.watchNamespaces | ternary "ClusterRole" "Role" }}
{{- $hook := dict "helm.sh/hook" "post-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded,hook-failed" }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  annotations:
    {{- toYaml $hook | nindent 4 }}
{{- range $namespace := .Values.watchNamespaces | default (list "") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $qualifiedName }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  annotations:
    {{- toYaml $hook | nindent 4 }}
rules:
  - {apiGroups: [batch], resources: [jobs], verbs: [get, list, patch]}
  - {apiGroups: [""], resources: [pods], verbs: [list, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $qualifiedName }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  annotations:
    {{- toYaml $hook | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ quote $qualifiedName }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote $.Release.Namespace }}}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  annotations:
    {{- toYaml $hook | nindent 4 }}
    helm.sh/hook-weight: "1"
spec:
  activeDeadlineSeconds: 120
  template:
    spec:
      serviceAccountName: {{ $name }}
      restartPolicy: OnFailure
      enableServiceLinks: false
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      containers:
        {{- range $index, $namespace := .Values.watchNamespaces | default (list "") }}
        - name: ungate-{{ $index }}
          image: {{ include "batch-autoscaler.image" $ | quote }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          args: [ungate, {{ $namespace | empty | ternary "--all-namespaces" (printf "--namespace=%s" $namespace) }}]
          resources:
            {{- toYaml $.Values.resources | nindent 12 }}
          securityContext:
            {{- toYaml $.Values.securityContext | nindent 12 }}
        {{- end }}
      {{- range $field := list "imagePullSecrets" "nodeSelector" "priorityClassName" "tolerations" }}
      {{- with get $.Values $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
{{- end }}
