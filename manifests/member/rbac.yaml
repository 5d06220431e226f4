# Rendered from the chart by `UPDATE=1 cargo test --test e2e chart::the_committed`.
---
# Source: podshare/templates/member.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: podshare-hub
  namespace: "podshare-system"
  labels:
    app.kubernetes.io/name: podshare
automountServiceAccountToken: false
---
# Source: podshare/templates/member.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: podshare-hub
  labels:
    app.kubernetes.io/name: podshare
rules:
  - apiGroups: [podshare.dev]
    resources: [shares]
    verbs: [get, list, watch, create, update, delete]
---
# Source: podshare/templates/member.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: podshare-hub
  labels:
    app.kubernetes.io/name: podshare
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: podshare-hub
subjects:
  - kind: ServiceAccount
    name: podshare-hub
    namespace: podshare-system
---
# Source: podshare/templates/member.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: podshare-hub
  namespace: "podshare-system"
  labels:
    app.kubernetes.io/name: podshare
rules:
  # The hub's content is immutable, so it needs no update. `get` also passes the read check on its Shares.
  - apiGroups: [""]
    resources: [secrets, configmaps]
    verbs: [get, list, create, delete]
---
# Source: podshare/templates/member.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: podshare-hub
  namespace: "podshare-system"
  labels:
    app.kubernetes.io/name: podshare
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: podshare-hub
subjects:
  - kind: ServiceAccount
    name: podshare-hub
    namespace: podshare-system
