# Installs podshare. To uninstall, delete install.yaml alone: deleting the CRDs deletes every Share and its copies.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - crds.yaml
  - install.yaml
