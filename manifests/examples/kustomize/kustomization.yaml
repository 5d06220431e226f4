# Generated ConfigMaps feed a Share: edit a value, `kubectl apply -k`, and the Share moves to the new hashed name.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# Required: kustomize takes a Share for a namespaced object, and rewrites references only within a namespace.
namespace: infra
components:
  - ../../component
resources:
  - share.yaml
# Each names its namespace too, so that the references still match in an overlay with another one.
configMapGenerator:
  - name: settings
    namespace: infra
    envs: [settings.env]
  - name: settings-prod
    namespace: infra
    literals: [LOG_LEVEL=warn]
