# No image is published. release/build makes one, and a chart that names it (docs/install.md).
# `image` may also be one string, such as registry.example.com/podshare@sha256:...
image:
  repository: podshare
  tag: "" # default: the chart's appVersion
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicas: 2

# Inject in every namespace that is not labelled podshare.dev/inject=disabled.
injectByDefault: false
# Never inject here. kube-system and podshare's own namespace are always excluded.
excludedNamespaces: []
# Confine podshare to these existing namespaces and its own, with Roles in place of cluster-wide access.
watchNamespaces: []

log:
  format: text # or json
  level: info

# "[::]" on an IPv6 cluster.
listenAddress: 0.0.0.0

webhook:
  # The whole URL of a webhook that runs outside the cluster, in place of the Service.
  url: ""
  # Ignore admits Pods without their Shares while podshare is down.
  failurePolicy: Fail
  timeoutSeconds: 10
  # Extra terms, which can only narrow what is injected. The first also narrows targets.injectedNamespaces.
  namespaceSelector: {}
  objectSelector: {}
  # For an API server that cannot reach Pod addresses. The restricted Pod Security profile forbids it.
  hostNetwork: false
  # 0 means 10250, or 10261 with hostNetwork, where the kubelet has 10250.
  port: 0
  adminPort: 8080
  # How long a Pod waits for a copy that does not exist yet. Keep it well under timeoutSeconds.
  copyWait: 2s
  # How long a stopping replica goes on serving, while the API servers learn that it left. Keep it under 20s.
  drainDelay: 5s
  # Replaces the default, which is Istio's and Linkerd's containers.
  skipContainers: []
  # Of podshare's own serving certificate. Empty: the program's default.
  certLifetime: ""
  extraArgs: []
  resources:
    requests: {cpu: 50m, memory: 32Mi}
    limits: {memory: 256Mi}

syncer:
  # Run the syncer in a Deployment of its own, not as the webhook's sidecar.
  standalone: false
  adminPort: 8081
  # Bytes of bulk writes a minute.
  writeBudget: 256Mi
  pruneGrace: 1m
  # Follow only sources labelled podshare.dev/shareable=true.
  requireShareable: false
  # Serve spec.serviceAccounts. It lets podshare watch and patch every ServiceAccount.
  serviceAccounts: false
  # Answers the healthyQuery of waves.
  prometheusUrl: ""
  # A Secret in podshare's namespace, whose key "token" is the bearer token for that server.
  prometheusTokenSecret: ""
  # A ConfigMap there, whose key "ca.crt" holds the CAs that verify it. Empty: the system's.
  prometheusCaConfigMap: ""
  # Empty: the program's default.
  leaseDuration: ""
  extraArgs: []
  resources:
    requests: {cpu: 20m, memory: 64Mi}
    limits: {memory: 512Mi}

fleet:
  # Make this cluster a hub, which serves FleetShares.
  enabled: false
  # Where the cluster Secrets are, such as argocd. Empty: podshare's own namespace.
  clusterNamespace: ""
  # Argo CD projects whose own clusters are served too. Their teams choose the labels, and so the FleetShares.
  argoProjects: []
  # Accept cluster credentials that run a command or read a file.
  allowExecCredentials: false
  member:
    # Make the ServiceAccount podshare-hub, with the rights that a hub needs in this cluster.
    enabled: false
    # Other identities that get the same rights.
    extraSubjects: []

certManager:
  # Have cert-manager issue the serving certificate and fill in caBundle.
  enabled: false
  # An issuer that puts ca.crt in its Secrets. Empty: the chart makes a private CA.
  issuerRef: {}

crds:
  # Uninstalling keeps them either way.
  enabled: true

flowControl:
  # A priority level of podshare's own, so that a burst of Pods cannot starve the copies they wait for.
  enabled: true

monitoring:
  serviceMonitor: false
  rules: false
  # For both, to match your Prometheus's selectors.
  labels: {}
  dashboard: false
  dashboardLabels: {grafana_dashboard: "1"}

# These apply to every container or Pod.
extraEnv: []
podLabels: {}
podAnnotations: {}
serviceAccountAnnotations: {}
# Empty: the chart makes the class podshare, of the highest value that a user may give.
priorityClassName: ""
nodeSelector: {kubernetes.io/os: linux}
tolerations: []
affinity: {}
# Replaces the default, which prefers different nodes and zones.
topologySpreadConstraints: []
podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
