# Add to a member cluster's install: the ServiceAccount podshare-hub, with the rights that a hub needs there.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - rbac.yaml
