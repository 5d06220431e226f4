{{- /* Templates, because Helm never upgrades a chart's crds/ folder. Deleting them would delete every Share. */}}
{{- if .Values.crds.enabled }}
{{- $keep := dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Prune=false,Delete=false" "kustomize.toolkit.fluxcd.io/prune" "disabled" }}
{{- range $path, $_ := .Files.Glob "files/*shares.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- $_ := set $crd.metadata "annotations" $keep }}
{{- $_ := set $crd.metadata "labels" (include "podshare.labels" . | fromYaml) }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
