# Variables for every container in namespaces labelled podshare.dev/inject=enabled. A container's own values win.
apiVersion: podshare.dev/v1alpha1
kind: Share
metadata:
  name: common-env
spec:
  resource:
    apiVersion: v1
    kind: ConfigMap
    metadata:
      name: common-env
    data:
      LOG_LEVEL: info
      OTEL_EXPORTER_OTLP_ENDPOINT: http://collector.observability:4317
  targets:
    injectedNamespaces: true
  inject:
    envFrom: {}
