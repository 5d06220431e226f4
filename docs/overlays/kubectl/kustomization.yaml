# podshare for `kubectl apply -k`. Apply manifests/namespace.yaml and manifests/crds.yaml first.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../../manifests
components:
  - ../../../manifests/without-crds
images:
  - {name: podshare, newName: registry.example.com/podshare}
