# Installs all of podshare, for Argo CD and Flux. With kubectl, add the component without-crds.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - crds.yaml
  - install.yaml
