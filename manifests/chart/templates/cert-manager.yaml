{{- if .Values.certManager.enabled }}
{{- $own := .Release.Namespace -}}
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "podshare.metadata" (list "podshare" $own) }}
spec:
  secretName: podshare-serving-cert
  dnsNames: [podshare.{{ $own }}.svc]
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
  issuerRef: {{ .Values.certManager.issuerRef | default (dict "name" "podshare-ca") | toJson }}
{{- if not .Values.certManager.issuerRef }}
---
{{- /* A CA of its own, so that renewing the serving certificate leaves caBundle as it is. */}}
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "podshare.metadata" (list "podshare-ca" $own) }}
spec:
  ca: {secretName: podshare-serving-ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "podshare.metadata" (list "podshare-ca" $own) }}
spec:
  secretName: podshare-serving-ca
  isCA: true
  commonName: podshare-ca
  duration: 87600h
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  issuerRef: {name: podshare-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "podshare.metadata" (list "podshare-self-signed" $own) }}
spec:
  selfSigned: {}
{{- end }}
{{- end }}
