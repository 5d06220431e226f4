# Installs podshare on each cluster that Argo CD knows, from the overlay named by the cluster's `tier` label.
apiVersion: argoproj.io/v1alpha1
kind: ApplicationSet
metadata:
  name: podshare
  namespace: argocd
spec:
  goTemplate: true
  goTemplateOptions: [missingkey=error]
  generators:
    - clusters:
        selector:
          matchExpressions:
            - {key: tier, operator: In, values: [staging, production]}
  syncPolicy:
    # Unregistering a cluster leaves its podshare running.
    preserveResourcesOnDeletion: true
  template:
    metadata:
      name: "podshare-{{.nameNormalized}}"
    spec:
      project: default
      source:
        repoURL: https://git.example.com/platform/podshare.git
        targetRevision: main
        path: "docs/overlays/{{.metadata.labels.tier}}"
      destination:
        server: "{{.server}}"
        namespace: podshare-system
      syncPolicy:
        automated: {prune: true, selfHeal: true}
        syncOptions: [ServerSideApply=true]
