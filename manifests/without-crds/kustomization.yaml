# Leaves out the CRDs and the namespace, so that `kubectl delete -k` keeps every Share and its revisions.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target:
      kind: CustomResourceDefinition
      name: (fleet)?shares.podshare.dev
    patch: "{$patch: delete, apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: any}}"
  - patch: "{$patch: delete, apiVersion: v1, kind: Namespace, metadata: {name: podshare-system}}"
