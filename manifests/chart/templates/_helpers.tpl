{{/* Names are fixed, not taken from the release: a cluster has one podshare, and the program finds its objects by name. */}}

{{- define "podshare.labels" -}}
app.kubernetes.io/name: podshare
{{- end }}

{{/* Takes the component: webhook or syncer. */}}
{{- define "podshare.selector" -}}
{{ include "podshare.labels" . }}
app.kubernetes.io/component: {{ . }}
{{- end }}

{{/* The metadata of a cluster-scoped object, from (list NAME), or of a namespaced one, from (list NAME NAMESPACE). */}}
{{- define "podshare.metadata" -}}
metadata:
  name: {{ first . }}
  {{- range rest . }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "podshare.labels" . | nindent 4 }}
{{- end }}

{{- define "podshare.webhookPort" -}}
{{ .Values.webhook.port | default (ternary 10261 10250 .Values.webhook.hostNetwork) }}
{{- end }}

{{/* Takes a label selector, and gives it in kubectl's short form. */}}
{{- define "podshare.selectorText" -}}
{{- $terms := list }}
{{- range $key, $value := .matchLabels }}
{{- $terms = append $terms (printf "%s=%s" $key $value) }}
{{- end }}
{{- range .matchExpressions }}
{{- if .values }}
{{- $terms = append $terms (printf "%s %s (%s)" .key (lower .operator) (join "," .values)) }}
{{- else }}
{{- $terms = append $terms (print (ternary "" "!" (eq .operator "Exists")) .key) }}
{{- end }}
{{- end }}
{{- join "," $terms }}
{{- end }}

{{/* A role and its binding. Takes name, rules (YAML text), subjects and, for a Role, namespace. */}}
{{- define "podshare.grant" -}}
{{- $kind := ternary "Role" "ClusterRole" (hasKey . "namespace") }}
{{- $metadata := include "podshare.metadata" (compact (list .name .namespace)) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
{{ $metadata }}
rules:
  {{- trim .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ $metadata }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ .name }}
subjects:
  {{- toYaml .subjects | nindent 2 }}
{{- end }}
