{{- $webhook := .Values.webhook -}}
apiVersion: v1
kind: Service
{{ include "podshare.metadata" (list "podshare" .Release.Namespace) }}
spec:
  selector:
    {{- include "podshare.selector" "webhook" | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: https}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
{{ include "podshare.metadata" (list "podshare") }}
  annotations:
    # Without it AKS adds to namespaceSelector, and the next server-side apply conflicts with that.
    admissions.enforcer/disabled: "true"
  {{- if .Values.certManager.enabled }}
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/podshare
  {{- end }}
webhooks:
  - name: inject.podshare.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    reinvocationPolicy: IfNeeded
    failurePolicy: {{ $webhook.failurePolicy }}
    timeoutSeconds: {{ $webhook.timeoutSeconds }}
    # No caBundle: it is filled in at run time, and a value here would undo that at each apply.
    clientConfig:
      {{- if $webhook.url }}
      url: {{ quote $webhook.url }}
      {{- else }}
      service: {name: podshare, namespace: {{ quote .Release.Namespace }}, path: /mutate, port: 443}
      {{- end }}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE]
        scope: Namespaced
    # The API server itself applies what follows, so these exemptions hold while podshare is down.
    namespaceSelector:
      {{- with $webhook.namespaceSelector.matchLabels }}
      matchLabels: {{ toJson . }}
      {{- end }}
      matchExpressions:
        {{- if .Values.injectByDefault }}
        - {key: podshare.dev/inject, operator: NotIn, values: [disabled]}
        {{- else }}
        - {key: podshare.dev/inject, operator: In, values: [enabled]}
        {{- end }}
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: {{ concat (list "kube-system" .Release.Namespace) .Values.excludedNamespaces | uniq | toJson }}
        {{- with .Values.watchNamespaces }}
        - key: kubernetes.io/metadata.name
          operator: In
          values: {{ toJson . }}
        {{- end }}
        {{- range $webhook.namespaceSelector.matchExpressions }}
        - {{ toJson . }}
        {{- end }}
    objectSelector:
      {{- with $webhook.objectSelector.matchLabels }}
      matchLabels: {{ toJson . }}
      {{- end }}
      matchExpressions:
        - {key: podshare.dev/inject, operator: NotIn, values: [disabled]}
        {{- range $webhook.objectSelector.matchExpressions }}
        - {{ toJson . }}
        {{- end }}
    matchConditions:
      - name: not-a-system-or-mirror-pod
        expression: >-
          !(has(object.spec.priorityClassName) && object.spec.priorityClassName.startsWith('system-')) &&
          !(has(object.metadata.annotations) && 'kubernetes.io/config.mirror' in object.metadata.annotations)
