{{- if .Values.flowControl.enabled -}}
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
{{ include "podshare.metadata" (list "podshare") }}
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
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
{{ include "podshare.metadata" (list "podshare") }}
spec:
  priorityLevelConfiguration: {name: podshare}
  # Ahead of the built-in schema for all ServiceAccounts, at 9000.
  matchingPrecedence: 1000
  distinguisherMethod: {type: ByNamespace}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: podshare, namespace: {{ quote .Release.Namespace }}}
      resourceRules:
        - {apiGroups: ["*"], resources: ["*"], verbs: ["*"], namespaces: ["*"], clusterScope: true}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
{{ include "podshare.metadata" (list "podshare-lease") }}
spec:
  # Kubernetes' own level for elections, so that a renewal never queues behind podshare's writes.
  priorityLevelConfiguration: {name: leader-election}
  matchingPrecedence: 999
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: podshare, namespace: {{ quote .Release.Namespace }}}
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          verbs: ["*"]
          namespaces: [{{ quote .Release.Namespace }}]
{{- end }}
