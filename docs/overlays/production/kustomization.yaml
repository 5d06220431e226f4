# podshare for a production member of a fleet. Not under manifests/, because kustomize refuses an overlay inside its base.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../../manifests
  - ../../../manifests/member
images:
  - {name: podshare, newName: registry.example.com/podshare}
replicas:
  - {name: podshare, count: 3}
