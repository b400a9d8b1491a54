# Written by scripts/generate-manifests from operator/petcd_operator/spec.py and status.py.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: etcdclusters.petcd.io
spec:
  group: petcd.io
  scope: Namespaced
  names:
    kind: EtcdCluster
    plural: etcdclusters
    singular: etcdcluster
    shortNames:
    - petcd
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
      scale:
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
        labelSelectorPath: .status.selector
    additionalPrinterColumns:
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Replicas
      type: integer
      jsonPath: .spec.replicas
    - name: Serving
      type: integer
      jsonPath: .status.readyReplicas
    - name: Leader
      type: string
      jsonPath: .status.leader
    - name: State
      type: string
      jsonPath: .status.conditions[?(@.type=="UpToDate")].reason
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Endpoints
      type: string
      jsonPath: .status.endpoints
      priority: 1
    - name: Image
      type: string
      jsonPath: .status.image
      priority: 1
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="UpToDate")].message
      priority: 1
    schema:
      openAPIV3Schema:
        type: object
        description: A cluster of petcd members, which speak etcd's v3 API.
        required:
        - spec
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: The cluster that is wanted.
            properties:
              replicas:
                default: 3
                description: Number of members. Three survive the loss of one, five of two. `kubectl scale`
                  sets it.
                maximum: 7
                minimum: 1
                type: integer
              image:
                pattern: ^\S+$
                type: string
                description: 'Image of the members. Unset: the operator''s image when the cluster was
                  created, which is kept in status.defaultImage.'
              extraArgs:
                description: Server options as `flag=value`, with or without leading dashes, merged into
                  the config file. An unknown option, a bad value or an option that the operator sets
                  is refused in the Stalled condition, and the last accepted spec stays in force.
                items:
                  type: string
                type: array
              storage:
                properties:
                  size:
                    default: 8Gi
                    description: 'Size of each member''s volume. Allow three times quota-backend-bytes:
                      compaction and snapshots need the room. Not used when ephemeral.'
                    maxLength: 32
                    pattern: ^[0-9]+(\.[0-9]+)?([KMGTPE]i|[kMGTPE])?$
                    type: string
                    x-kubernetes-validations:
                    - message: size must be above zero
                      rule: quantity(self).isGreaterThan(quantity('0'))
                    - message: size cannot shrink
                      rule: '!quantity(self).isLessThan(quantity(oldSelf))'
                  storageClassName:
                    maxLength: 253
                    type: string
                    description: 'StorageClass of the volumes. Unset: the default class.'
                  ephemeral:
                    default: false
                    description: Keep the data in an emptyDir. A member whose pod is deleted rejoins from
                      the others; the cluster is lost if half of the pods go at once.
                    type: boolean
                type: object
                x-kubernetes-validations:
                - message: storageClassName cannot change; create another cluster
                  rule: has(self.storageClassName) == has(oldSelf.storageClassName) && (!has(self.storageClassName)
                    || self.storageClassName == oldSelf.storageClassName)
                - message: ephemeral cannot change; create another cluster
                  rule: self.ephemeral == oldSelf.ephemeral
                - message: ephemeral storage has no class; drop storageClassName or ephemeral
                  rule: '!self.ephemeral || !has(self.storageClassName)'
                default:
                  size: 8Gi
                  ephemeral: false
                description: Where members keep their data. Volumes outlive the EtcdCluster.
              liveness:
                properties:
                  enabled:
                    default: true
                    description: Whether pods have the liveness probe, and the startup probe that precedes
                      it.
                    type: boolean
                  initialDelaySeconds:
                    default: 90
                    description: Time from the container's start to the first probe.
                    minimum: 0
                    type: integer
                  periodSeconds:
                    default: 30
                    description: Time between probes.
                    minimum: 1
                    type: integer
                  timeoutSeconds:
                    default: 5
                    description: Time that a probe may take.
                    minimum: 1
                    type: integer
                  failureThreshold:
                    default: 3
                    description: Failures in a row after which the container is restarted.
                    minimum: 1
                    type: integer
                type: object
                default:
                  enabled: true
                  initialDelaySeconds: 90
                  periodSeconds: 30
                  timeoutSeconds: 5
                  failureThreshold: 3
                description: The TCP liveness probe on the client port.
              service:
                properties:
                  type:
                    default: ClusterIP
                    description: Type of the Service.
                    enum:
                    - ClusterIP
                    - NodePort
                    - LoadBalancer
                    type: string
                  annotations:
                    additionalProperties:
                      type: string
                    description: Annotations of the Service.
                    type: object
                  nodePort:
                    maximum: 65535
                    minimum: 1
                    type: integer
                    description: 'Port on the nodes. Unset: Kubernetes picks one.'
                  loadBalancerClass:
                    type: string
                    description: Which load balancer implementation serves it.
                  loadBalancerSourceRanges:
                    description: CIDR ranges that the load balancer admits.
                    items:
                      type: string
                    type: array
                  externalHost:
                    maxLength: 253
                    pattern: ^[A-Za-z0-9:]([-A-Za-z0-9.:]*[A-Za-z0-9:])?$
                    type: string
                    description: 'Name or address to publish in status.endpoints, without a port. Unset:
                      the load balancer''s, or a node''s.'
                type: object
                x-kubernetes-validations:
                - message: nodePort and externalHost need type NodePort or LoadBalancer
                  rule: self.type != 'ClusterIP' || !(has(self.nodePort) || has(self.externalHost))
                - message: loadBalancerClass and loadBalancerSourceRanges need type LoadBalancer
                  rule: self.type == 'LoadBalancer' || !(has(self.loadBalancerClass) || has(self.loadBalancerSourceRanges))
                default:
                  type: ClusterIP
                description: The client Service, which has the cluster's name and routes to ready members.
              tls:
                properties:
                  enabled:
                    description: 'Must be false: this release has no TLS. It has no default, so that no
                      cluster changes mode when TLS becomes the default.'
                    type: boolean
                    x-kubernetes-validations:
                    - message: TLS is not available in this release; set tls.enabled to false
                      rule: '!self'
                    - message: tls.enabled cannot change; create another cluster
                      rule: self == oldSelf
                required:
                - enabled
                type: object
                description: Transport security.
              resources:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                description: 'Requests and limits of the container (core/v1 ResourceRequirements). Unset:
                  requests of 100m CPU and 256Mi of memory.'
              podLabels:
                additionalProperties:
                  type: string
                description: More labels for the pods.
                type: object
              podAnnotations:
                additionalProperties:
                  type: string
                description: Annotations for the pods.
                type: object
              nodeSelector:
                additionalProperties:
                  type: string
                description: Labels that a member's node must have.
                type: object
              tolerations:
                description: Taints that the pods tolerate (core/v1 Toleration).
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              affinity:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                description: Scheduling rules (core/v1 Affinity). Unless it has a podAntiAffinity, members
                  also prefer separate nodes and zones.
              topologySpreadConstraints:
                description: How to spread the pods (core/v1 TopologySpreadConstraint). Without a labelSelector,
                  a constraint selects this cluster's pods.
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              priorityClassName:
                type: string
                description: PriorityClass of the pods.
              imagePullPolicy:
                default: IfNotPresent
                description: When to pull the image.
                enum:
                - Always
                - IfNotPresent
                - Never
                type: string
              imagePullSecrets:
                description: 'Secrets for pulling the image, each as `{name: NAME}`.'
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              serviceAccountName:
                type: string
                description: ServiceAccount of the pods. Members need no API access, so its token is not
                  mounted.
              podSecurityContext:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                description: Replaces the default user, group and fsGroup of 65532 (core/v1 PodSecurityContext).
                  Give `{}` where the platform assigns them. runAsNonRoot and the RuntimeDefault seccomp
                  profile stay unless overridden.
              env:
                description: 'More environment variables (core/v1 EnvVar). `ETCD_*` names are refused:
                  use extraArgs.'
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              extraVolumes:
                description: More volumes for the pods (core/v1 Volume).
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              extraVolumeMounts:
                description: Where the container mounts extraVolumes (core/v1 VolumeMount).
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
            required:
            - tls
            type: object
          status:
            description: The cluster that the operator last saw.
            default:
              observedGeneration: -1
            properties:
              observedGeneration:
                default: -1
                description: The generation that this status describes. -1 until the operator has seen
                  the cluster.
                type: integer
              ready:
                type: boolean
                description: 'Whether the cluster serves: the Ready condition.'
              initialized:
                type: boolean
                description: Whether the cluster has ever formed.
              endpoints:
                type: string
                description: Client URLs, separated by commas.
              clusterID:
                type: string
                description: Cluster ID, in hexadecimal. Once it is set, the operator never forms another
                  cluster.
              replicas:
                type: integer
                description: Number of voting members.
              readyReplicas:
                type: integer
                description: Number of members that serve.
              selector:
                type: string
                description: Label selector of the pods.
              leader:
                type: string
                description: The leader's pod.
              image:
                type: string
                description: The image that members are given.
              defaultImage:
                type: string
                description: The image for when spec.image is unset, fixed at creation.
              clusterDomain:
                type: string
                description: The DNS domain in the members' URLs, fixed at creation.
              members:
                description: The membership, as last confirmed by a quorum.
                items:
                  properties:
                    name:
                      description: The member's pod, or the peer URL of a member that the operator did
                        not add.
                      type: string
                    id:
                      description: Member ID, in hexadecimal.
                      type: string
                    role:
                      description: Its part in Raft. Unknown while it does not answer.
                      enum:
                      - leader
                      - follower
                      - learner
                      - unknown
                      type: string
                    ready:
                      description: Whether it serves linearizable reads.
                      type: boolean
                  required:
                  - name
                  - id
                  - role
                  - ready
                  type: object
                type: array
              conditions:
                description: 'Ready: it serves. UpToDate: size and running settings match this generation.
                  Reconciling: the operator is at work. Stalled: it needs a person.'
                items:
                  properties:
                    type:
                      description: Ready, UpToDate, Reconciling or Stalled.
                      type: string
                    status:
                      description: Whether the condition holds.
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      description: The cause, in one word.
                      type: string
                    message:
                      description: The cause, for a person.
                      type: string
                    lastTransitionTime:
                      description: When status last changed.
                      format: date-time
                      type: string
                    observedGeneration:
                      description: The generation that the condition describes.
                      type: integer
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  - observedGeneration
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              blueprint:
                type: string
                description: 'For the operator alone: the last accepted spec and what was rendered from
                  it.'
            type: object
        x-kubernetes-validations:
        - rule: size(self.metadata.name) <= 50 && self.metadata.name.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')
          message: the name must be at most 50 lower-case letters, digits and dashes, and start with a
            letter
