# Lets a configMapGenerator or secretGenerator feed a Share or FleetShare: `source` and each overlay's `from` get the
# generated, hashed name. See ../examples/kustomize.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
configurations:
  - references.yaml
