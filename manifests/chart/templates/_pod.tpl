{{/* What the webhook's and the syncer's Pods and containers are made of. */}}

{{/* A Pod template, up to its containers. Takes (list ROOT COMPONENT). */}}
{{- define "podshare.pod" -}}
{{- $values := (first .).Values }}
{{- $selector := include "podshare.selector" (last .) | fromYaml -}}
metadata:
  labels:
    {{- merge (dict) $selector $values.podLabels | toYaml | nindent 4 }}
  {{- with $values.podAnnotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  serviceAccountName: podshare
  enableServiceLinks: false
  securityContext:
    {{- toYaml $values.podSecurityContext | nindent 4 }}
  priorityClassName: {{ $values.priorityClassName | default "podshare" }}
  {{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
  {{- with get $values $field }}
  {{- dict $field . | toYaml | nindent 2 }}
  {{- end }}
  {{- end }}
  topologySpreadConstraints:
    {{- with $values.topologySpreadConstraints }}
    {{- toYaml . | nindent 4 }}
    {{- else }}
    {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
    - topologyKey: {{ . }}
      maxSkew: 1
      whenUnsatisfiable: ScheduleAnyway
      matchLabelKeys: [pod-template-hash]
      labelSelector:
        matchLabels:
          {{- toYaml $selector | nindent 10 }}
    {{- end }}
    {{- end }}
{{- end }}

{{/* A container, ending in the arguments that both processes take. Takes (list ROOT COMPONENT). */}}
{{- define "podshare.container" -}}
{{- $root := first . }}
{{- $values := $root.Values }}
{{- $component := last . }}
{{- $own := get $values $component -}}
- name: {{ $component }}
  {{- if kindIs "string" $values.image }}
  image: {{ quote $values.image }}
  {{- else }}
  image: {{ printf "%s:%s" $values.image.repository ($values.image.tag | default $root.Chart.AppVersion) | quote }}
  imagePullPolicy: {{ $values.image.pullPolicy }}
  {{- end }}
  securityContext:
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities:
      drop: [ALL]
  terminationMessagePolicy: FallbackToLogsOnError
  resources:
    {{- toYaml $own.resources | nindent 4 }}
  {{- $env := $values.extraEnv }}
  {{- /* The Lease names its holder by this, which on the host's network would be the node's name. */}}
  {{- if and (eq $component "syncer") $values.webhook.hostNetwork }}
  {{- $env = prepend $env (fromYaml "{name: HOSTNAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}") }}
  {{- end }}
  {{- with $env }}
  env:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  livenessProbe:
    httpGet: {path: /healthz, port: {{ $component }}-admin}
    timeoutSeconds: 5
    failureThreshold: 6
  {{- /* An unready sidecar would take the webhook out of its Service. */}}
  {{- if or (eq $component "webhook") $values.syncer.standalone }}
  readinessProbe:
    httpGet: {path: /readyz, port: {{ $component }}-admin}
    periodSeconds: 2
    timeoutSeconds: 2
    failureThreshold: 5
  {{- end }}
  ports:
    - {name: {{ $component }}-admin, containerPort: {{ $own.adminPort }}}
    {{- if eq $component "webhook" }}
    - {name: https, containerPort: {{ include "podshare.webhookPort" $root }}}
    {{- end }}
  args:
    - {{ $component }}
    - --namespace={{ $root.Release.Namespace }}
    - --admin-listen={{ $values.listenAddress }}:{{ $own.adminPort }}
    - --log-format={{ $values.log.format }}
    - --log-level={{ $values.log.level }}
    {{- if $values.injectByDefault }}
    - --inject-by-default
    {{- end }}
    {{- with $values.excludedNamespaces }}
    - --excluded-namespaces={{ join "," . }}
    {{- end }}
    {{- with include "podshare.selectorText" $values.webhook.namespaceSelector }}
    - {{ print "--namespace-selector=" . | quote }}
    {{- end }}
    {{- with $values.watchNamespaces }}
    - --watch-namespaces={{ join "," . }}
    {{- end }}
    {{- range $own.extraArgs }}
    - {{ quote . }}
    {{- end }}
{{- end }}

{{- define "podshare.webhookContainer" -}}
{{ include "podshare.container" (list . "webhook") }}
    - --listen={{ .Values.listenAddress }}:{{ include "podshare.webhookPort" . }}
    - --copy-wait={{ .Values.webhook.copyWait }}
    - --drain-delay={{ .Values.webhook.drainDelay }}
    {{- with .Values.webhook.skipContainers }}
    - --skip-containers={{ join "," . }}
    {{- end }}
    {{- if .Values.certManager.enabled }}
    - --tls-cert=/tls/tls.crt
    - --tls-key=/tls/tls.key
  volumeMounts:
    - {name: tls, mountPath: /tls, readOnly: true}
    {{- else if .Values.webhook.certLifetime }}
    - --cert-lifetime={{ .Values.webhook.certLifetime }}
    {{- end }}
{{- end }}

{{- define "podshare.syncerContainer" -}}
{{ include "podshare.container" (list . "syncer") }}
    - --write-budget={{ .Values.syncer.writeBudget }}
    - --prune-grace={{ .Values.syncer.pruneGrace }}
    {{- if .Values.syncer.requireShareable }}
    - --require-shareable
    {{- end }}
    {{- if .Values.syncer.serviceAccounts }}
    - --service-accounts
    {{- end }}
    {{- with .Values.syncer.prometheusUrl }}
    - {{ printf "--prometheus-url=%s" . | quote }}
    {{- end }}
    {{- if .Values.syncer.prometheusTokenSecret }}
    - --prometheus-token-file=/prometheus/token
    {{- end }}
    {{- if .Values.syncer.prometheusCaConfigMap }}
    - --prometheus-ca-file=/prometheus/ca.crt
    {{- end }}
    {{- with .Values.syncer.leaseDuration }}
    - --lease-duration={{ . }}
    {{- end }}
    {{- if .Values.fleet.enabled }}
    - --fleet
    {{- with .Values.fleet.clusterNamespace }}
    - --cluster-namespace={{ . }}
    {{- end }}
    {{- with .Values.fleet.argoProjects }}
    - --argo-projects={{ join "," . }}
    {{- end }}
    {{- if .Values.fleet.allowExecCredentials }}
    - --allow-exec-credentials
    {{- end }}
    {{- end }}
  {{- if include "podshare.prometheusVolume" . }}
  volumeMounts:
    - {name: prometheus, mountPath: /prometheus, readOnly: true}
  {{- end }}
{{- end }}

{{/* The syncer's credentials for Prometheus, if it has any. They are optional, so that a typo cannot stop the webhook. */}}
{{- define "podshare.prometheusVolume" -}}
{{- $syncer := .Values.syncer }}
{{- if or $syncer.prometheusTokenSecret $syncer.prometheusCaConfigMap }}
{{- if not $syncer.prometheusUrl }}
{{- fail "syncer.prometheusTokenSecret and syncer.prometheusCaConfigMap need syncer.prometheusUrl" }}
{{- end -}}
- name: prometheus
  projected:
    sources:
      {{- with $syncer.prometheusTokenSecret }}
      - secret: {name: {{ quote . }}, optional: true, items: [{key: token, path: token}]}
      {{- end }}
      {{- with $syncer.prometheusCaConfigMap }}
      - configMap: {name: {{ quote . }}, optional: true, items: [{key: ca.crt, path: ca.crt}]}
      {{- end }}
{{- end }}
{{- end }}
