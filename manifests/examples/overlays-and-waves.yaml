# Settings that differ by environment, and whose changes reach canary namespaces first, then staging, then the rest.
apiVersion: podshare.dev/v1alpha1
kind: Share
metadata:
  name: app-settings
spec:
  resource:
    apiVersion: v1
    kind: ConfigMap
    metadata:
      name: app-settings
    data:
      LOG_LEVEL: debug
      PROFILING: "true"
  targets:
    injectedNamespaces: true
  copy:
    # A running Pod keeps the version that it started with.
    versioned: true
  inject:
    envFrom: {prefix: APP_}
  overlays:
    - template:
        NAMESPACE: "{{namespace.name}}"
    - selector:
        matchLabels: {env: prod}
      data:
        LOG_LEVEL: warn
      remove: [PROFILING]
  rollout:
    restart: true
    onFailure: Rollback
    waves:
      - name: canary
        selector:
          matchLabels: {ring: canary}
        soak: 15m
      - name: staging
        selector:
          matchLabels: {env: staging}
        soak: 1h
        # podshare rollout approve app-settings
        approval: Manual
