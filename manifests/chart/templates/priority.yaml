{{- if not .Values.priorityClassName -}}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
{{ include "podshare.metadata" (list "podshare") }}
# The highest that a user may give. The system classes above it need a quota of their own on some platforms.
value: 1000000000
description: Pods cannot be created without podshare's webhook, so no workload may preempt it.
{{- end }}
