# On the hub (fleet.enabled, fleet.clusterNamespace=argocd): one registry login for the same clusters, staging first.
apiVersion: podshare.dev/v1alpha1
kind: FleetShare
metadata:
  name: harbor
spec:
  clusterSelector:
    matchExpressions:
      - {key: tier, operator: In, values: [staging, production]}
  share:
    source: {kind: Secret, namespace: infra, name: harbor}
    targets:
      injectedNamespaces: true
    inject:
      imagePullSecret: {}
  rollout:
    waves:
      - name: staging
        selector:
          matchLabels: {tier: staging}
        soak: 30m
