# One registry login, copied to every namespace but a few. Create the source first:
#
#   kubectl -n infra create secret docker-registry harbor \
#     --docker-server=harbor.example.com --docker-username=robot --docker-password=...
apiVersion: podshare.dev/v1alpha1
kind: Share
metadata:
  name: harbor
spec:
  source: {kind: Secret, namespace: infra, name: harbor}
  targets:
    allNamespaces: true
    excludedNamespaces:
      list:
        - name: "kube-*"
        - name: podshare-system
  copy:
    name: harbor-secret
  inject:
    # Where injection is on, Pods with an image from this host get it.
    imagePullSecret:
      registries: [harbor.example.com]
