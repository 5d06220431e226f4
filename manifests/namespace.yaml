apiVersion: v1
kind: Namespace
metadata:
  name: podshare-system
  annotations:
    # It holds every Share's revisions, so no GitOps tool may prune it.
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
