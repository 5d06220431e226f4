# Rendered from the chart by `UPDATE=1 cargo test --test e2e chart::the_committed`.
---
# Source: podshare/templates/priority.yaml
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: podshare
  labels:
    app.kubernetes.io/name: podshare
# The highest that a user may give. The system classes above it need a quota of their own on some platforms.
value: 1000000000
description: Pods cannot be created without podshare's webhook, so no workload may preempt it.

---
# Source: podshare/templates/deployment.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: podshare
  namespace: "podshare-system"
  labels:
    app.kubernetes.io/name: podshare
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: podshare
      app.kubernetes.io/component: webhook

---
# Source: podshare/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: podshare
  namespace: "podshare-system"
  labels:
    app.kubernetes.io/name: podshare
---
# Source: podshare/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: podshare
  labels:
    app.kubernetes.io/name: podshare
rules:
  - apiGroups: [podshare.dev]
    resources: [shares]
    verbs: [get, list, watch]
  - apiGroups: [podshare.dev]
    resources: [shares/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch, create]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [podshare]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [secrets, configmaps]
    verbs: [get, list, watch, create, update, delete]
  # Deleting is for a StatefulSet's Pod that is stuck on an abandoned revision, or without a Share.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, delete]
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets]
    verbs: [list, watch, patch]
  - apiGroups: [batch]
    resources: [cronjobs]
    verbs: [list, watch]
  # An unwanted copy stays while one of these names it, or while they cannot be listed.
  - apiGroups: [""]
    resources: [serviceaccounts, replicationcontrollers]
    verbs: [list]
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [list]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses]
    verbs: [list]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [gateways]
    verbs: [list]
---
# Source: podshare/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: podshare
  labels:
    app.kubernetes.io/name: podshare
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: podshare
subjects:
  - kind: ServiceAccount
    name: podshare
    namespace: podshare-system

---
# Source: podshare/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: podshare-lease
  namespace: "podshare-system"
  labels:
    app.kubernetes.io/name: podshare
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [podshare]
    verbs: [get, list, watch, update]
---
# Source: podshare/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: podshare-lease
  namespace: "podshare-system"
  labels:
    app.kubernetes.io/name: podshare
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: podshare-lease
subjects:
  - kind: ServiceAccount
    name: podshare
    namespace: podshare-system
---
# Source: podshare/templates/webhook.yaml
apiVersion: v1
kind: Service
metadata:
  name: podshare
  namespace: "podshare-system"
  labels:
    app.kubernetes.io/name: podshare
spec:
  selector:
    app.kubernetes.io/name: podshare
    app.kubernetes.io/component: webhook
  ports:
    - {name: https, port: 443, targetPort: https}
---
# Source: podshare/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: podshare
  namespace: "podshare-system"
  labels:
    app.kubernetes.io/name: podshare
spec:
  replicas: 2
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: podshare
      app.kubernetes.io/component: webhook
  template:
    metadata:
      labels:
        app.kubernetes.io/component: webhook
        app.kubernetes.io/name: podshare
    spec:
      serviceAccountName: podshare
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      priorityClassName: podshare
      nodeSelector:
        kubernetes.io/os: linux
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/component: webhook
              app.kubernetes.io/name: podshare
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/component: webhook
              app.kubernetes.io/name: podshare
      containers:
        - name: webhook
          image: "podshare:0.1.0"
          imagePullPolicy: IfNotPresent
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            limits:
              memory: 256Mi
            requests:
              cpu: 50m
              memory: 32Mi
          livenessProbe:
            httpGet: {path: /healthz, port: webhook-admin}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: webhook-admin}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 5
          ports:
            - {name: webhook-admin, containerPort: 8080}
            - {name: https, containerPort: 10250}
          args:
            - webhook
            - --namespace=podshare-system
            - --admin-listen=0.0.0.0:8080
            - --log-format=text
            - --log-level=info
            - --listen=0.0.0.0:10250
            - --copy-wait=2s
            - --drain-delay=5s
        - name: syncer
          image: "podshare:0.1.0"
          imagePullPolicy: IfNotPresent
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            limits:
              memory: 512Mi
            requests:
              cpu: 20m
              memory: 64Mi
          livenessProbe:
            httpGet: {path: /healthz, port: syncer-admin}
            timeoutSeconds: 5
            failureThreshold: 6
          ports:
            - {name: syncer-admin, containerPort: 8081}
          args:
            - syncer
            - --namespace=podshare-system
            - --admin-listen=0.0.0.0:8081
            - --log-format=text
            - --log-level=info
            - --write-budget=256Mi
            - --prune-grace=1m
---
# Source: podshare/templates/webhook.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: podshare
  labels:
    app.kubernetes.io/name: podshare
  annotations:
    # Without it AKS adds to namespaceSelector, and the next server-side apply conflicts with that.
    admissions.enforcer/disabled: "true"
webhooks:
  - name: inject.podshare.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    reinvocationPolicy: IfNeeded
    failurePolicy: Fail
    timeoutSeconds: 10
    # No caBundle: it is filled in at run time, and a value here would undo that at each apply.
    clientConfig:
      service: {name: podshare, namespace: "podshare-system", path: /mutate, port: 443}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE]
        scope: Namespaced
    # The API server itself applies what follows, so these exemptions hold while podshare is down.
    namespaceSelector:
      matchExpressions:
        - {key: podshare.dev/inject, operator: In, values: [enabled]}
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","podshare-system"]
    objectSelector:
      matchExpressions:
        - {key: podshare.dev/inject, operator: NotIn, values: [disabled]}
    matchConditions:
      - name: not-a-system-or-mirror-pod
        expression: >-
          !(has(object.spec.priorityClassName) && object.spec.priorityClassName.startsWith('system-')) &&
          !(has(object.metadata.annotations) && 'kubernetes.io/config.mirror' in object.metadata.annotations)

---
# Source: podshare/templates/flow-control.yaml
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: podshare
  labels:
    app.kubernetes.io/name: podshare
spec:
  priorityLevelConfiguration: {name: podshare}
  # Ahead of the built-in schema for all ServiceAccounts, at 9000.
  matchingPrecedence: 1000
  distinguisherMethod: {type: ByNamespace}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: podshare, namespace: "podshare-system"}
      resourceRules:
        - {apiGroups: ["*"], resources: ["*"], verbs: ["*"], namespaces: ["*"], clusterScope: true}
---
# Source: podshare/templates/flow-control.yaml
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: podshare-lease
  labels:
    app.kubernetes.io/name: podshare
spec:
  # Kubernetes' own level for elections, so that a renewal never queues behind podshare's writes.
  priorityLevelConfiguration: {name: leader-election}
  matchingPrecedence: 999
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: podshare, namespace: "podshare-system"}
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          verbs: ["*"]
          namespaces: ["podshare-system"]

---
# Source: podshare/templates/flow-control.yaml
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: podshare
  labels:
    app.kubernetes.io/name: podshare
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 30
    # Others may use these seats while podshare does not. The API server takes up to 10 s to give them back.
    lendablePercent: 75
    limitResponse:
      type: Queue
      queuing: {queues: 16, handSize: 4, queueLengthLimit: 100}
---
# Source: podshare/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: podshare-share-sources
  labels:
    app.kubernetes.io/name: podshare
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [podshare.dev]
        apiVersions: ["*"]
        resources: [shares, shares/status]
        operations: [CREATE, UPDATE]
  matchConditions:
    # Status steers what Pods get. podshare itself writes it, and must be able to say that it may not read a source.
    - name: spec-or-status-is-written
      expression: >-
        oldObject == null || object.spec != oldObject.spec ||
        (request.?subResource.orValue('') == 'status' && request.userInfo.username != 'system:serviceaccount:podshare-system:podshare')
  variables:
    - name: kind
      expression: >-
        has(object.spec.source) ? string(object.spec.source.kind) : string(object.spec.resource.kind)
    - name: resource
      expression: >-
        variables.kind == 'ConfigMap' ? 'configmaps' : 'secrets'
    - name: cure
      expression: >-
        ', which you may not get; ask for that permission, or have someone who holds it apply this'
    # The source, then each overlay's `from`; null where there is none.
    - name: sources
      expression: >-
        [has(object.spec.source) ? dyn(object.spec.source) : dyn(null)] +
        (has(object.spec.overlays) ? object.spec.overlays.map(o, has(o.from) ? dyn(o.from) : dyn(null)) : [])
  validations:
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 0 || variables.sources[0] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[0].namespace)
        .name(variables.sources[0].name).check('get').allowed()
      messageExpression: >-
        'spec.source names ' + variables.kind + ' ' + variables.sources[0].namespace + '/' +
        variables.sources[0].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 1 || variables.sources[1] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[1].namespace)
        .name(variables.sources[1].name).check('get').allowed()
      messageExpression: >-
        'spec.overlays[0].from names ' + variables.kind + ' ' + variables.sources[1].namespace + '/' +
        variables.sources[1].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 2 || variables.sources[2] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[2].namespace)
        .name(variables.sources[2].name).check('get').allowed()
      messageExpression: >-
        'spec.overlays[1].from names ' + variables.kind + ' ' + variables.sources[2].namespace + '/' +
        variables.sources[2].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 3 || variables.sources[3] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[3].namespace)
        .name(variables.sources[3].name).check('get').allowed()
      messageExpression: >-
        'spec.overlays[2].from names ' + variables.kind + ' ' + variables.sources[3].namespace + '/' +
        variables.sources[3].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 4 || variables.sources[4] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[4].namespace)
        .name(variables.sources[4].name).check('get').allowed()
      messageExpression: >-
        'spec.overlays[3].from names ' + variables.kind + ' ' + variables.sources[4].namespace + '/' +
        variables.sources[4].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 5 || variables.sources[5] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[5].namespace)
        .name(variables.sources[5].name).check('get').allowed()
      messageExpression: >-
        'spec.overlays[4].from names ' + variables.kind + ' ' + variables.sources[5].namespace + '/' +
        variables.sources[5].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 6 || variables.sources[6] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[6].namespace)
        .name(variables.sources[6].name).check('get').allowed()
      messageExpression: >-
        'spec.overlays[5].from names ' + variables.kind + ' ' + variables.sources[6].namespace + '/' +
        variables.sources[6].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 7 || variables.sources[7] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[7].namespace)
        .name(variables.sources[7].name).check('get').allowed()
      messageExpression: >-
        'spec.overlays[6].from names ' + variables.kind + ' ' + variables.sources[7].namespace + '/' +
        variables.sources[7].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 8 || variables.sources[8] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[8].namespace)
        .name(variables.sources[8].name).check('get').allowed()
      messageExpression: >-
        'spec.overlays[7].from names ' + variables.kind + ' ' + variables.sources[8].namespace + '/' +
        variables.sources[8].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 9 || variables.sources[9] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[9].namespace)
        .name(variables.sources[9].name).check('get').allowed()
      messageExpression: >-
        'spec.overlays[8].from names ' + variables.kind + ' ' + variables.sources[9].namespace + '/' +
        variables.sources[9].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 10 || variables.sources[10] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[10].namespace)
        .name(variables.sources[10].name).check('get').allowed()
      messageExpression: >-
        'spec.overlays[9].from names ' + variables.kind + ' ' + variables.sources[10].namespace + '/' +
        variables.sources[10].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 11 || variables.sources[11] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[11].namespace)
        .name(variables.sources[11].name).check('get').allowed()
      messageExpression: >-
        'spec.overlays[10].from names ' + variables.kind + ' ' + variables.sources[11].namespace + '/' +
        variables.sources[11].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 12 || variables.sources[12] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[12].namespace)
        .name(variables.sources[12].name).check('get').allowed()
      messageExpression: >-
        'spec.overlays[11].from names ' + variables.kind + ' ' + variables.sources[12].namespace + '/' +
        variables.sources[12].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 13 || variables.sources[13] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[13].namespace)
        .name(variables.sources[13].name).check('get').allowed()
      messageExpression: >-
        'spec.overlays[12].from names ' + variables.kind + ' ' + variables.sources[13].namespace + '/' +
        variables.sources[13].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 14 || variables.sources[14] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[14].namespace)
        .name(variables.sources[14].name).check('get').allowed()
      messageExpression: >-
        'spec.overlays[13].from names ' + variables.kind + ' ' + variables.sources[14].namespace + '/' +
        variables.sources[14].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 15 || variables.sources[15] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[15].namespace)
        .name(variables.sources[15].name).check('get').allowed()
      messageExpression: >-
        'spec.overlays[14].from names ' + variables.kind + ' ' + variables.sources[15].namespace + '/' +
        variables.sources[15].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 16 || variables.sources[16] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[16].namespace)
        .name(variables.sources[16].name).check('get').allowed()
      messageExpression: >-
        'spec.overlays[15].from names ' + variables.kind + ' ' + variables.sources[16].namespace + '/' +
        variables.sources[16].name + variables.cure
    # Should the schema ever allow more overlays, they must not go unchecked.
    - expression: size(variables.sources) <= 17
      message: spec.overlays may have at most 16 entries
---
# Source: podshare/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: podshare-share-old-sources
  labels:
    app.kubernetes.io/name: podshare
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [podshare.dev]
        apiVersions: ["*"]
        resources: [shares]
        operations: [UPDATE]
  matchConditions:
    - name: spec-is-written
      expression: oldObject == null || object.spec != oldObject.spec
  variables:
    - name: kind
      expression: >-
        has(oldObject.spec.source) ? string(oldObject.spec.source.kind) : string(oldObject.spec.resource.kind)
    - name: resource
      expression: >-
        variables.kind == 'ConfigMap' ? 'configmaps' : 'secrets'
    - name: cure
      expression: >-
        ', which you may not get; ask for that permission, or have someone who holds it apply this'
    # The source, then each overlay's `from`; null where there is none.
    - name: sources
      expression: >-
        [has(oldObject.spec.source) ? dyn(oldObject.spec.source) : dyn(null)] +
        (has(oldObject.spec.overlays) ? oldObject.spec.overlays.map(o, has(o.from) ? dyn(o.from) : dyn(null)) : [])
  validations:
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 0 || variables.sources[0] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[0].namespace)
        .name(variables.sources[0].name).check('get').allowed()
      messageExpression: >-
        'spec.source named, before this change, ' + variables.kind + ' ' + variables.sources[0].namespace + '/' +
        variables.sources[0].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 1 || variables.sources[1] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[1].namespace)
        .name(variables.sources[1].name).check('get').allowed()
      messageExpression: >-
        'spec.overlays[0].from named, before this change, ' + variables.kind + ' ' + variables.sources[1].namespace + '/' +
        variables.sources[1].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 2 || variables.sources[2] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[2].namespace)
        .name(variables.sources[2].name).check('get').allowed()
      messageExpression: >-
        'spec.overlays[1].from named, before this change, ' + variables.kind + ' ' + variables.sources[2].namespace + '/' +
        variables.sources[2].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 3 || variables.sources[3] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[3].namespace)
        .name(variables.sources[3].name).check('get').allowed()
      messageExpression: >-
        'spec.overlays[2].from named, before this change, ' + variables.kind + ' ' + variables.sources[3].namespace + '/' +
        variables.sources[3].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 4 || variables.sources[4] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[4].namespace)
        .name(variables.sources[4].name).check('get').allowed()
      messageExpression: >-
        'spec.overlays[3].from named, before this change, ' + variables.kind + ' ' + variables.sources[4].namespace + '/' +
        variables.sources[4].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 5 || variables.sources[5] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[5].namespace)
        .name(variables.sources[5].name).check('get').allowed()
      messageExpression: >-
        'spec.overlays[4].from named, before this change, ' + variables.kind + ' ' + variables.sources[5].namespace + '/' +
        variables.sources[5].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 6 || variables.sources[6] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[6].namespace)
        .name(variables.sources[6].name).check('get').allowed()
      messageExpression: >-
        'spec.overlays[5].from named, before this change, ' + variables.kind + ' ' + variables.sources[6].namespace + '/' +
        variables.sources[6].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 7 || variables.sources[7] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[7].namespace)
        .name(variables.sources[7].name).check('get').allowed()
      messageExpression: >-
        'spec.overlays[6].from named, before this change, ' + variables.kind + ' ' + variables.sources[7].namespace + '/' +
        variables.sources[7].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 8 || variables.sources[8] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[8].namespace)
        .name(variables.sources[8].name).check('get').allowed()
      messageExpression: >-
        'spec.overlays[7].from named, before this change, ' + variables.kind + ' ' + variables.sources[8].namespace + '/' +
        variables.sources[8].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 9 || variables.sources[9] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[9].namespace)
        .name(variables.sources[9].name).check('get').allowed()
      messageExpression: >-
        'spec.overlays[8].from named, before this change, ' + variables.kind + ' ' + variables.sources[9].namespace + '/' +
        variables.sources[9].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 10 || variables.sources[10] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[10].namespace)
        .name(variables.sources[10].name).check('get').allowed()
      messageExpression: >-
        'spec.overlays[9].from named, before this change, ' + variables.kind + ' ' + variables.sources[10].namespace + '/' +
        variables.sources[10].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 11 || variables.sources[11] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[11].namespace)
        .name(variables.sources[11].name).check('get').allowed()
      messageExpression: >-
        'spec.overlays[10].from named, before this change, ' + variables.kind + ' ' + variables.sources[11].namespace + '/' +
        variables.sources[11].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 12 || variables.sources[12] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[12].namespace)
        .name(variables.sources[12].name).check('get').allowed()
      messageExpression: >-
        'spec.overlays[11].from named, before this change, ' + variables.kind + ' ' + variables.sources[12].namespace + '/' +
        variables.sources[12].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 13 || variables.sources[13] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[13].namespace)
        .name(variables.sources[13].name).check('get').allowed()
      messageExpression: >-
        'spec.overlays[12].from named, before this change, ' + variables.kind + ' ' + variables.sources[13].namespace + '/' +
        variables.sources[13].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 14 || variables.sources[14] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[14].namespace)
        .name(variables.sources[14].name).check('get').allowed()
      messageExpression: >-
        'spec.overlays[13].from named, before this change, ' + variables.kind + ' ' + variables.sources[14].namespace + '/' +
        variables.sources[14].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 15 || variables.sources[15] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[15].namespace)
        .name(variables.sources[15].name).check('get').allowed()
      messageExpression: >-
        'spec.overlays[14].from named, before this change, ' + variables.kind + ' ' + variables.sources[15].namespace + '/' +
        variables.sources[15].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 16 || variables.sources[16] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[16].namespace)
        .name(variables.sources[16].name).check('get').allowed()
      messageExpression: >-
        'spec.overlays[15].from named, before this change, ' + variables.kind + ' ' + variables.sources[16].namespace + '/' +
        variables.sources[16].name + variables.cure
    # Should the schema ever allow more overlays, they must not go unchecked.
    - expression: size(variables.sources) <= 17
      message: spec.overlays may have at most 16 entries
---
# Source: podshare/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: podshare-fleetshare-sources
  labels:
    app.kubernetes.io/name: podshare
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [podshare.dev]
        apiVersions: ["*"]
        resources: [fleetshares, fleetshares/status]
        operations: [CREATE, UPDATE]
  matchConditions:
    # Status steers what Pods get. podshare itself writes it, and must be able to say that it may not read a source.
    - name: spec-or-status-is-written
      expression: >-
        oldObject == null || object.spec != oldObject.spec ||
        (request.?subResource.orValue('') == 'status' && request.userInfo.username != 'system:serviceaccount:podshare-system:podshare')
  variables:
    - name: kind
      expression: >-
        has(object.spec.share.source) ? string(object.spec.share.source.kind) : string(object.spec.share.resource.kind)
    - name: resource
      expression: >-
        variables.kind == 'ConfigMap' ? 'configmaps' : 'secrets'
    - name: cure
      expression: >-
        ', which you may not get; ask for that permission, or have someone who holds it apply this'
    # The source, then each overlay's `from`; null where there is none.
    - name: sources
      expression: >-
        [has(object.spec.share.source) ? dyn(object.spec.share.source) : dyn(null)] +
        (has(object.spec.share.overlays) ? object.spec.share.overlays.map(o, has(o.from) ? dyn(o.from) : dyn(null)) : [])
  validations:
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 0 || variables.sources[0] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[0].namespace)
        .name(variables.sources[0].name).check('get').allowed()
      messageExpression: >-
        'spec.share.source names ' + variables.kind + ' ' + variables.sources[0].namespace + '/' +
        variables.sources[0].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 1 || variables.sources[1] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[1].namespace)
        .name(variables.sources[1].name).check('get').allowed()
      messageExpression: >-
        'spec.share.overlays[0].from names ' + variables.kind + ' ' + variables.sources[1].namespace + '/' +
        variables.sources[1].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 2 || variables.sources[2] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[2].namespace)
        .name(variables.sources[2].name).check('get').allowed()
      messageExpression: >-
        'spec.share.overlays[1].from names ' + variables.kind + ' ' + variables.sources[2].namespace + '/' +
        variables.sources[2].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 3 || variables.sources[3] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[3].namespace)
        .name(variables.sources[3].name).check('get').allowed()
      messageExpression: >-
        'spec.share.overlays[2].from names ' + variables.kind + ' ' + variables.sources[3].namespace + '/' +
        variables.sources[3].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 4 || variables.sources[4] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[4].namespace)
        .name(variables.sources[4].name).check('get').allowed()
      messageExpression: >-
        'spec.share.overlays[3].from names ' + variables.kind + ' ' + variables.sources[4].namespace + '/' +
        variables.sources[4].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 5 || variables.sources[5] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[5].namespace)
        .name(variables.sources[5].name).check('get').allowed()
      messageExpression: >-
        'spec.share.overlays[4].from names ' + variables.kind + ' ' + variables.sources[5].namespace + '/' +
        variables.sources[5].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 6 || variables.sources[6] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[6].namespace)
        .name(variables.sources[6].name).check('get').allowed()
      messageExpression: >-
        'spec.share.overlays[5].from names ' + variables.kind + ' ' + variables.sources[6].namespace + '/' +
        variables.sources[6].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 7 || variables.sources[7] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[7].namespace)
        .name(variables.sources[7].name).check('get').allowed()
      messageExpression: >-
        'spec.share.overlays[6].from names ' + variables.kind + ' ' + variables.sources[7].namespace + '/' +
        variables.sources[7].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 8 || variables.sources[8] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[8].namespace)
        .name(variables.sources[8].name).check('get').allowed()
      messageExpression: >-
        'spec.share.overlays[7].from names ' + variables.kind + ' ' + variables.sources[8].namespace + '/' +
        variables.sources[8].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 9 || variables.sources[9] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[9].namespace)
        .name(variables.sources[9].name).check('get').allowed()
      messageExpression: >-
        'spec.share.overlays[8].from names ' + variables.kind + ' ' + variables.sources[9].namespace + '/' +
        variables.sources[9].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 10 || variables.sources[10] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[10].namespace)
        .name(variables.sources[10].name).check('get').allowed()
      messageExpression: >-
        'spec.share.overlays[9].from names ' + variables.kind + ' ' + variables.sources[10].namespace + '/' +
        variables.sources[10].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 11 || variables.sources[11] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[11].namespace)
        .name(variables.sources[11].name).check('get').allowed()
      messageExpression: >-
        'spec.share.overlays[10].from names ' + variables.kind + ' ' + variables.sources[11].namespace + '/' +
        variables.sources[11].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 12 || variables.sources[12] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[12].namespace)
        .name(variables.sources[12].name).check('get').allowed()
      messageExpression: >-
        'spec.share.overlays[11].from names ' + variables.kind + ' ' + variables.sources[12].namespace + '/' +
        variables.sources[12].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 13 || variables.sources[13] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[13].namespace)
        .name(variables.sources[13].name).check('get').allowed()
      messageExpression: >-
        'spec.share.overlays[12].from names ' + variables.kind + ' ' + variables.sources[13].namespace + '/' +
        variables.sources[13].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 14 || variables.sources[14] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[14].namespace)
        .name(variables.sources[14].name).check('get').allowed()
      messageExpression: >-
        'spec.share.overlays[13].from names ' + variables.kind + ' ' + variables.sources[14].namespace + '/' +
        variables.sources[14].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 15 || variables.sources[15] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[15].namespace)
        .name(variables.sources[15].name).check('get').allowed()
      messageExpression: >-
        'spec.share.overlays[14].from names ' + variables.kind + ' ' + variables.sources[15].namespace + '/' +
        variables.sources[15].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 16 || variables.sources[16] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[16].namespace)
        .name(variables.sources[16].name).check('get').allowed()
      messageExpression: >-
        'spec.share.overlays[15].from names ' + variables.kind + ' ' + variables.sources[16].namespace + '/' +
        variables.sources[16].name + variables.cure
    # Should the schema ever allow more overlays, they must not go unchecked.
    - expression: size(variables.sources) <= 17
      message: spec.share.overlays may have at most 16 entries
---
# Source: podshare/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: podshare-fleetshare-old-sources
  labels:
    app.kubernetes.io/name: podshare
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [podshare.dev]
        apiVersions: ["*"]
        resources: [fleetshares]
        operations: [UPDATE]
  matchConditions:
    - name: spec-is-written
      expression: oldObject == null || object.spec != oldObject.spec
  variables:
    - name: kind
      expression: >-
        has(oldObject.spec.share.source) ? string(oldObject.spec.share.source.kind) : string(oldObject.spec.share.resource.kind)
    - name: resource
      expression: >-
        variables.kind == 'ConfigMap' ? 'configmaps' : 'secrets'
    - name: cure
      expression: >-
        ', which you may not get; ask for that permission, or have someone who holds it apply this'
    # The source, then each overlay's `from`; null where there is none.
    - name: sources
      expression: >-
        [has(oldObject.spec.share.source) ? dyn(oldObject.spec.share.source) : dyn(null)] +
        (has(oldObject.spec.share.overlays) ? oldObject.spec.share.overlays.map(o, has(o.from) ? dyn(o.from) : dyn(null)) : [])
  validations:
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 0 || variables.sources[0] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[0].namespace)
        .name(variables.sources[0].name).check('get').allowed()
      messageExpression: >-
        'spec.share.source named, before this change, ' + variables.kind + ' ' + variables.sources[0].namespace + '/' +
        variables.sources[0].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 1 || variables.sources[1] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[1].namespace)
        .name(variables.sources[1].name).check('get').allowed()
      messageExpression: >-
        'spec.share.overlays[0].from named, before this change, ' + variables.kind + ' ' + variables.sources[1].namespace + '/' +
        variables.sources[1].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 2 || variables.sources[2] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[2].namespace)
        .name(variables.sources[2].name).check('get').allowed()
      messageExpression: >-
        'spec.share.overlays[1].from named, before this change, ' + variables.kind + ' ' + variables.sources[2].namespace + '/' +
        variables.sources[2].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 3 || variables.sources[3] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[3].namespace)
        .name(variables.sources[3].name).check('get').allowed()
      messageExpression: >-
        'spec.share.overlays[2].from named, before this change, ' + variables.kind + ' ' + variables.sources[3].namespace + '/' +
        variables.sources[3].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 4 || variables.sources[4] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[4].namespace)
        .name(variables.sources[4].name).check('get').allowed()
      messageExpression: >-
        'spec.share.overlays[3].from named, before this change, ' + variables.kind + ' ' + variables.sources[4].namespace + '/' +
        variables.sources[4].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 5 || variables.sources[5] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[5].namespace)
        .name(variables.sources[5].name).check('get').allowed()
      messageExpression: >-
        'spec.share.overlays[4].from named, before this change, ' + variables.kind + ' ' + variables.sources[5].namespace + '/' +
        variables.sources[5].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 6 || variables.sources[6] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[6].namespace)
        .name(variables.sources[6].name).check('get').allowed()
      messageExpression: >-
        'spec.share.overlays[5].from named, before this change, ' + variables.kind + ' ' + variables.sources[6].namespace + '/' +
        variables.sources[6].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 7 || variables.sources[7] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[7].namespace)
        .name(variables.sources[7].name).check('get').allowed()
      messageExpression: >-
        'spec.share.overlays[6].from named, before this change, ' + variables.kind + ' ' + variables.sources[7].namespace + '/' +
        variables.sources[7].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 8 || variables.sources[8] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[8].namespace)
        .name(variables.sources[8].name).check('get').allowed()
      messageExpression: >-
        'spec.share.overlays[7].from named, before this change, ' + variables.kind + ' ' + variables.sources[8].namespace + '/' +
        variables.sources[8].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 9 || variables.sources[9] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[9].namespace)
        .name(variables.sources[9].name).check('get').allowed()
      messageExpression: >-
        'spec.share.overlays[8].from named, before this change, ' + variables.kind + ' ' + variables.sources[9].namespace + '/' +
        variables.sources[9].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 10 || variables.sources[10] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[10].namespace)
        .name(variables.sources[10].name).check('get').allowed()
      messageExpression: >-
        'spec.share.overlays[9].from named, before this change, ' + variables.kind + ' ' + variables.sources[10].namespace + '/' +
        variables.sources[10].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 11 || variables.sources[11] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[11].namespace)
        .name(variables.sources[11].name).check('get').allowed()
      messageExpression: >-
        'spec.share.overlays[10].from named, before this change, ' + variables.kind + ' ' + variables.sources[11].namespace + '/' +
        variables.sources[11].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 12 || variables.sources[12] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[12].namespace)
        .name(variables.sources[12].name).check('get').allowed()
      messageExpression: >-
        'spec.share.overlays[11].from named, before this change, ' + variables.kind + ' ' + variables.sources[12].namespace + '/' +
        variables.sources[12].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 13 || variables.sources[13] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[13].namespace)
        .name(variables.sources[13].name).check('get').allowed()
      messageExpression: >-
        'spec.share.overlays[12].from named, before this change, ' + variables.kind + ' ' + variables.sources[13].namespace + '/' +
        variables.sources[13].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 14 || variables.sources[14] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[14].namespace)
        .name(variables.sources[14].name).check('get').allowed()
      messageExpression: >-
        'spec.share.overlays[13].from named, before this change, ' + variables.kind + ' ' + variables.sources[14].namespace + '/' +
        variables.sources[14].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 15 || variables.sources[15] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[15].namespace)
        .name(variables.sources[15].name).check('get').allowed()
      messageExpression: >-
        'spec.share.overlays[14].from named, before this change, ' + variables.kind + ' ' + variables.sources[15].namespace + '/' +
        variables.sources[15].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 16 || variables.sources[16] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[16].namespace)
        .name(variables.sources[16].name).check('get').allowed()
      messageExpression: >-
        'spec.share.overlays[15].from named, before this change, ' + variables.kind + ' ' + variables.sources[16].namespace + '/' +
        variables.sources[16].name + variables.cure
    # Should the schema ever allow more overlays, they must not go unchecked.
    - expression: size(variables.sources) <= 17
      message: spec.share.overlays may have at most 16 entries
---
# Source: podshare/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: podshare-fleetshare-overlay-sources
  labels:
    app.kubernetes.io/name: podshare
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [podshare.dev]
        apiVersions: ["*"]
        resources: [fleetshares, fleetshares/status]
        operations: [CREATE, UPDATE]
  matchConditions:
    # Status steers what Pods get. podshare itself writes it, and must be able to say that it may not read a source.
    - name: spec-or-status-is-written
      expression: >-
        oldObject == null || object.spec != oldObject.spec ||
        (request.?subResource.orValue('') == 'status' && request.userInfo.username != 'system:serviceaccount:podshare-system:podshare')
  variables:
    - name: kind
      expression: >-
        has(object.spec.share.source) ? string(object.spec.share.source.kind) : string(object.spec.share.resource.kind)
    - name: resource
      expression: >-
        variables.kind == 'ConfigMap' ? 'configmaps' : 'secrets'
    - name: cure
      expression: >-
        ', which you may not get; ask for that permission, or have someone who holds it apply this'
    # The source, then each overlay's `from`; null where there is none.
    - name: sources
      expression: >-
        [has(object.spec.share.source) ? dyn(object.spec.share.source) : dyn(null)] +
        (has(object.spec.overlays) ? object.spec.overlays.map(o, has(o.from) ? dyn(o.from) : dyn(null)) : [])
  validations:
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 1 || variables.sources[1] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[1].namespace)
        .name(variables.sources[1].name).check('get').allowed()
      messageExpression: >-
        'spec.overlays[0].from names ' + variables.kind + ' ' + variables.sources[1].namespace + '/' +
        variables.sources[1].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 2 || variables.sources[2] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[2].namespace)
        .name(variables.sources[2].name).check('get').allowed()
      messageExpression: >-
        'spec.overlays[1].from names ' + variables.kind + ' ' + variables.sources[2].namespace + '/' +
        variables.sources[2].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 3 || variables.sources[3] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[3].namespace)
        .name(variables.sources[3].name).check('get').allowed()
      messageExpression: >-
        'spec.overlays[2].from names ' + variables.kind + ' ' + variables.sources[3].namespace + '/' +
        variables.sources[3].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 4 || variables.sources[4] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[4].namespace)
        .name(variables.sources[4].name).check('get').allowed()
      messageExpression: >-
        'spec.overlays[3].from names ' + variables.kind + ' ' + variables.sources[4].namespace + '/' +
        variables.sources[4].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 5 || variables.sources[5] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[5].namespace)
        .name(variables.sources[5].name).check('get').allowed()
      messageExpression: >-
        'spec.overlays[4].from names ' + variables.kind + ' ' + variables.sources[5].namespace + '/' +
        variables.sources[5].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 6 || variables.sources[6] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[6].namespace)
        .name(variables.sources[6].name).check('get').allowed()
      messageExpression: >-
        'spec.overlays[5].from names ' + variables.kind + ' ' + variables.sources[6].namespace + '/' +
        variables.sources[6].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 7 || variables.sources[7] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[7].namespace)
        .name(variables.sources[7].name).check('get').allowed()
      messageExpression: >-
        'spec.overlays[6].from names ' + variables.kind + ' ' + variables.sources[7].namespace + '/' +
        variables.sources[7].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 8 || variables.sources[8] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[8].namespace)
        .name(variables.sources[8].name).check('get').allowed()
      messageExpression: >-
        'spec.overlays[7].from names ' + variables.kind + ' ' + variables.sources[8].namespace + '/' +
        variables.sources[8].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 9 || variables.sources[9] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[9].namespace)
        .name(variables.sources[9].name).check('get').allowed()
      messageExpression: >-
        'spec.overlays[8].from names ' + variables.kind + ' ' + variables.sources[9].namespace + '/' +
        variables.sources[9].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 10 || variables.sources[10] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[10].namespace)
        .name(variables.sources[10].name).check('get').allowed()
      messageExpression: >-
        'spec.overlays[9].from names ' + variables.kind + ' ' + variables.sources[10].namespace + '/' +
        variables.sources[10].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 11 || variables.sources[11] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[11].namespace)
        .name(variables.sources[11].name).check('get').allowed()
      messageExpression: >-
        'spec.overlays[10].from names ' + variables.kind + ' ' + variables.sources[11].namespace + '/' +
        variables.sources[11].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 12 || variables.sources[12] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[12].namespace)
        .name(variables.sources[12].name).check('get').allowed()
      messageExpression: >-
        'spec.overlays[11].from names ' + variables.kind + ' ' + variables.sources[12].namespace + '/' +
        variables.sources[12].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 13 || variables.sources[13] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[13].namespace)
        .name(variables.sources[13].name).check('get').allowed()
      messageExpression: >-
        'spec.overlays[12].from names ' + variables.kind + ' ' + variables.sources[13].namespace + '/' +
        variables.sources[13].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 14 || variables.sources[14] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[14].namespace)
        .name(variables.sources[14].name).check('get').allowed()
      messageExpression: >-
        'spec.overlays[13].from names ' + variables.kind + ' ' + variables.sources[14].namespace + '/' +
        variables.sources[14].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 15 || variables.sources[15] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[15].namespace)
        .name(variables.sources[15].name).check('get').allowed()
      messageExpression: >-
        'spec.overlays[14].from names ' + variables.kind + ' ' + variables.sources[15].namespace + '/' +
        variables.sources[15].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 16 || variables.sources[16] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[16].namespace)
        .name(variables.sources[16].name).check('get').allowed()
      messageExpression: >-
        'spec.overlays[15].from names ' + variables.kind + ' ' + variables.sources[16].namespace + '/' +
        variables.sources[16].name + variables.cure
    # Should the schema ever allow more overlays, they must not go unchecked.
    - expression: size(variables.sources) <= 17
      message: spec.overlays may have at most 16 entries
---
# Source: podshare/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: podshare-fleetshare-overlay-old-sources
  labels:
    app.kubernetes.io/name: podshare
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [podshare.dev]
        apiVersions: ["*"]
        resources: [fleetshares]
        operations: [UPDATE]
  matchConditions:
    - name: spec-is-written
      expression: oldObject == null || object.spec != oldObject.spec
  variables:
    - name: kind
      expression: >-
        has(oldObject.spec.share.source) ? string(oldObject.spec.share.source.kind) : string(oldObject.spec.share.resource.kind)
    - name: resource
      expression: >-
        variables.kind == 'ConfigMap' ? 'configmaps' : 'secrets'
    - name: cure
      expression: >-
        ', which you may not get; ask for that permission, or have someone who holds it apply this'
    # The source, then each overlay's `from`; null where there is none.
    - name: sources
      expression: >-
        [has(oldObject.spec.share.source) ? dyn(oldObject.spec.share.source) : dyn(null)] +
        (has(oldObject.spec.overlays) ? oldObject.spec.overlays.map(o, has(o.from) ? dyn(o.from) : dyn(null)) : [])
  validations:
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 1 || variables.sources[1] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[1].namespace)
        .name(variables.sources[1].name).check('get').allowed()
      messageExpression: >-
        'spec.overlays[0].from named, before this change, ' + variables.kind + ' ' + variables.sources[1].namespace + '/' +
        variables.sources[1].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 2 || variables.sources[2] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[2].namespace)
        .name(variables.sources[2].name).check('get').allowed()
      messageExpression: >-
        'spec.overlays[1].from named, before this change, ' + variables.kind + ' ' + variables.sources[2].namespace + '/' +
        variables.sources[2].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 3 || variables.sources[3] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[3].namespace)
        .name(variables.sources[3].name).check('get').allowed()
      messageExpression: >-
        'spec.overlays[2].from named, before this change, ' + variables.kind + ' ' + variables.sources[3].namespace + '/' +
        variables.sources[3].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 4 || variables.sources[4] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[4].namespace)
        .name(variables.sources[4].name).check('get').allowed()
      messageExpression: >-
        'spec.overlays[3].from named, before this change, ' + variables.kind + ' ' + variables.sources[4].namespace + '/' +
        variables.sources[4].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 5 || variables.sources[5] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[5].namespace)
        .name(variables.sources[5].name).check('get').allowed()
      messageExpression: >-
        'spec.overlays[4].from named, before this change, ' + variables.kind + ' ' + variables.sources[5].namespace + '/' +
        variables.sources[5].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 6 || variables.sources[6] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[6].namespace)
        .name(variables.sources[6].name).check('get').allowed()
      messageExpression: >-
        'spec.overlays[5].from named, before this change, ' + variables.kind + ' ' + variables.sources[6].namespace + '/' +
        variables.sources[6].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 7 || variables.sources[7] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[7].namespace)
        .name(variables.sources[7].name).check('get').allowed()
      messageExpression: >-
        'spec.overlays[6].from named, before this change, ' + variables.kind + ' ' + variables.sources[7].namespace + '/' +
        variables.sources[7].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 8 || variables.sources[8] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[8].namespace)
        .name(variables.sources[8].name).check('get').allowed()
      messageExpression: >-
        'spec.overlays[7].from named, before this change, ' + variables.kind + ' ' + variables.sources[8].namespace + '/' +
        variables.sources[8].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 9 || variables.sources[9] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[9].namespace)
        .name(variables.sources[9].name).check('get').allowed()
      messageExpression: >-
        'spec.overlays[8].from named, before this change, ' + variables.kind + ' ' + variables.sources[9].namespace + '/' +
        variables.sources[9].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 10 || variables.sources[10] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[10].namespace)
        .name(variables.sources[10].name).check('get').allowed()
      messageExpression: >-
        'spec.overlays[9].from named, before this change, ' + variables.kind + ' ' + variables.sources[10].namespace + '/' +
        variables.sources[10].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 11 || variables.sources[11] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[11].namespace)
        .name(variables.sources[11].name).check('get').allowed()
      messageExpression: >-
        'spec.overlays[10].from named, before this change, ' + variables.kind + ' ' + variables.sources[11].namespace + '/' +
        variables.sources[11].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 12 || variables.sources[12] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[12].namespace)
        .name(variables.sources[12].name).check('get').allowed()
      messageExpression: >-
        'spec.overlays[11].from named, before this change, ' + variables.kind + ' ' + variables.sources[12].namespace + '/' +
        variables.sources[12].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 13 || variables.sources[13] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[13].namespace)
        .name(variables.sources[13].name).check('get').allowed()
      messageExpression: >-
        'spec.overlays[12].from named, before this change, ' + variables.kind + ' ' + variables.sources[13].namespace + '/' +
        variables.sources[13].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 14 || variables.sources[14] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[14].namespace)
        .name(variables.sources[14].name).check('get').allowed()
      messageExpression: >-
        'spec.overlays[13].from named, before this change, ' + variables.kind + ' ' + variables.sources[14].namespace + '/' +
        variables.sources[14].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 15 || variables.sources[15] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[15].namespace)
        .name(variables.sources[15].name).check('get').allowed()
      messageExpression: >-
        'spec.overlays[14].from named, before this change, ' + variables.kind + ' ' + variables.sources[15].namespace + '/' +
        variables.sources[15].name + variables.cure
    - reason: Forbidden
      expression: >-
        size(variables.sources) <= 16 || variables.sources[16] == null ||
        authorizer.group('').resource(variables.resource).namespace(variables.sources[16].namespace)
        .name(variables.sources[16].name).check('get').allowed()
      messageExpression: >-
        'spec.overlays[15].from named, before this change, ' + variables.kind + ' ' + variables.sources[16].namespace + '/' +
        variables.sources[16].name + variables.cure
    # Should the schema ever allow more overlays, they must not go unchecked.
    - expression: size(variables.sources) <= 17
      message: spec.overlays may have at most 16 entries
---
# Source: podshare/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: podshare-share-inline-secret
  labels:
    app.kubernetes.io/name: podshare
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [podshare.dev]
        apiVersions: ["*"]
        resources: [shares]
        operations: [CREATE, UPDATE]
  matchConditions:
    - name: spec-is-written
      expression: oldObject == null || object.spec != oldObject.spec
  validations:
    - expression: >-
        !has(object.spec.resource) || object.spec.resource.kind != 'Secret'
      message: >-
        spec.resource holds a Secret, which anyone who may read shares can see and
        which encryption of Secrets at rest does not cover; spec.source is safer
---
# Source: podshare/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: podshare-fleetshare-inline-secret
  labels:
    app.kubernetes.io/name: podshare
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [podshare.dev]
        apiVersions: ["*"]
        resources: [fleetshares]
        operations: [CREATE, UPDATE]
  matchConditions:
    - name: spec-is-written
      expression: oldObject == null || object.spec != oldObject.spec
  validations:
    - expression: >-
        !has(object.spec.share.resource) || object.spec.share.resource.kind != 'Secret'
      message: >-
        spec.share.resource holds a Secret, which anyone who may read fleetshares can see and
        which encryption of Secrets at rest does not cover; spec.share.source is safer

---
# Source: podshare/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: podshare-share-sources
  labels:
    app.kubernetes.io/name: podshare
spec:
  policyName: podshare-share-sources
  validationActions: [Deny]
---
# Source: podshare/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: podshare-share-old-sources
  labels:
    app.kubernetes.io/name: podshare
spec:
  policyName: podshare-share-old-sources
  validationActions: [Deny]
---
# Source: podshare/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: podshare-fleetshare-sources
  labels:
    app.kubernetes.io/name: podshare
spec:
  policyName: podshare-fleetshare-sources
  validationActions: [Deny]
---
# Source: podshare/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: podshare-fleetshare-old-sources
  labels:
    app.kubernetes.io/name: podshare
spec:
  policyName: podshare-fleetshare-old-sources
  validationActions: [Deny]
---
# Source: podshare/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: podshare-fleetshare-overlay-sources
  labels:
    app.kubernetes.io/name: podshare
spec:
  policyName: podshare-fleetshare-overlay-sources
  validationActions: [Deny]
---
# Source: podshare/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: podshare-fleetshare-overlay-old-sources
  labels:
    app.kubernetes.io/name: podshare
spec:
  policyName: podshare-fleetshare-overlay-old-sources
  validationActions: [Deny]
---
# Source: podshare/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: podshare-share-inline-secret
  labels:
    app.kubernetes.io/name: podshare
spec:
  policyName: podshare-share-inline-secret
  validationActions: [Warn]
---
# Source: podshare/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: podshare-fleetshare-inline-secret
  labels:
    app.kubernetes.io/name: podshare
spec:
  policyName: podshare-fleetshare-inline-secret
  validationActions: [Warn]
