# A corporate CA and proxy for every container in namespaces labelled podshare.dev/inject=enabled.
#
# The mounts replace the image's own bundle, so the source must hold the public CAs too:
#   cat /etc/ssl/certs/ca-certificates.crt corporate-root.crt > ca.crt
#   kubectl create configmap corporate-ca -n infra --from-file ca.crt
apiVersion: podshare.dev/v1alpha1
kind: Share
metadata:
  name: corporate-ca
spec:
  source: {kind: ConfigMap, namespace: infra, name: corporate-ca}
  targets:
    injectedNamespaces: true
  validations:
    - {key: ca.crt, format: PEM}
  inject:
    volumeMounts:
      - {mountPath: /etc/corp/ca.crt, subPath: ca.crt}
      # Debian, Ubuntu and Alpine.
      - {mountPath: /etc/ssl/certs/ca-certificates.crt, subPath: ca.crt}
      # Red Hat and Fedora.
      - {mountPath: /etc/pki/tls/certs/ca-bundle.crt, subPath: ca.crt}
    env:
      # For programs that bring a bundle of their own.
      - {name: SSL_CERT_FILE, value: /etc/corp/ca.crt}
      - {name: REQUESTS_CA_BUNDLE, value: /etc/corp/ca.crt}
      - {name: NODE_EXTRA_CA_CERTS, value: /etc/corp/ca.crt}
      # Programs differ in the case that they read. Put your cluster's Service range, and so its API server, in NO_PROXY.
      - {name: HTTPS_PROXY, value: "http://proxy.example.com:3128"}
      - {name: https_proxy, value: "http://proxy.example.com:3128"}
      - {name: HTTP_PROXY, value: "http://proxy.example.com:3128"}
      - {name: http_proxy, value: "http://proxy.example.com:3128"}
      - {name: NO_PROXY, value: "localhost,127.0.0.1,.svc,.cluster.local,10.96.0.0/12"}
      - {name: no_proxy, value: "localhost,127.0.0.1,.svc,.cluster.local,10.96.0.0/12"}
