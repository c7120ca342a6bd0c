{{- $name := include "batch-autoscaler.name" . -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "batch-autoscaler.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "batch-autoscaler.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "batch-autoscaler.labels" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "batch-autoscaler.serviceAccount" . | quote }}
      # Service links would set BATCH_AUTOSCALER_* variables, which are read as flags.
      enableServiceLinks: false
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      containers:
        - name: controller
          image: {{ include "batch-autoscaler.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - run
            - --config=/etc/batch-autoscaler/config.yaml
            - --leader-elect
            - --leader-election-id={{ $name }}
            - --metrics-bind-address=:{{ .Values.port }}
            - --kube-api-qps={{ .Values.kubeApiQps }}
            - --log-level={{ .Values.logLevel }}
            - --log-format={{ .Values.logFormat }}
            {{- range .Values.watchNamespaces }}
            - --watch-namespace={{ . }}
            {{- end }}
            {{- with .Values.policySelector }}
            - {{ printf "--policy-selector=%s" . | quote }}
            {{- end }}
            {{- if .Values.dryRun }}
            - --dry-run
            {{- end }}
            {{- if include "batch-autoscaler.autoGate" . }}
            - --auto-gate
            {{- else if or (kindIs "bool" .Values.autoGate) (include "batch-autoscaler.mutatingApi" .) }}
            - --no-auto-gate
            {{- end }}
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: http, containerPort: {{ .Values.port }}}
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
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- toYaml .Values.securityContext | nindent 12 }}
          volumeMounts:
            # The whole folder: a file mounted by subPath is never updated.
            - {name: config, mountPath: /etc/batch-autoscaler, readOnly: true}
            {{- range $index, $secret := .Values.secretMounts }}
            - {name: secret-{{ $index }}, mountPath: /var/run/secrets/{{ $secret }}, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: config
          {{- if .Values.configSecret }}
          secret: {secretName: {{ quote .Values.configSecret }}}
          {{- else }}
          configMap: {name: {{ $name }}}
          {{- end }}
        {{- range $index, $secret := .Values.secretMounts }}
        - name: secret-{{ $index }}
          secret: {secretName: {{ quote $secret }}}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      affinity:
        {{- if .Values.affinity }}
        {{- toYaml .Values.affinity | nindent 8 }}
        {{- else }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            {{- range $key, $weight := dict "kubernetes.io/hostname" 100 "topology.kubernetes.io/zone" 50 }}
            - weight: {{ $weight }}
              podAffinityTerm:
                topologyKey: {{ $key }}
                labelSelector:
                  matchLabels:
                    {{- include "batch-autoscaler.selector" $ | nindent 20 }}
            {{- end }}
        {{- end }}
      {{- range $field := list "imagePullSecrets" "nodeSelector" "priorityClassName" "tolerations" "topologySpreadConstraints" }}
      {{- with get $.Values $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
