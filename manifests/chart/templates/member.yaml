{{- define "podshare.hubShareRules" }}
- apiGroups: [podshare.dev]
  resources: [shares]
  verbs: [get, list, watch, create, update, delete]
{{- end }}

{{- define "podshare.hubContentRules" }}
# The hub's content is immutable, so it needs no update. `get` also passes the read check on its Shares.
- apiGroups: [""]
  resources: [secrets, configmaps]
  verbs: [get, list, create, delete]
{{- end }}

{{- if .Values.fleet.member.enabled }}
{{- $own := .Release.Namespace }}
{{- $subjects := prepend .Values.fleet.member.extraSubjects (dict "kind" "ServiceAccount" "name" "podshare-hub" "namespace" $own) -}}
apiVersion: v1
kind: ServiceAccount
{{ include "podshare.metadata" (list "podshare-hub" $own) }}
automountServiceAccountToken: false
{{- include "podshare.grant" (dict "name" "podshare-hub" "rules" (include "podshare.hubShareRules" .) "subjects" $subjects) }}
{{- include "podshare.grant" (dict "name" "podshare-hub" "namespace" $own "rules" (include "podshare.hubContentRules" .) "subjects" $subjects) }}
{{- end }}
