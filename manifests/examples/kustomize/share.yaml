apiVersion: podshare.dev/v1alpha1
kind: Share
metadata:
  name: settings
spec:
  source: {kind: ConfigMap, namespace: infra, name: settings}
  targets:
    injectedNamespaces: true
  copy:
    # Without it the copies would take the source's hashed name, and change it at each edit.
    name: settings
  inject:
    envFrom: {}
  overlays:
    - selector:
        matchLabels: {env: prod}
      from: {namespace: infra, name: settings-prod}
