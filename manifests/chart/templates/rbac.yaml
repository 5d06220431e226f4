{{- define "podshare.clusterRules" }}
- apiGroups: [podshare.dev]
  resources: [shares]
  verbs: [get, list, watch]
- apiGroups: [podshare.dev]
  resources: [shares/status]
  verbs: [patch]
- apiGroups: [""]
  resources: [namespaces]
  verbs: [get, list, watch{{ if not .Values.watchNamespaces }}, create{{ end }}]
- apiGroups: [""]
  resources: [events]
  verbs: [create]
{{- if not .Values.certManager.enabled }}
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations]
  resourceNames: [podshare]
  verbs: [get, list, watch, patch]
{{- end }}
{{- if .Values.fleet.enabled }}
- apiGroups: [podshare.dev]
  resources: [fleetshares]
  verbs: [get, list, watch, patch]
- apiGroups: [podshare.dev]
  resources: [fleetshares/status]
  verbs: [patch]
# For a hub that is its own member.
- apiGroups: [podshare.dev]
  resources: [shares]
  verbs: [create, update, delete]
{{- end }}
{{- end }}

{{- define "podshare.namespaceRules" }}
- apiGroups: [""]
  resources: [secrets, configmaps]
  verbs: [get, list, watch, create, update, delete]
# Deleting is for a StatefulSet's Pod that is stuck on an abandoned revision, or without a Share.
- apiGroups: [""]
  resources: [pods]
  verbs: [list, watch, delete]
- apiGroups: [apps]
  resources: [deployments, statefulsets, daemonsets]
  verbs: [list, watch, patch]
- apiGroups: [batch]
  resources: [cronjobs]
  verbs: [list, watch]
# An unwanted copy stays while one of these names it, or while they cannot be listed.
- apiGroups: [""]
  resources: [serviceaccounts, replicationcontrollers]
  verbs: [list]
- apiGroups: [apps]
  resources: [replicasets]
  verbs: [list]
- apiGroups: [batch]
  resources: [jobs]
  verbs: [list]
- apiGroups: [networking.k8s.io]
  resources: [ingresses]
  verbs: [list]
- apiGroups: [gateway.networking.k8s.io]
  resources: [gateways]
  verbs: [list]
{{- if .Values.syncer.serviceAccounts }}
- apiGroups: [""]
  resources: [serviceaccounts]
  verbs: [get, watch, patch]
{{- end }}
{{- end }}

{{- define "podshare.leaseRules" }}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [podshare]
  verbs: [get, list, watch, update]
{{- end }}

{{- define "podshare.clusterSecretRules" }}
- apiGroups: [""]
  resources: [secrets]
  verbs: [list, watch]
{{- end }}

{{- $own := .Release.Namespace }}
{{- $subjects := list (dict "kind" "ServiceAccount" "name" "podshare" "namespace" $own) }}
{{- $clusterRules := include "podshare.clusterRules" . }}
{{- $namespaceRules := include "podshare.namespaceRules" . -}}
apiVersion: v1
kind: ServiceAccount
{{ include "podshare.metadata" (list "podshare" $own) }}
  {{- with .Values.serviceAccountAnnotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- include "podshare.grant" (dict "name" "podshare-lease" "namespace" $own "rules" (include "podshare.leaseRules" .) "subjects" $subjects) }}
{{- if .Values.watchNamespaces }}
  {{- range append .Values.watchNamespaces $own | uniq }}
    {{- include "podshare.grant" (dict "name" "podshare" "namespace" . "rules" $namespaceRules "subjects" $subjects) }}
  {{- end }}
  {{- if and .Values.fleet.enabled .Values.fleet.clusterNamespace }}
    {{- $rules := include "podshare.clusterSecretRules" . }}
    {{- include "podshare.grant" (dict "name" "podshare-clusters" "namespace" .Values.fleet.clusterNamespace "rules" $rules "subjects" $subjects) }}
  {{- end }}
{{- else }}
  {{- $clusterRules = print $clusterRules $namespaceRules }}
{{- end }}
{{- include "podshare.grant" (dict "name" "podshare" "rules" $clusterRules "subjects" $subjects) }}
