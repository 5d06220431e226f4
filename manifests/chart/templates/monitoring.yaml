{{- $metadata := include "podshare.metadata" (list "podshare" .Release.Namespace) }}
{{- $monitoring := .Values.monitoring }}
{{- if $monitoring.serviceMonitor }}
---
apiVersion: v1
kind: Service
{{ include "podshare.metadata" (list "podshare-metrics" .Release.Namespace) }}
    app.kubernetes.io/component: metrics
spec:
  clusterIP: None
  selector:
    {{- include "podshare.labels" . | nindent 4 }}
  ports:
    - {name: webhook-admin, port: {{ .Values.webhook.adminPort }}, targetPort: webhook-admin}
    - {name: syncer-admin, port: {{ .Values.syncer.adminPort }}, targetPort: syncer-admin}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ $metadata }}
    {{- with $monitoring.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels:
      {{- include "podshare.selector" "metrics" | nindent 6 }}
  endpoints:
    - port: webhook-admin
    - port: syncer-admin
{{- end }}
{{- if $monitoring.rules }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ $metadata }}
    {{- with $monitoring.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  {{- .Files.Get "files/rules.yaml" | fromYaml | toYaml | nindent 2 }}
{{- end }}
{{- if $monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
{{ include "podshare.metadata" (list "podshare-dashboard" .Release.Namespace) }}
    {{- with $monitoring.dashboardLabels }}{{ toYaml . | nindent 4 }}{{ end }}
data:
  podshare.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
