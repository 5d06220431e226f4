{{- $port := include "podshare.webhookPort" . }}
{{- $hostNetwork := .Values.webhook.hostNetwork }}
{{- $prometheus := include "podshare.prometheusVolume" . }}
{{- if and $hostNetwork (eq $port "10250") }}
{{- fail "webhook.port: on the host's network the kubelet has port 10250; choose another, or 0 for the default" }}
{{- end }}
{{- if list $port (toString .Values.webhook.adminPort) (toString .Values.syncer.adminPort) | uniq | len | ne 3 }}
{{- fail "webhook.port, webhook.adminPort and syncer.adminPort must be three different ports" }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
{{ include "podshare.metadata" (list "podshare" .Release.Namespace) }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    {{- /* On the host's network a surge Pod needs a spare node, which may not exist. */}}
    rollingUpdate:
      maxSurge: {{ ternary 0 1 $hostNetwork }}
      maxUnavailable: {{ ternary 1 0 $hostNetwork }}
  selector:
    matchLabels:
      {{- include "podshare.selector" "webhook" | nindent 6 }}
  template:
    {{- include "podshare.pod" (list . "webhook") | nindent 4 }}
      {{- if $hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      containers:
        {{- include "podshare.webhookContainer" . | nindent 8 }}
        {{- if not .Values.syncer.standalone }}
        {{- include "podshare.syncerContainer" . | nindent 8 }}
        {{- end }}
      {{- $ofSidecar := ternary "" $prometheus .Values.syncer.standalone }}
      {{- if or .Values.certManager.enabled $ofSidecar }}
      volumes:
        {{- if .Values.certManager.enabled }}
        - name: tls
          secret: {secretName: podshare-serving-cert}
        {{- end }}
        {{- with $ofSidecar }}
        {{- . | nindent 8 }}
        {{- end }}
      {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "podshare.metadata" (list "podshare" .Release.Namespace) }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "podshare.selector" "webhook" | nindent 6 }}
{{- if .Values.syncer.standalone }}
---
apiVersion: apps/v1
kind: Deployment
{{ include "podshare.metadata" (list "podshare-syncer" .Release.Namespace) }}
spec:
  replicas: {{ min .Values.replicas 2 }}
  selector:
    matchLabels:
      {{- include "podshare.selector" "syncer" | nindent 6 }}
  template:
    {{- include "podshare.pod" (list . "syncer") | nindent 4 }}
      containers:
        {{- include "podshare.syncerContainer" . | nindent 8 }}
      {{- with $prometheus }}
      volumes:
        {{- . | nindent 8 }}
      {{- end }}
{{- end }}
