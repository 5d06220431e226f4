# cert-manager renews one wildcard certificate; the Share follows it into each namespace that has an Ingress to serve.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: wildcard
  namespace: infra
spec:
  secretName: wildcard-tls
  dnsNames: ["*.apps.example.com"]
  issuerRef: {kind: ClusterIssuer, name: letsencrypt}
  secretTemplate:
    labels:
      # Needed only with syncer.requireShareable.
      podshare.dev/shareable: "true"
---
apiVersion: podshare.dev/v1alpha1
kind: Share
metadata:
  name: wildcard-tls
spec:
  source: {kind: Secret, namespace: infra, name: wildcard-tls}
  targets:
    # Whoever may set this label on a namespace can read the private key.
    namespaceLabelSelector:
      matchLabels: {example.com/ingress: public}
