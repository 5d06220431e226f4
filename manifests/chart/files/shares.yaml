# Generated from common/api/ by `UPDATE=1 cargo test -p podshare-api`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: shares.podshare.dev
spec:
  group: podshare.dev
  names:
    categories:
    - podshare
    kind: Share
    plural: shares
    singular: share
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.kind
      name: Kind
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.desired
      name: Desired
      type: integer
    - jsonPath: .status.succeeded
      name: Succeeded
      type: integer
    - jsonPath: .status.failed
      name: Failed
      type: integer
    - jsonPath: .status.updateRevision
      name: Revision
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.rollout.phase
      name: Phase
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Copies one Secret or ConfigMap into namespaces, and injects it into their Pods.
        properties:
          spec:
            description: >-
              One Secret or ConfigMap, the namespaces that get a copy of it, and how their
              Pods use it.
            properties:
              copy:
                description: What the copies are called, what they hold, and when they go.
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    description: Annotations for the copies.
                    maxProperties: 64
                    type: object
                    x-kubernetes-validations:
                    - message: >-
                        a key must be NAME or PREFIX/NAME, with NAME at most 63 letters, digits, '-',
                        '_' and '.'
                      rule: >-
                        self.all(key,
                        key.matches('^([a-z0-9]+((-+|[.])[a-z0-9]+)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                  keys:
                    description: "The keys to take from the object, and from each overlay's from. Default: all."
                    items:
                      description: One key to copy.
                      properties:
                        as:
                          description: "Its name in the copies. Default: the same."
                          maxLength: 253
                          nullable: true
                          type: string
                          x-kubernetes-validations:
                          - message: >-
                              a key may hold letters, digits, '-', '_' and '.', at most 253, and may not be
                              '.' or start with '..'
                            rule: self.matches('^[-._a-zA-Z0-9]{1,253}$') && self != '.' && !self.startsWith('..')
                        key:
                          description: The key in the object.
                          maxLength: 253
                          type: string
                          x-kubernetes-validations:
                          - message: >-
                              a key may hold letters, digits, '-', '_' and '.', at most 253, and may not be
                              '.' or start with '..'
                            rule: self.matches('^[-._a-zA-Z0-9]{1,253}$') && self != '.' && !self.startsWith('..')
                      required:
                      - key
                      type: object
                    maxItems: 1024
                    type: array
                  labels:
                    additionalProperties:
                      maxLength: 63
                      type: string
                      x-kubernetes-validations:
                      - message: >-
                          a label value may hold letters, digits, '-', '_' and '.', with a letter or
                          digit at each end
                        rule: self.matches('^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$')
                    description: Labels for the copies.
                    maxProperties: 64
                    type: object
                    x-kubernetes-validations:
                    - message: >-
                        a key must be NAME or PREFIX/NAME, with NAME at most 63 letters, digits, '-',
                        '_' and '.'
                      rule: >-
                        self.all(key,
                        key.matches('^([a-z0-9]+((-+|[.])[a-z0-9]+)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                  name:
                    description: "Default: the object's own name."
                    maxLength: 253
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: >-
                        use lower-case letters, digits, '-' and '.', with a letter or digit at each end
                        and around each '.'
                      rule: >-
                        self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                  onConflict:
                    description: "What to do with another object of the copy's name. Default: Skip."
                    enum:
                    - Skip
                    - AdoptIfIdentical
                    - Overwrite
                    type: string
                  prune:
                    description: "When a copy is deleted that is no longer wanted, or whose Share is deleted. Default: WhenUnused."
                    enum:
                    - WhenUnused
                    - Immediately
                    - Never
                    type: string
                  type:
                    description: "The type of a Secret's copies. Default: the object's own, or Opaque if keys leaves out what that type needs."
                    maxLength: 253
                    minLength: 1
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: >-
                        token Secrets grant access to the cluster and cannot be shared; give each
                        namespace a ServiceAccount
                      rule: >-
                        self != 'kubernetes.io/service-account-token' && self !=
                        'bootstrap.kubernetes.io/token'
                  versioned:
                    description: >-
                      Also keeps an immutable NAME-DIGEST in each namespace, which new Pods then
                      refer to.
                    type: boolean
                type: object
              inject:
                description: "What new Pods get; needs one of imagePullSecret, env, envFrom, volume and volumeMounts. Absent: distribute only."
                nullable: true
                properties:
                  env:
                    description: Puts variables before each container's own env, which wins.
                    items:
                      description: One environment variable to inject.
                      properties:
                        key:
                          description: The key of the copy that holds its value. Give this or value.
                          maxLength: 253
                          nullable: true
                          type: string
                          x-kubernetes-validations:
                          - message: >-
                              a key may hold letters, digits, '-', '_' and '.', at most 253, and may not be
                              '.' or start with '..'
                            rule: self.matches('^[-._a-zA-Z0-9]{1,253}$') && self != '.' && !self.startsWith('..')
                        name:
                          description: The variable's name.
                          maxLength: 253
                          type: string
                          x-kubernetes-validations:
                          - message: use letters, digits, '_', '-' and '.', and start with a letter or '_'
                            rule: self.matches('^[_a-zA-Z][-._a-zA-Z0-9]*$')
                        value:
                          description: "Its value, as written: $(NAME) is not expanded. Whoever may read a Pod sees it. Give this or key."
                          maxLength: 4096
                          nullable: true
                          type: string
                          x-kubernetes-validations:
                          - message: a variable cannot hold a NUL character
                            rule: self.matches('^[^\\x00]*$')
                      required:
                      - name
                      type: object
                      x-kubernetes-validations:
                      - message: give exactly one of value and key
                        rule: has(self.value) != has(self.key)
                    maxItems: 64
                    type: array
                    x-kubernetes-validations:
                    - message: give each entry a name of its own
                      rule: self.all(a, self.exists_one(b, a.name == b.name))
                  envFrom:
                    description: Puts the copy before each container's own envFrom entries. {} will do.
                    nullable: true
                    properties:
                      optional:
                        description: Lets containers start while the copy is missing.
                        type: boolean
                      prefix:
                        description: Goes before each variable's name.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: use letters, digits, '_', '-' and '.', and start with a letter or '_'
                          rule: self.matches('^([_a-zA-Z][-._a-zA-Z0-9]*)?$')
                    type: object
                  imagePullSecret:
                    description: Appends the copy to the Pod's imagePullSecrets. {} means every Pod.
                    nullable: true
                    properties:
                      registries:
                        description: "Only Pods with an image from one of these hosts; * matches within one part, and nginx is from docker.io. Default: every Pod."
                        items:
                          maxLength: 253
                          type: string
                          x-kubernetes-validations:
                          - message: >-
                              give a host such as harbor.example.com, *.azurecr.io or localhost:5000, with no
                              scheme or path
                            rule: self.matches('^[-A-Za-z0-9.*]+(:[0-9]+)?$')
                        maxItems: 64
                        type: array
                    type: object
                  podSelector:
                    description: "Only Pods with these labels. Default: all."
                    properties:
                      matchExpressions:
                        description: Further terms.
                        items:
                          description: One term of a selector.
                          properties:
                            key:
                              description: The label.
                              maxLength: 317
                              type: string
                              x-kubernetes-validations:
                              - message: >-
                                  a key must be NAME or PREFIX/NAME, with NAME at most 63 letters, digits, '-',
                                  '_' and '.'
                                rule: >-
                                  self.matches('^([a-z0-9]+((-+|[.])[a-z0-9]+)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$')
                            operator:
                              description: In, NotIn, Exists or DoesNotExist.
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              type: string
                            values:
                              description: For In and NotIn.
                              items:
                                maxLength: 63
                                pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                          x-kubernetes-validations:
                          - message: In and NotIn need values; Exists and DoesNotExist take none
                            rule: >-
                              (self.operator == 'In' || self.operator == 'NotIn') == (has(self.values) &&
                              size(self.values) > 0)
                        maxItems: 32
                        type: array
                      matchLabels:
                        additionalProperties:
                          maxLength: 63
                          type: string
                          x-kubernetes-validations:
                          - message: >-
                              a label value may hold letters, digits, '-', '_' and '.', with a letter or
                              digit at each end
                            rule: self.matches('^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$')
                        description: Labels that must have exactly these values.
                        maxProperties: 64
                        type: object
                        x-kubernetes-validations:
                        - message: >-
                            a key must be NAME or PREFIX/NAME, with NAME at most 63 letters, digits, '-',
                            '_' and '.'
                          rule: >-
                            self.all(key,
                            key.matches('^([a-z0-9]+((-+|[.])[a-z0-9]+)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                    type: object
                  priority:
                    description: >-
                      Orders Shares, ascending and then by name. For a variable that several set, the
                      last wins.
                    format: int32
                    maximum: 2147483647.0
                    minimum: -2147483648.0
                    type: integer
                  skipContainers:
                    description: Containers to leave alone, by name.
                    items:
                      type: string
                    type: array
                  volume:
                    description: Mounts the copy, read-only, in each container.
                    nullable: true
                    properties:
                      mountPath:
                        description: >-
                          Where to mount it. It is left out of a container whose other mounts are in the
                          way.
                        maxLength: 4096
                        type: string
                        x-kubernetes-validations:
                        - message: give an absolute path below the root, such as /etc/app
                          rule: self.matches('^(/|[A-Za-z]:).+$')
                      subPath:
                        description: Mounts this one key as a file.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: give one key of the object, with no '/' and no leading '..'
                          rule: self.matches('^(([.]?[-_a-zA-Z0-9])[-._a-zA-Z0-9]*)?$')
                    required:
                    - mountPath
                    type: object
                  volumeMounts:
                    description: The same at several paths, from one volume.
                    items:
                      description: A mount to inject.
                      properties:
                        mountPath:
                          description: >-
                            Where to mount it. It is left out of a container whose other mounts are in the
                            way.
                          maxLength: 4096
                          type: string
                          x-kubernetes-validations:
                          - message: give an absolute path below the root, such as /etc/app
                            rule: self.matches('^(/|[A-Za-z]:).+$')
                        subPath:
                          description: Mounts this one key as a file.
                          maxLength: 253
                          type: string
                          x-kubernetes-validations:
                          - message: give one key of the object, with no '/' and no leading '..'
                            rule: self.matches('^(([.]?[-_a-zA-Z0-9])[-._a-zA-Z0-9]*)?$')
                      required:
                      - mountPath
                      type: object
                    maxItems: 16
                    type: array
                    x-kubernetes-validations:
                    - message: >-
                        give each mount a mountPath of its own; only a folder can be mounted inside a
                        folder
                      rule: "self.all(a, self.exists_one(b, ((has(a.subPath) && a.subPath != '') || (has(b.subPath) && b.subPath != '') ? (b.mountPath + (b.mountPath.endsWith('/') ? '' : '/')).startsWith((a.mountPath + (a.mountPath.endsWith('/') ? '' : '/'))) : (b.mountPath + (b.mountPath.endsWith('/') ? '' : '/')) == (a.mountPath + (a.mountPath.endsWith('/') ? '' : '/')))))"
                type: object
                x-kubernetes-validations:
                - message: "give imagePullSecret, envFrom or volume, or entries in env or volumeMounts; write 'envFrom: {}', since a bare 'envFrom:' is dropped"
                  rule: >-
                    has(self.imagePullSecret) || has(self.envFrom) || has(self.volume) ||
                    (has(self.env) && size(self.env) > 0) || (has(self.volumeMounts) &&
                    size(self.volumeMounts) > 0)
                - message: >-
                    give each mount a mountPath of its own; only a folder can be mounted inside a
                    folder
                  rule: "!has(self.volume) || !has(self.volumeMounts) || !self.volumeMounts.exists(a, ((has(a.subPath) && a.subPath != '') || (has(self.volume.subPath) && self.volume.subPath != '') ? (self.volume.mountPath + (self.volume.mountPath.endsWith('/') ? '' : '/')).startsWith((a.mountPath + (a.mountPath.endsWith('/') ? '' : '/'))) : (self.volume.mountPath + (self.volume.mountPath.endsWith('/') ? '' : '/')) == (a.mountPath + (a.mountPath.endsWith('/') ? '' : '/'))) || ((has(self.volume.subPath) && self.volume.subPath != '') || (has(a.subPath) && a.subPath != '') ? (a.mountPath + (a.mountPath.endsWith('/') ? '' : '/')).startsWith((self.volume.mountPath + (self.volume.mountPath.endsWith('/') ? '' : '/'))) : (a.mountPath + (a.mountPath.endsWith('/') ? '' : '/')) == (self.volume.mountPath + (self.volume.mountPath.endsWith('/') ? '' : '/'))))"
              overlays:
                description: Changes for some namespaces, applied in order.
                items:
                  description: A change for some targets, applied as from, data, template, remove.
                  properties:
                    data:
                      additionalProperties:
                        type: string
                      description: >-
                        Keys to set. The values are plain text, for a Secret too, and are never
                        interpreted.
                      maxProperties: 1024
                      type: object
                      x-kubernetes-validations:
                      - message: >-
                          each key may hold letters, digits, '-', '_' and '.', at most 253, and may not
                          be '.' or start with '..'
                        rule: >-
                          self.all(key, key.matches('^[-._a-zA-Z0-9]{1,253}$') && key != '.' &&
                          !key.startsWith('..'))
                    from:
                      description: An object of the same kind, whose keys are merged in.
                      nullable: true
                      properties:
                        name:
                          description: Its name.
                          maxLength: 253
                          type: string
                          x-kubernetes-validations:
                          - message: >-
                              use lower-case letters, digits, '-' and '.', with a letter or digit at each end
                              and around each '.'
                            rule: >-
                              self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                        namespace:
                          description: Its namespace.
                          maxLength: 63
                          type: string
                          x-kubernetes-validations:
                          - message: use lower-case letters, digits and '-', with no '-' at either end
                            rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
                      required:
                      - name
                      - namespace
                      type: object
                    remove:
                      description: Keys to take out.
                      items:
                        type: string
                      type: array
                    selector:
                      description: "The targets that it applies to, by label. Absent: all. It may not be empty."
                      nullable: true
                      properties:
                        matchExpressions:
                          description: Further terms.
                          items:
                            description: One term of a selector.
                            properties:
                              key:
                                description: The label.
                                maxLength: 317
                                type: string
                                x-kubernetes-validations:
                                - message: >-
                                    a key must be NAME or PREFIX/NAME, with NAME at most 63 letters, digits, '-',
                                    '_' and '.'
                                  rule: >-
                                    self.matches('^([a-z0-9]+((-+|[.])[a-z0-9]+)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$')
                              operator:
                                description: In, NotIn, Exists or DoesNotExist.
                                enum:
                                - In
                                - NotIn
                                - Exists
                                - DoesNotExist
                                type: string
                              values:
                                description: For In and NotIn.
                                items:
                                  maxLength: 63
                                  pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                                  type: string
                                type: array
                            required:
                            - key
                            - operator
                            type: object
                            x-kubernetes-validations:
                            - message: In and NotIn need values; Exists and DoesNotExist take none
                              rule: >-
                                (self.operator == 'In' || self.operator == 'NotIn') == (has(self.values) &&
                                size(self.values) > 0)
                          maxItems: 32
                          type: array
                        matchLabels:
                          additionalProperties:
                            maxLength: 63
                            type: string
                            x-kubernetes-validations:
                            - message: >-
                                a label value may hold letters, digits, '-', '_' and '.', with a letter or
                                digit at each end
                              rule: self.matches('^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$')
                          description: Labels that must have exactly these values.
                          maxProperties: 64
                          type: object
                          x-kubernetes-validations:
                          - message: >-
                              a key must be NAME or PREFIX/NAME, with NAME at most 63 letters, digits, '-',
                              '_' and '.'
                            rule: >-
                              self.all(key,
                              key.matches('^([a-z0-9]+((-+|[.])[a-z0-9]+)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                      type: object
                      x-kubernetes-validations:
                      - message: >-
                          an empty selector would match everything; give matchLabels or matchExpressions,
                          and check their spelling
                        rule: >-
                          (has(self.matchLabels) && size(self.matchLabels) > 0) ||
                          (has(self.matchExpressions) && size(self.matchExpressions) > 0)
                    template:
                      additionalProperties:
                        type: string
                      description: >-
                        Keys to set, in which {{namespace.name}} and {{namespace.labels.KEY}} are
                        filled in; over clusters, {{cluster.name}} and {{cluster.labels.KEY}}.
                      maxProperties: 1024
                      type: object
                      x-kubernetes-validations:
                      - message: >-
                          each key may hold letters, digits, '-', '_' and '.', at most 253, and may not
                          be '.' or start with '..'
                        rule: >-
                          self.all(key, key.matches('^[-._a-zA-Z0-9]{1,253}$') && key != '.' &&
                          !key.startsWith('..'))
                  type: object
                maxItems: 16
                type: array
              resource:
                description: The object, written inline. Give this or source. The kind cannot change later.
                nullable: true
                properties:
                  apiVersion:
                    description: v1.
                    type: string
                  binaryData:
                    additionalProperties:
                      type: string
                    description: Base64, for a ConfigMap.
                    maxProperties: 10000
                    type: object
                    x-kubernetes-validations:
                    - message: >-
                        each key may hold letters, digits, '-', '_' and '.', at most 253, and may not
                        be '.' or start with '..'
                      rule: >-
                        self.all(key, key.matches('^[-._a-zA-Z0-9]{1,253}$') && key != '.' &&
                        !key.startsWith('..'))
                  data:
                    additionalProperties:
                      type: string
                    description: Text for a ConfigMap, base64 for a Secret.
                    maxProperties: 10000
                    type: object
                    x-kubernetes-validations:
                    - message: >-
                        each key may hold letters, digits, '-', '_' and '.', at most 253, and may not
                        be '.' or start with '..'
                      rule: >-
                        self.all(key, key.matches('^[-._a-zA-Z0-9]{1,253}$') && key != '.' &&
                        !key.startsWith('..'))
                  immutable:
                    description: >-
                      Makes the copies immutable. Their content can then change only with
                      copy.versioned.
                    type: boolean
                  kind:
                    description: Secret or ConfigMap.
                    enum:
                    - ConfigMap
                    - Secret
                    type: string
                  metadata:
                    description: Its name, labels and annotations go on the copies. Other fields are ignored.
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: Annotations for the copies.
                        maxProperties: 64
                        type: object
                        x-kubernetes-validations:
                        - message: >-
                            a key must be NAME or PREFIX/NAME, with NAME at most 63 letters, digits, '-',
                            '_' and '.'
                          rule: >-
                            self.all(key,
                            key.matches('^([a-z0-9]+((-+|[.])[a-z0-9]+)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                      labels:
                        additionalProperties:
                          maxLength: 63
                          type: string
                          x-kubernetes-validations:
                          - message: >-
                              a label value may hold letters, digits, '-', '_' and '.', with a letter or
                              digit at each end
                            rule: self.matches('^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$')
                        description: Labels for the copies.
                        maxProperties: 64
                        type: object
                        x-kubernetes-validations:
                        - message: >-
                            a key must be NAME or PREFIX/NAME, with NAME at most 63 letters, digits, '-',
                            '_' and '.'
                          rule: >-
                            self.all(key,
                            key.matches('^([a-z0-9]+((-+|[.])[a-z0-9]+)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                      name:
                        description: The name of the copies, unless copy.name gives another.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: >-
                            use lower-case letters, digits, '-' and '.', with a letter or digit at each end
                            and around each '.'
                          rule: >-
                            self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                    required:
                    - name
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  stringData:
                    additionalProperties:
                      type: string
                    description: Text, for a Secret.
                    maxProperties: 10000
                    type: object
                    x-kubernetes-validations:
                    - message: >-
                        each key may hold letters, digits, '-', '_' and '.', at most 253, and may not
                        be '.' or start with '..'
                      rule: >-
                        self.all(key, key.matches('^[-._a-zA-Z0-9]{1,253}$') && key != '.' &&
                        !key.startsWith('..'))
                  type:
                    description: A Secret's type.
                    maxLength: 253
                    minLength: 1
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: >-
                        token Secrets grant access to the cluster and cannot be shared; give each
                        namespace a ServiceAccount
                      rule: >-
                        self != 'kubernetes.io/service-account-token' && self !=
                        'bootstrap.kubernetes.io/token'
                required:
                - kind
                - metadata
                type: object
                x-kubernetes-validations:
                - message: apiVersion must be v1
                  rule: "!has(self.apiVersion) || self.apiVersion == 'v1'"
                - message: a ConfigMap has no stringData or type; use data, or kind Secret
                  rule: self.kind == 'Secret' || !(has(self.stringData) || has(self.type))
                - message: a Secret has no binaryData; use data
                  rule: self.kind == 'ConfigMap' || !has(self.binaryData)
              rollout:
                description: "How a change of content spreads. Absent: everywhere at once, with no restart."
                nullable: true
                properties:
                  historyLimit:
                    description: "How many revisions are stored, beside those in use. Default: 5."
                    format: uint32
                    maximum: 100.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                  maxConcurrentRestarts:
                    description: "How many workloads may be rolling at once. Default: 5."
                    format: uint32
                    maximum: 10000.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                  maxUnhealthy:
                    description: "How many workloads may fail in a wave. Default: 0."
                    format: uint32
                    maximum: 10000.0
                    minimum: 0.0
                    type: integer
                  onFailure:
                    description: "What happens past the deadline. Default: Halt."
                    enum:
                    - Halt
                    - Rollback
                    type: string
                  paused:
                    description: Holds the rollout where it is.
                    type: boolean
                  pinnedRevision:
                    description: Sends this stored revision everywhere at once, in place of the newest.
                    format: int64
                    minimum: 1.0
                    nullable: true
                    type: integer
                  progressDeadline:
                    description: "How long a wave may be unhealthy without progress. Default: 10m."
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: write a duration such as 30s, 15m or 1h30m
                      rule: self.matches('^([0-9]{1,5}([.][0-9]{1,9})?(ns|us|ms|s|m|h))+$')
                  restart:
                    description: >-
                      Rolls each Deployment, StatefulSet and DaemonSet whose Pods hold other content
                      than their namespace's copy.
                    type: boolean
                  settle:
                    description: "How long a copy must be unchanged before its workloads restart. Default: 5s."
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: write a duration such as 30s, 15m or 1h30m
                      rule: self.matches('^([0-9]{1,5}([.][0-9]{1,9})?(ns|us|ms|s|m|h))+$')
                  waves:
                    description: >-
                      A target belongs to the first wave that selects it. The others form the last
                      wave, rest.
                    items:
                      description: One step of a rollout.
                      properties:
                        approval:
                          description: "With Manual, it passes only with the annotation podshare.dev/approve: REVISION/WAVE. Default: Automatic."
                          enum:
                          - Automatic
                          - Manual
                          type: string
                        healthyQuery:
                          description: >-
                            PromQL that must give a non-empty result for the wave to be healthy. At most
                            4096 characters, and no bool modifier.
                          maxLength: 4096
                          minLength: 1
                          nullable: true
                          type: string
                          x-kubernetes-validations:
                          - message: with bool, a comparison gives a series even where it is false; take bool out
                            rule: "!self.matches(r'(?i)[=<>](\\s|#.*\\n)*bool\\b')"
                        name:
                          description: Its name in status and approvals.
                          maxLength: 63
                          type: string
                          x-kubernetes-validations:
                          - message: use lower-case letters, digits and '-', with no '-' at either end
                            rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
                          - message: rest and all are reserved; give the wave another name
                            rule: self != 'rest' && self != 'all'
                        selector:
                          description: Its targets, by label. It may not be empty.
                          properties:
                            matchExpressions:
                              description: Further terms.
                              items:
                                description: One term of a selector.
                                properties:
                                  key:
                                    description: The label.
                                    maxLength: 317
                                    type: string
                                    x-kubernetes-validations:
                                    - message: >-
                                        a key must be NAME or PREFIX/NAME, with NAME at most 63 letters, digits, '-',
                                        '_' and '.'
                                      rule: >-
                                        self.matches('^([a-z0-9]+((-+|[.])[a-z0-9]+)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$')
                                  operator:
                                    description: In, NotIn, Exists or DoesNotExist.
                                    enum:
                                    - In
                                    - NotIn
                                    - Exists
                                    - DoesNotExist
                                    type: string
                                  values:
                                    description: For In and NotIn.
                                    items:
                                      maxLength: 63
                                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                                      type: string
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                                x-kubernetes-validations:
                                - message: In and NotIn need values; Exists and DoesNotExist take none
                                  rule: >-
                                    (self.operator == 'In' || self.operator == 'NotIn') == (has(self.values) &&
                                    size(self.values) > 0)
                              maxItems: 32
                              type: array
                            matchLabels:
                              additionalProperties:
                                maxLength: 63
                                type: string
                                x-kubernetes-validations:
                                - message: >-
                                    a label value may hold letters, digits, '-', '_' and '.', with a letter or
                                    digit at each end
                                  rule: self.matches('^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$')
                              description: Labels that must have exactly these values.
                              maxProperties: 64
                              type: object
                              x-kubernetes-validations:
                              - message: >-
                                  a key must be NAME or PREFIX/NAME, with NAME at most 63 letters, digits, '-',
                                  '_' and '.'
                                rule: >-
                                  self.all(key,
                                  key.matches('^([a-z0-9]+((-+|[.])[a-z0-9]+)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                          type: object
                          x-kubernetes-validations:
                          - message: >-
                              an empty selector would match everything; give matchLabels or matchExpressions,
                              and check their spelling
                            rule: >-
                              (has(self.matchLabels) && size(self.matchLabels) > 0) ||
                              (has(self.matchExpressions) && size(self.matchExpressions) > 0)
                        soak:
                          description: "How long it must stay healthy. Default: 1m."
                          maxLength: 32
                          type: string
                          x-kubernetes-validations:
                          - message: write a duration such as 30s, 15m or 1h30m
                            rule: self.matches('^([0-9]{1,5}([.][0-9]{1,9})?(ns|us|ms|s|m|h))+$')
                      required:
                      - name
                      - selector
                      type: object
                    maxItems: 16
                    type: array
                    x-kubernetes-validations:
                    - message: give each entry a name of its own
                      rule: self.all(a, self.exists_one(b, a.name == b.name))
                type: object
              serviceAccounts:
                description: >-
                  Lists the copy in the imagePullSecrets of these ServiceAccounts, in every
                  target; * matches any text. It needs the chart's syncer.serviceAccounts.
                items:
                  maxLength: 253
                  type: string
                  x-kubernetes-validations:
                  - message: "use one ServiceAccount's name: lower-case letters, digits, '-' and '.', with '*' as wildcard"
                    rule: self.matches('^[-a-z0-9.*]+$')
                maxItems: 64
                type: array
              source:
                description: >-
                  An existing object, followed live. Give this or resource. The kind cannot
                  change later.
                nullable: true
                properties:
                  kind:
                    description: Secret or ConfigMap.
                    enum:
                    - ConfigMap
                    - Secret
                    type: string
                  name:
                    description: Its name.
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: >-
                        use lower-case letters, digits, '-' and '.', with a letter or digit at each end
                        and around each '.'
                      rule: >-
                        self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                  namespace:
                    description: Its namespace.
                    maxLength: 63
                    type: string
                    x-kubernetes-validations:
                    - message: use lower-case letters, digits and '-', with no '-' at either end
                      rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
                required:
                - kind
                - name
                - namespace
                type: object
              targets:
                description: "The namespaces that get a copy: the union of the four including rules, less excludedNamespaces."
                properties:
                  allNamespaces:
                    description: Every namespace, system ones too.
                    type: boolean
                  createNamespaces:
                    description: Creates the included namespaces that are missing. podshare never deletes one.
                    nullable: true
                    properties:
                      labels:
                        additionalProperties:
                          maxLength: 63
                          type: string
                          x-kubernetes-validations:
                          - message: >-
                              a label value may hold letters, digits, '-', '_' and '.', with a letter or
                              digit at each end
                            rule: self.matches('^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$')
                        description: Labels for the new namespaces.
                        maxProperties: 64
                        type: object
                        x-kubernetes-validations:
                        - message: >-
                            a key must be NAME or PREFIX/NAME, with NAME at most 63 letters, digits, '-',
                            '_' and '.'
                          rule: >-
                            self.all(key,
                            key.matches('^([a-z0-9]+((-+|[.])[a-z0-9]+)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                    type: object
                  excludeNamespaces:
                    description: "Refused: a misspelling of excludedNamespaces."
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  excludedNamespaces:
                    description: Namespaces that get no copy, whatever the other rules say.
                    properties:
                      list:
                        description: The names.
                        items:
                          description: One name.
                          properties:
                            name:
                              description: A namespace's name, in which * stands for any run of characters.
                              maxLength: 63
                              type: string
                              x-kubernetes-validations:
                              - message: "use one namespace name: lower-case letters, digits and '-', with '*' as wildcard"
                                rule: self.matches('^[-a-z0-9*]+$')
                          required:
                          - name
                          type: object
                        maxItems: 10000
                        type: array
                    type: object
                  includedNamespaces:
                    description: Namespaces by name. One that is missing counts as failed until it appears.
                    properties:
                      list:
                        description: The names.
                        items:
                          description: One name.
                          properties:
                            name:
                              description: A namespace's name, in which * stands for any run of characters.
                              maxLength: 63
                              type: string
                              x-kubernetes-validations:
                              - message: "use one namespace name: lower-case letters, digits and '-', with '*' as wildcard"
                                rule: self.matches('^[-a-z0-9*]+$')
                          required:
                          - name
                          type: object
                        maxItems: 10000
                        type: array
                    type: object
                  injectedNamespaces:
                    description: Every namespace where injection is on.
                    type: boolean
                  namespaceLabelSelector:
                    description: Namespaces by label. An empty selector adds nothing.
                    properties:
                      matchExpressions:
                        description: Further terms.
                        items:
                          description: One term of a selector.
                          properties:
                            key:
                              description: The label.
                              maxLength: 317
                              type: string
                              x-kubernetes-validations:
                              - message: >-
                                  a key must be NAME or PREFIX/NAME, with NAME at most 63 letters, digits, '-',
                                  '_' and '.'
                                rule: >-
                                  self.matches('^([a-z0-9]+((-+|[.])[a-z0-9]+)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$')
                            operator:
                              description: In, NotIn, Exists or DoesNotExist.
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              type: string
                            values:
                              description: For In and NotIn.
                              items:
                                maxLength: 63
                                pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                          x-kubernetes-validations:
                          - message: In and NotIn need values; Exists and DoesNotExist take none
                            rule: >-
                              (self.operator == 'In' || self.operator == 'NotIn') == (has(self.values) &&
                              size(self.values) > 0)
                        maxItems: 32
                        type: array
                      matchLabels:
                        additionalProperties:
                          maxLength: 63
                          type: string
                          x-kubernetes-validations:
                          - message: >-
                              a label value may hold letters, digits, '-', '_' and '.', with a letter or
                              digit at each end
                            rule: self.matches('^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$')
                        description: Labels that must have exactly these values.
                        maxProperties: 64
                        type: object
                        x-kubernetes-validations:
                        - message: >-
                            a key must be NAME or PREFIX/NAME, with NAME at most 63 letters, digits, '-',
                            '_' and '.'
                          rule: >-
                            self.all(key,
                            key.matches('^([a-z0-9]+((-+|[.])[a-z0-9]+)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                    type: object
                  namespaceSelector:
                    description: Another name for namespaceLabelSelector, as in a v1beta1 ResourceDistribution.
                    properties:
                      matchExpressions:
                        description: Further terms.
                        items:
                          description: One term of a selector.
                          properties:
                            key:
                              description: The label.
                              maxLength: 317
                              type: string
                              x-kubernetes-validations:
                              - message: >-
                                  a key must be NAME or PREFIX/NAME, with NAME at most 63 letters, digits, '-',
                                  '_' and '.'
                                rule: >-
                                  self.matches('^([a-z0-9]+((-+|[.])[a-z0-9]+)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$')
                            operator:
                              description: In, NotIn, Exists or DoesNotExist.
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              type: string
                            values:
                              description: For In and NotIn.
                              items:
                                maxLength: 63
                                pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                          x-kubernetes-validations:
                          - message: In and NotIn need values; Exists and DoesNotExist take none
                            rule: >-
                              (self.operator == 'In' || self.operator == 'NotIn') == (has(self.values) &&
                              size(self.values) > 0)
                        maxItems: 32
                        type: array
                      matchLabels:
                        additionalProperties:
                          maxLength: 63
                          type: string
                          x-kubernetes-validations:
                          - message: >-
                              a label value may hold letters, digits, '-', '_' and '.', with a letter or
                              digit at each end
                            rule: self.matches('^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$')
                        description: Labels that must have exactly these values.
                        maxProperties: 64
                        type: object
                        x-kubernetes-validations:
                        - message: >-
                            a key must be NAME or PREFIX/NAME, with NAME at most 63 letters, digits, '-',
                            '_' and '.'
                          rule: >-
                            self.all(key,
                            key.matches('^([a-z0-9]+((-+|[.])[a-z0-9]+)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                    type: object
                type: object
                x-kubernetes-validations:
                - message: namespaceSelector is another name for namespaceLabelSelector; give only one
                  rule: "!has(self.namespaceSelector) || !has(self.namespaceLabelSelector)"
                - message: excludeNamespaces is misspelt; write excludedNamespaces
                  rule: "!has(self.excludeNamespaces)"
              validations:
                description: >-
                  Checks on the content as each target would get it. A revision that fails one
                  reaches no target.
                items:
                  description: A key that must exist and not be empty.
                  properties:
                    format:
                      description: Its value must parse as JSON, YAML or PEM.
                      enum:
                      - JSON
                      - YAML
                      - PEM
                      - null
                      nullable: true
                      type: string
                    key:
                      description: The key, by its name in the copies.
                      maxLength: 253
                      type: string
                      x-kubernetes-validations:
                      - message: >-
                          a key may hold letters, digits, '-', '_' and '.', at most 253, and may not be
                          '.' or start with '..'
                        rule: self.matches('^[-._a-zA-Z0-9]{1,253}$') && self != '.' && !self.startsWith('..')
                    pattern:
                      description: A regular expression that its whole value must match.
                      maxLength: 1024
                      minLength: 1
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: write a regular expression, without look-around or back-references
                        rule: "''.matches(self) in [true, false]"
                  required:
                  - key
                  type: object
                maxItems: 64
                type: array
            required:
            - targets
            type: object
            x-kubernetes-validations:
            - message: give exactly one of resource and source
              rule: has(self.resource) != has(self.source)
            - message: the kind cannot change; make a new Share
              rule: "(has(self.resource) ? self.resource.kind == 'Secret' : has(self.source) && self.source.kind == 'Secret') == (has(oldSelf.resource) ? oldSelf.resource.kind == 'Secret' : has(oldSelf.source) && oldSelf.source.kind == 'Secret')"
            - message: inject.imagePullSecret needs a Secret; use envFrom or volume
              rule: "(has(self.resource) ? self.resource.kind == 'Secret' : has(self.source) && self.source.kind == 'Secret') || !(has(self.inject) && has(self.inject.imagePullSecret))"
            - message: serviceAccounts lists the copy as a pull secret, so it needs a Secret
              rule: "(has(self.resource) ? self.resource.kind == 'Secret' : has(self.source) && self.source.kind == 'Secret') || !has(self.serviceAccounts) || size(self.serviceAccounts) == 0"
            - message: copy.type is for Secrets; remove it
              rule: "(has(self.resource) ? self.resource.kind == 'Secret' : has(self.source) && self.source.kind == 'Secret') || !has(self.copy) || !has(self.copy.type)"
            - message: running Pods must get a pull secret's new password; remove copy.versioned
              rule: "!(has(self.inject) && has(self.inject.imagePullSecret) && has(self.copy) && has(self.copy.versioned) && self.copy.versioned)"
            - message: >-
                nodes keep an immutable object cached, so new Pods would get the old content;
                set copy.versioned, or another copy.name
              rule: "!has(self.resource) || !has(oldSelf.resource) || !has(oldSelf.resource.immutable) || !oldSelf.resource.immutable || (has(self.copy) && has(self.copy.versioned) && self.copy.versioned) || (has(self.copy) && has(self.copy.name) ? self.copy.name : self.resource.metadata.name) != (has(oldSelf.copy) && has(oldSelf.copy.name) ? oldSelf.copy.name : oldSelf.resource.metadata.name) || ((has(self.resource.data) ? has(oldSelf.resource.data) && self.resource.data == oldSelf.resource.data : !has(oldSelf.resource.data)) && (has(self.resource.binaryData) ? has(oldSelf.resource.binaryData) && self.resource.binaryData == oldSelf.resource.binaryData : !has(oldSelf.resource.binaryData)) && (has(self.resource.stringData) ? has(oldSelf.resource.stringData) && self.resource.stringData == oldSelf.resource.stringData : !has(oldSelf.resource.stringData)))"
          status:
            default:
              observedGeneration: -1
            description: Where a Share stands.
            nullable: true
            properties:
              conditions:
                description: Ready, Reconciling and Stalled; with consumers, also PodsUpToDate.
                items:
                  description: A standard Kubernetes condition.
                  properties:
                    lastTransitionTime:
                      description: When status last changed.
                      format: date-time
                      type: string
                    message:
                      default: ""
                      description: Why, in full.
                      type: string
                    observedGeneration:
                      description: The generation that it describes.
                      format: int64
                      nullable: true
                      type: integer
                    reason:
                      default: ""
                      description: Why, in one word.
                      type: string
                    status:
                      description: True or False.
                      type: string
                    type:
                      description: Ready, Reconciling, Stalled or PodsUpToDate.
                      type: string
                  required:
                  - lastTransitionTime
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              consumers:
                description: With rollout.restart or waves, the workloads and bare Pods that use a copy.
                nullable: true
                properties:
                  outdated:
                    default: 0
                    description: Those with a Pod that is not known to hold the newest, or the pinned, revision.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  readySince:
                    description: >-
                      In a member of a fleet, since when some consumer that the revision changed has
                      been ready on it.
                    nullable: true
                    type: string
                  total:
                    default: 0
                    description: How many there are.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  unhealthy:
                    default: 0
                    description: Those that fail on it.
                    format: uint32
                    minimum: 0.0
                    type: integer
                type: object
              desired:
                default: 0
                description: How many targets there are.
                format: uint32
                minimum: 0.0
                type: integer
              expiresAt:
                description: The earliest end of a tls.crt that any target holds.
                format: date-time
                nullable: true
                type: string
              failed:
                default: 0
                description: How many cannot be served.
                format: uint32
                minimum: 0.0
                type: integer
              failures:
                description: The first 50 of those, sorted.
                items:
                  description: A target that cannot be served.
                  properties:
                    message:
                      description: The cause and the cure.
                      type: string
                    namespace:
                      description: The namespace; in a FleetShare, the cluster.
                      type: string
                    reason:
                      description: The kind of failure, in one word.
                      type: string
                  required:
                  - message
                  - namespace
                  - reason
                  type: object
                type: array
              history:
                description: The stored revisions, newest first.
                items:
                  description: One stored revision.
                  properties:
                    changedBy:
                      description: The field manager that made the change.
                      type: string
                    createdAt:
                      description: When it was made.
                      format: date-time
                      type: string
                    outcome:
                      description: Pending, Complete, Rejected or Superseded.
                      enum:
                      - Pending
                      - Complete
                      - Rejected
                      - Superseded
                      type: string
                    reason:
                      description: Why it was rejected, in one word.
                      type: string
                    revision:
                      description: Its number.
                      format: int64
                      type: integer
                  required:
                  - createdAt
                  - outcome
                  - revision
                  type: object
                type: array
              injection:
                description: >-
                  In a Share, what the webhook gives new Pods. Its form may change with any
                  release.
                nullable: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              kind:
                description: The kind of the copies.
                enum:
                - ConfigMap
                - Secret
                - null
                nullable: true
                type: string
              observedGeneration:
                description: >-
                  The generation that this status describes, or -1 until a syncer has seen the
                  object.
                format: int64
                nullable: true
                type: integer
              restarts:
                description: With rollout.restart, the workloads that do not run the current content yet.
                nullable: true
                properties:
                  inProgress:
                    default: 0
                    description: Rolling now.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  leftAlone:
                    default: 0
                    description: Jobs, bare Pods and workloads that podshare may not restart.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  pending:
                    default: 0
                    description: Waiting for their turn.
                    format: uint32
                    minimum: 0.0
                    type: integer
                type: object
              retained:
                description: In a Share, how many copies are no longer wanted and still exist.
                format: uint32
                minimum: 0.0
                nullable: true
                type: integer
              revision:
                description: The newest revision. Absent until the content could be read once.
                format: int64
                nullable: true
                type: integer
              rollout:
                description: How far the newest revision has spread.
                nullable: true
                properties:
                  failed:
                    description: >-
                      The workloads that crashed in a named wave, and have not been ready through a
                      soak since. At most 500.
                    items:
                      description: A workload whose Pod crashed on a revision.
                      properties:
                        namespace:
                          description: Its namespace; in a FleetShare, the cluster.
                          type: string
                        revision:
                          description: >-
                            The revision that it crashed on. For a later one it does not count, but has no
                            excuse.
                          format: int64
                          type: integer
                        wave:
                          description: The wave that it counts in.
                          type: string
                        workload:
                          description: Its kind and name. Absent in a FleetShare.
                          type: string
                      required:
                      - namespace
                      - revision
                      - wave
                      type: object
                    type: array
                  keepsCopies:
                    description: "After a restore, a copy that the stable revision would change stays until its wave: it may be newer than the backup."
                    type: boolean
                  message:
                    description: The same in full.
                    type: string
                  newestAtPin:
                    description: With a pin, the revision that was the newest when the pin was set.
                    format: int64
                    nullable: true
                    type: integer
                  passedWaves:
                    description: The waves that it has passed.
                    items:
                      type: string
                    type: array
                  phase:
                    description: Progressing, AwaitingApproval, Paused, Halted, RolledBack or Complete.
                    enum:
                    - Progressing
                    - AwaitingApproval
                    - Paused
                    - Halted
                    - RolledBack
                    - Complete
                    type: string
                  progress:
                    description: The clocks of the current wave.
                    properties:
                      healthySince:
                        description: Since when it has been healthy, if it is.
                        nullable: true
                        type: string
                      mostDone:
                        description: >-
                          The most copies and workloads that were done at one time. A new high is
                          progress.
                        format: uint32
                        minimum: 0.0
                        type: integer
                      startedAt:
                        description: When the wave began.
                        nullable: true
                        type: string
                      unhealthyMillis:
                        description: >-
                          Earlier unhealthy spells since the last progress, which also count towards the
                          deadline.
                        format: int64
                        type: integer
                      unhealthySince:
                        description: Since when it has been unhealthy without progress, if it is.
                        nullable: true
                        type: string
                    type: object
                  proven:
                    description: "Whether one of those gave proof: a workload ran ready on the revision through the soak."
                    type: boolean
                  reached:
                    description: >-
                      While too many have, or once it has halted for good, the targets that it had
                      reached. No other gets it.
                    items:
                      type: string
                    nullable: true
                    type: array
                  reason:
                    description: Why it waits or stopped, in one word.
                    type: string
                  revision:
                    description: The revision that is, or was last, rolled out.
                    format: int64
                    type: integer
                  stableRevision:
                    description: "The revision that targets keep until their wave. Absent if it is lost: each then keeps what it holds."
                    format: int64
                    type: integer
                  wave:
                    description: The wave that it has reached.
                    type: string
                required:
                - phase
                type: object
              sourceChanges:
                description: In a Share, when the source last changed. Its form may change with any release.
                nullable: true
                type: string
              sourceVersion:
                description: The resourceVersion of the source that the newest revision was made from.
                nullable: true
                type: string
              succeeded:
                default: 0
                description: How many hold the newest, or the pinned, revision.
                format: uint32
                minimum: 0.0
                type: integer
              updateRevision:
                description: "The revision that every target should hold: the pinned one, or else the newest that passes its checks."
                format: int64
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: Share
        type: object
        x-kubernetes-validations:
        - message: metadata.name becomes a label on each copy; use at most 63 characters
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      status: {}
