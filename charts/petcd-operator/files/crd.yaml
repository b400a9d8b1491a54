# Written by scripts/generate-manifests from the types in operator/petcd_operator.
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
    - name: Health
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
    - name: State
      type: string
      jsonPath: .status.conditions[?(@.type=="UpToDate")].reason
    - name: Version
      type: string
      jsonPath: .status.version
    - name: Outdated
      type: string
      jsonPath: .status.conditions[?(@.type=="ImageOutdated")].status
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Standby
      type: string
      jsonPath: .status.standby.state
      priority: 1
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
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: The cluster that is wanted.
            default:
              replicas: 3
              storage:
                size: 8Gi
                ephemeral: false
                whenDeleted: Retain
              liveness:
                enabled: true
                initialDelaySeconds: 90
                periodSeconds: 30
                timeoutSeconds: 5
                failureThreshold: 3
              service:
                type: ClusterIP
              tls:
                enabled: true
                caGeneration: 1
                oldestTrustedGeneration: 1
              paused: false
              deletionProtection: false
              imagePullPolicy: IfNotPresent
            properties:
              replicas:
                default: 3
                description: Number of members. Three survive the loss of one, five of two. 0 stops the
                  pods and keeps the membership and the data. `kubectl scale` sets it.
                maximum: 7
                minimum: 0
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
                      compaction and snapshots need the room. Volumes grow in place where their class
                      allows it; otherwise, and for a smaller size, the members move to new ones. Not
                      used when ephemeral.'
                    maxLength: 32
                    pattern: ^[0-9]+(\.[0-9]+)?([KMGTPE]i|[kMGTPE])?$
                    type: string
                    x-kubernetes-validations:
                    - message: size must be above zero
                      rule: quantity(self).isGreaterThan(quantity('0'))
                  storageClassName:
                    maxLength: 253
                    type: string
                    description: 'StorageClass of the volumes. Unset: the default class. When it changes,
                      the members move to new volumes, one at a time.'
                  ephemeral:
                    default: false
                    description: Keep the data in an emptyDir. A member whose pod is deleted rejoins from
                      the others; the cluster is lost if half of the pods go at once.
                    type: boolean
                  whenDeleted:
                    default: Retain
                    description: What becomes of the volumes when the EtcdCluster is deleted. One of the
                      same name adopts those that are retained.
                    enum:
                    - Retain
                    - Delete
                    type: string
                type: object
                x-kubernetes-validations:
                - message: ephemeral cannot change; create another cluster
                  rule: self.ephemeral == oldSelf.ephemeral
                - message: ephemeral storage has no class; drop storageClassName or ephemeral
                  rule: '!self.ephemeral || !has(self.storageClassName)'
                default:
                  size: 8Gi
                  ephemeral: false
                  whenDeleted: Retain
                description: Where members keep their data.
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
                  ipFamilyPolicy:
                    enum:
                    - SingleStack
                    - PreferDualStack
                    - RequireDualStack
                    type: string
                    description: 'Whether the Service has an address of each IP family. Unset: PreferDualStack,
                      but for a LoadBalancer, which keeps Kubernetes'' default since not every balancer
                      has both.'
                  ipFamilies:
                    description: 'The Service''s IP families. The first is that of the node address in
                      status.endpoints. Unset: those of the Kubernetes cluster.'
                    items:
                      enum:
                      - IPv4
                      - IPv6
                      type: string
                    maxItems: 2
                    type: array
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
                    default: true
                    description: Without it, whatever reaches ports 2379 and 2380 controls the data.
                    type: boolean
                    x-kubernetes-validations:
                    - message: tls.enabled cannot change; create another cluster
                      rule: self == oldSelf
                  extraSANs:
                    description: More names and addresses for the server's certificate. It already has
                      those of the Services, the pods and status.endpoints.
                    items:
                      maxLength: 253
                      pattern: ^(\*\.)?[A-Za-z0-9:]([-A-Za-z0-9.:]*[A-Za-z0-9:])?$
                      type: string
                    maxItems: 100
                    type: array
                  certificateLifetime:
                    maxLength: 21
                    pattern: ^([0-9]{1,6}[hms]){1,3}$
                    type: string
                    description: 'Of the server, peer and client certificates, such as `720h`. They are
                      renewed when a third is left. Unset: a year.'
                    x-kubernetes-validations:
                    - message: certificateLifetime must be at least 1m
                      rule: duration(self) >= duration('1m')
                    - message: certificateLifetime must be at most 87600h
                      rule: duration(self) <= duration('87600h')
                  caGeneration:
                    default: 1
                    description: Raise it to replace the operator's CA. Clients of the earlier CAs go
                      on working.
                    maximum: 1000
                    minimum: 1
                    type: integer
                  oldestTrustedGeneration:
                    default: 1
                    description: Raise it to stop trusting the CAs before this one, once every client
                      has new files.
                    maximum: 1000
                    minimum: 1
                    type: integer
                  caSecretName:
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                    description: Issue from the CA in this Secret (tls.crt, tls.key), and also trust those
                      in its ca.crt.
                  serverSecretName:
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                    description: Issue nothing, and serve clients with this Secret (ca.crt, tls.crt, tls.key).
                  peerSecretName:
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                    description: The same, for members to talk to each other.
                  clientSecretName:
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                    description: The same, for the operator, backups and Cluster API. With auth, its CN
                      must be root.
                type: object
                x-kubernetes-validations:
                - message: give all or none of serverSecretName, peerSecretName and clientSecretName
                  rule: has(self.serverSecretName) == has(self.peerSecretName) && has(self.serverSecretName)
                    == has(self.clientSecretName)
                - message: with serverSecretName the operator issues nothing; drop caSecretName, caGeneration,
                    extraSANs and certificateLifetime
                  rule: '!has(self.serverSecretName) || (self.caGeneration == 1 && !has(self.caSecretName)
                    && !has(self.extraSANs) && !has(self.certificateLifetime))'
                - message: the other fields of tls need enabled
                  rule: self.enabled || (self.caGeneration == 1 && !has(self.caSecretName) && !has(self.extraSANs)
                    && !has(self.certificateLifetime) && !has(self.serverSecretName))
                - message: caGeneration is for the operator's own CA; replace yours in its Secret
                  rule: '!has(self.caSecretName) || self.caGeneration == 1'
                - message: oldestTrustedGeneration cannot exceed caGeneration
                  rule: self.oldestTrustedGeneration <= self.caGeneration
                default:
                  enabled: true
                  caGeneration: 1
                  oldestTrustedGeneration: 1
                description: Mutual TLS for clients and peers.
              auth:
                properties:
                  enabled:
                    description: Turn etcd's auth on, or off. A certificate's CN is its user, and the
                      client Secret's is root, who has no password.
                    type: boolean
                required:
                - enabled
                type: object
                description: 'Users and roles. Unset: the operator leaves them as they are.'
              clusterAPI:
                properties:
                  clusterName:
                    description: The Cluster, in this namespace. The Secrets NAME-etcd and NAME-apiserver-etcd-client
                      are written for the kubeadm provider, unless they are your own.
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                  rke2SecretName:
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                    description: Write a Secret of this name, for the RKE2 provider's externalDatastoreSecret.
                      NAME-etcd is then left to that provider.
                required:
                - clusterName
                type: object
                description: Write the Secrets from which Cluster API gives a control plane this store.
              tenants:
                properties:
                  namespaces:
                    description: The namespaces, besides the cluster's own, whose EtcdTenants are served.
                      Taking one off the list ends its tenants' access, and keeps their keys.
                    items:
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    maxItems: 2000
                    type: array
                  maxQuota:
                    properties:
                      bytes:
                        maxLength: 32
                        pattern: ^[0-9]+(\.[0-9]+)?([KMGTPE]i|[kMGTPE])?$
                        type: string
                        description: How much the keys may take, such as `1Gi`. A write that would pass
                          it is refused, and reads and deletes go on.
                        x-kubernetes-validations:
                        - message: bytes must be above zero
                          rule: quantity(self).isGreaterThan(quantity('0'))
                      writesPerSecond:
                        maximum: 1000000
                        minimum: 1
                        type: integer
                        description: Writes beyond this rate are refused as too many requests.
                    type: object
                    default: {}
                    description: No tenant gets more than this, and one that sets no limit gets this one.
                  maxPrefixesPerNamespace:
                    default: 10
                    description: How many prefixes each of `namespaces` may hold. Those in which its deleted
                      tenants left data count too. Lowering it ends no tenant's access.
                    maximum: 100000
                    minimum: 1
                    type: integer
                type: object
                description: 'Whose EtcdTenants are served, and their limits. Unset: those of this namespace.'
              backup:
                properties:
                  continuous:
                    properties:
                      retention:
                        default: 72h
                        description: Every point of this long stays restorable, such as `72h` or `14d`.
                        maxLength: 6
                        pattern: ^[1-9][0-9]{0,4}[smhd]$
                        type: string
                      intervalSeconds:
                        default: 2
                        description: How often new revisions are stored. Each time makes two files.
                        maximum: 60
                        minimum: 1
                        type: integer
                      rehearsal:
                        properties:
                          schedule:
                            description: When to rehearse, as a cron line in backup.timeZone. The first
                              rehearsal is due at once.
                            maxLength: 200
                            type: string
                          identitySecretName:
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                            type: string
                            description: 'For an encrypted backup: a Secret whose key `identity` is an
                              identity file of age. Whoever can read that Secret can then open the backups.'
                          timeoutSeconds:
                            default: 3600
                            description: How long its Job may take.
                            maximum: 86400
                            minimum: 10
                            type: integer
                        required:
                        - schedule
                        type: object
                        description: Restore the latest point to scratch space on a schedule, and compare
                          its hash with the cluster's.
                    type: object
                    description: Keep every revision, a few seconds behind the cluster, so that any moment
                      can be restored.
                  schedule:
                    maxLength: 200
                    type: string
                    description: When to take a snapshot, as the five fields of a cron line. Missed times
                      make one backup.
                  timeZone:
                    default: UTC
                    description: The schedule's time zone, such as `Europe/Paris`.
                    maxLength: 64
                    type: string
                  suspend:
                    default: false
                    description: Start no scheduled backups or rehearsals. A continuous backup goes on.
                    type: boolean
                  keep:
                    default: 7
                    description: How many verified scheduled backups to keep at this destination. Older
                      ones are deleted, with their files.
                    maximum: 200
                    minimum: 1
                    type: integer
                  earlierRetention:
                    default: 30d
                    description: How long to keep the scheduled backups of an earlier cluster of this
                      name once status.backup.earlier lists them, such as `72h` or `30d`. The newest of
                      each such cluster is never pruned.
                    maxLength: 6
                    pattern: ^[0-9]{1,5}[smhd]$
                    type: string
                  timeoutSeconds:
                    default: 1800
                    description: How long the Job of a scheduled backup may take.
                    maximum: 86400
                    minimum: 10
                    type: integer
                  destination:
                    properties:
                      volume:
                        properties:
                          claimName:
                            description: A PersistentVolumeClaim in the same namespace.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                            type: string
                          folder:
                            default: ''
                            description: A folder on the volume, without a leading slash. It is created
                              if need be.
                            maxLength: 512
                            pattern: ^(\.?[^./\x00-\x1f][^/\x00-\x1f]*(/\.?[^./\x00-\x1f][^/\x00-\x1f]*)*/?)?$
                            type: string
                        required:
                        - claimName
                        type: object
                        description: Keep backups on a volume.
                      s3:
                        properties:
                          endpoint:
                            maxLength: 300
                            pattern: ^https?://([-A-Za-z0-9.]+|\[[0-9A-Fa-f:]+\])(:[0-9]{1,5})?/?$
                            type: string
                            description: 'The server''s URL, such as `https://s3.example.com:9000`. Unset:
                              Amazon S3.'
                          credentialsSecretName:
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                            type: string
                            description: A Secret with the keys AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY,
                              and optionally AWS_SESSION_TOKEN.
                          workloadIdentity:
                            properties:
                              serviceAccountName:
                                description: The ServiceAccount to which the cloud gives an identity.
                                  The Jobs run as it, and the members do not.
                                maxLength: 253
                                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                type: string
                            required:
                            - serviceAccountName
                            type: object
                            description: Use the identity that EKS, GKE or AKS gives the pod. Without
                              this, only the Secret's credentials are tried.
                          caSecretName:
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                            type: string
                            description: A Secret whose ca.crt holds CAs to trust for the endpoint, beside
                              the public ones.
                          bucket:
                            description: The bucket, which must exist.
                            maxLength: 255
                            pattern: ^[-A-Za-z0-9._]+$
                            type: string
                          region:
                            default: us-east-1
                            description: The bucket's region.
                            maxLength: 63
                            pattern: ^[-A-Za-z0-9]+$
                            type: string
                          forcePathStyle:
                            default: false
                            description: Put the bucket in the URL's path, not in its host name. Most
                              self-hosted servers need it.
                            type: boolean
                          uploadChecksum:
                            enum:
                            - SHA256
                            - None
                            type: string
                            description: 'None is for a server that refuses the header x-amz-checksum-sha256.
                              Unset: SHA256, which Object Lock needs.'
                          serverSideEncryption:
                            enum:
                            - AES256
                            - aws:kms
                            - aws:kms:dsse
                            type: string
                            description: 'The header x-amz-server-side-encryption of each upload. Unset:
                              the bucket''s default.'
                          kmsKeyID:
                            maxLength: 2048
                            pattern: ^[!-~]+$
                            type: string
                            description: 'The ID or ARN of the KMS key that encrypts each upload. Unset:
                              the server''s default key.'
                          prefix:
                            default: ''
                            description: A folder in the bucket, without a leading slash.
                            maxLength: 512
                            pattern: ^(\.?[^./\x00-\x1f][^/\x00-\x1f]*(/\.?[^./\x00-\x1f][^/\x00-\x1f]*)*/?)?$
                            type: string
                        required:
                        - bucket
                        type: object
                        x-kubernetes-validations:
                        - message: give one of credentialsSecretName and workloadIdentity
                          rule: has(self.credentialsSecretName) != has(self.workloadIdentity)
                        - message: kmsKeyID needs serverSideEncryption aws:kms or aws:kms:dsse
                          rule: '!has(self.kmsKeyID) || (has(self.serverSideEncryption) && self.serverSideEncryption
                            != ''AES256'')'
                        description: Keep backups in Amazon S3, or a server with its API.
                      gcs:
                        properties:
                          endpoint:
                            maxLength: 300
                            pattern: ^https?://([-A-Za-z0-9.]+|\[[0-9A-Fa-f:]+\])(:[0-9]{1,5})?/?$
                            type: string
                            description: 'The URL of a private endpoint. Unset: `https://storage.googleapis.com`.'
                          credentialsSecretName:
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                            type: string
                            description: A Secret whose credentials.json is a service account's key.
                          workloadIdentity:
                            properties:
                              serviceAccountName:
                                description: The ServiceAccount to which the cloud gives an identity.
                                  The Jobs run as it, and the members do not.
                                maxLength: 253
                                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                type: string
                            required:
                            - serviceAccountName
                            type: object
                            description: Use the identity that EKS, GKE or AKS gives the pod. Without
                              this, only the Secret's credentials are tried.
                          caSecretName:
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                            type: string
                            description: A Secret whose ca.crt holds CAs to trust for the endpoint, beside
                              the public ones.
                          bucket:
                            description: The bucket, which must exist.
                            maxLength: 222
                            pattern: ^[-a-z0-9._]+$
                            type: string
                          prefix:
                            default: ''
                            description: A folder in the bucket, without a leading slash.
                            maxLength: 512
                            pattern: ^(\.?[^./\x00-\x1f][^/\x00-\x1f]*(/\.?[^./\x00-\x1f][^/\x00-\x1f]*)*/?)?$
                            type: string
                        required:
                        - bucket
                        type: object
                        x-kubernetes-validations:
                        - message: give one of credentialsSecretName and workloadIdentity
                          rule: has(self.credentialsSecretName) != has(self.workloadIdentity)
                        description: Keep backups in Google Cloud Storage.
                      azure:
                        properties:
                          endpoint:
                            maxLength: 300
                            pattern: ^https?://([-A-Za-z0-9.]+|\[[0-9A-Fa-f:]+\])(:[0-9]{1,5})?(/[a-z0-9]+)?/?$
                            type: string
                            description: 'The URL of the account''s blobs. Unset: `https://ACCOUNT.blob.core.windows.net`.'
                          credentialsSecretName:
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                            type: string
                            description: A Secret with one of the keys AZURE_STORAGE_KEY, AZURE_STORAGE_SAS_TOKEN
                              and AZURE_STORAGE_CONNECTION_STRING.
                          workloadIdentity:
                            properties:
                              serviceAccountName:
                                description: The ServiceAccount to which the cloud gives an identity.
                                  The Jobs run as it, and the members do not.
                                maxLength: 253
                                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                type: string
                            required:
                            - serviceAccountName
                            type: object
                            description: Use the identity that EKS, GKE or AKS gives the pod. Without
                              this, only the Secret's credentials are tried.
                          caSecretName:
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                            type: string
                            description: A Secret whose ca.crt holds CAs to trust for the endpoint, beside
                              the public ones.
                          account:
                            description: The storage account.
                            maxLength: 24
                            pattern: ^[a-z0-9]{3,24}$
                            type: string
                          container:
                            description: The container, which must exist.
                            maxLength: 63
                            pattern: ^[-a-z0-9]+$
                            type: string
                          prefix:
                            default: ''
                            description: A folder in the container, without a leading slash.
                            maxLength: 512
                            pattern: ^(\.?[^./\x00-\x1f][^/\x00-\x1f]*(/\.?[^./\x00-\x1f][^/\x00-\x1f]*)*/?)?$
                            type: string
                        required:
                        - account
                        - container
                        type: object
                        x-kubernetes-validations:
                        - message: give one of credentialsSecretName and workloadIdentity
                          rule: has(self.credentialsSecretName) != has(self.workloadIdentity)
                        description: Keep backups in Azure Blob Storage.
                    type: object
                    x-kubernetes-validations:
                    - message: give one of volume, s3, gcs and azure
                      rule: '[has(self.volume), has(self.s3), has(self.gcs), has(self.azure)].exists_one(it,
                        it)'
                    description: Where backups go, unless an EtcdBackup names another place.
                  encryption:
                    properties:
                      recipients:
                        description: Public keys of age, or ssh-ed25519 or ssh-rsa ones. The private key
                          of any one opens a backup. Keep those outside the cluster.
                        items:
                          maxLength: 2048
                          type: string
                        maxItems: 16
                        minItems: 1
                        type: array
                    required:
                    - recipients
                    type: object
                    x-kubernetes-validations:
                    - message: each recipient must be a public key of age (age1...) or SSH, and never
                        a private key
                      rule: self.recipients.all(it, it.matches('^(age1[02-9ac-hj-np-z]{58}|ssh-(ed25519|rsa)
                        [ -~]+)$'))
                    description: Encrypt every later backup of the cluster with age, wherever it goes,
                      and include the operator's CA.
                  resources:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    description: 'Requests and limits of the pods that save and delete backups (core/v1
                      ResourceRequirements). Unset: requests of 100m CPU and 128Mi of memory.'
                required:
                - destination
                type: object
                x-kubernetes-validations:
                - message: give continuous, schedule or both
                  rule: has(self.schedule) || has(self.continuous)
                - message: to rehearse an encrypted backup, give continuous.rehearsal.identitySecretName
                  rule: '!has(self.encryption) || !has(self.continuous) || !has(self.continuous.rehearsal)
                    || has(self.continuous.rehearsal.identitySecretName)'
                description: 'Backups: a continuous one, snapshots on a schedule, or both.'
              restore:
                properties:
                  latest:
                    type: boolean
                    description: Restore the latest that spec.backup.destination holds of a cluster of
                      this name. If it holds nothing, start empty. This can stay in the manifest, and
                      can be added to a running cluster.
                  time:
                    maxLength: 40
                    pattern: ^2[0-9]{3}(-[0-9]{2}){2}T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](\.[0-9]+)?(Z|[-+]([01][0-9]|2[0-3]):[0-5][0-9])$
                    type: string
                    description: Restore this moment from the continuous backup, such as `2027-01-05T10:00:00Z`.
                      No later write is included.
                    format: date-time
                  revision:
                    minimum: 1
                    type: integer
                    description: Restore this revision from the continuous backup.
                    format: int64
                  line:
                    minimum: 1
                    type: integer
                    description: The line of history in the continuous backup, if more than one has the
                      point.
                  volume:
                    properties:
                      claimName:
                        description: A PersistentVolumeClaim in the same namespace.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                      path:
                        description: The snapshot's path on the volume, without a leading slash.
                        maxLength: 1024
                        pattern: ^\.?[^./\x00-\x1f][^/\x00-\x1f]*(/\.?[^./\x00-\x1f][^/\x00-\x1f]*)*$
                        type: string
                    required:
                    - claimName
                    - path
                    type: object
                    description: A snapshot on a volume, saved from petcd or etcd.
                  s3:
                    properties:
                      endpoint:
                        maxLength: 300
                        pattern: ^https?://([-A-Za-z0-9.]+|\[[0-9A-Fa-f:]+\])(:[0-9]{1,5})?/?$
                        type: string
                        description: 'The server''s URL, such as `https://s3.example.com:9000`. Unset:
                          Amazon S3.'
                      credentialsSecretName:
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                        description: A Secret with the keys AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY,
                          and optionally AWS_SESSION_TOKEN.
                      workloadIdentity:
                        properties:
                          serviceAccountName:
                            description: The ServiceAccount to which the cloud gives an identity. The
                              Jobs run as it, and the members do not.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                            type: string
                        required:
                        - serviceAccountName
                        type: object
                        description: Use the identity that EKS, GKE or AKS gives the pod. Without this,
                          only the Secret's credentials are tried.
                      caSecretName:
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                        description: A Secret whose ca.crt holds CAs to trust for the endpoint, beside
                          the public ones.
                      bucket:
                        description: The bucket, which must exist.
                        maxLength: 255
                        pattern: ^[-A-Za-z0-9._]+$
                        type: string
                      region:
                        default: us-east-1
                        description: The bucket's region.
                        maxLength: 63
                        pattern: ^[-A-Za-z0-9]+$
                        type: string
                      forcePathStyle:
                        default: false
                        description: Put the bucket in the URL's path, not in its host name. Most self-hosted
                          servers need it.
                        type: boolean
                      uploadChecksum:
                        enum:
                        - SHA256
                        - None
                        type: string
                        description: 'None is for a server that refuses the header x-amz-checksum-sha256.
                          Unset: SHA256, which Object Lock needs.'
                      serverSideEncryption:
                        enum:
                        - AES256
                        - aws:kms
                        - aws:kms:dsse
                        type: string
                        description: 'The header x-amz-server-side-encryption of each upload. Unset: the
                          bucket''s default.'
                      kmsKeyID:
                        maxLength: 2048
                        pattern: ^[!-~]+$
                        type: string
                        description: 'The ID or ARN of the KMS key that encrypts each upload. Unset: the
                          server''s default key.'
                      key:
                        description: The snapshot's key in the bucket.
                        maxLength: 1024
                        minLength: 1
                        type: string
                    required:
                    - bucket
                    - key
                    type: object
                    x-kubernetes-validations:
                    - message: give one of credentialsSecretName and workloadIdentity
                      rule: has(self.credentialsSecretName) != has(self.workloadIdentity)
                    - message: kmsKeyID needs serverSideEncryption aws:kms or aws:kms:dsse
                      rule: '!has(self.kmsKeyID) || (has(self.serverSideEncryption) && self.serverSideEncryption
                        != ''AES256'')'
                    description: A snapshot in S3, saved from petcd or etcd.
                  gcs:
                    properties:
                      endpoint:
                        maxLength: 300
                        pattern: ^https?://([-A-Za-z0-9.]+|\[[0-9A-Fa-f:]+\])(:[0-9]{1,5})?/?$
                        type: string
                        description: 'The URL of a private endpoint. Unset: `https://storage.googleapis.com`.'
                      credentialsSecretName:
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                        description: A Secret whose credentials.json is a service account's key.
                      workloadIdentity:
                        properties:
                          serviceAccountName:
                            description: The ServiceAccount to which the cloud gives an identity. The
                              Jobs run as it, and the members do not.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                            type: string
                        required:
                        - serviceAccountName
                        type: object
                        description: Use the identity that EKS, GKE or AKS gives the pod. Without this,
                          only the Secret's credentials are tried.
                      caSecretName:
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                        description: A Secret whose ca.crt holds CAs to trust for the endpoint, beside
                          the public ones.
                      bucket:
                        description: The bucket, which must exist.
                        maxLength: 222
                        pattern: ^[-a-z0-9._]+$
                        type: string
                      key:
                        description: The snapshot's name in the bucket.
                        maxLength: 1024
                        minLength: 1
                        type: string
                    required:
                    - bucket
                    - key
                    type: object
                    x-kubernetes-validations:
                    - message: give one of credentialsSecretName and workloadIdentity
                      rule: has(self.credentialsSecretName) != has(self.workloadIdentity)
                    description: A snapshot in Google Cloud Storage, saved from petcd or etcd.
                  azure:
                    properties:
                      endpoint:
                        maxLength: 300
                        pattern: ^https?://([-A-Za-z0-9.]+|\[[0-9A-Fa-f:]+\])(:[0-9]{1,5})?(/[a-z0-9]+)?/?$
                        type: string
                        description: 'The URL of the account''s blobs. Unset: `https://ACCOUNT.blob.core.windows.net`.'
                      credentialsSecretName:
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                        description: A Secret with one of the keys AZURE_STORAGE_KEY, AZURE_STORAGE_SAS_TOKEN
                          and AZURE_STORAGE_CONNECTION_STRING.
                      workloadIdentity:
                        properties:
                          serviceAccountName:
                            description: The ServiceAccount to which the cloud gives an identity. The
                              Jobs run as it, and the members do not.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                            type: string
                        required:
                        - serviceAccountName
                        type: object
                        description: Use the identity that EKS, GKE or AKS gives the pod. Without this,
                          only the Secret's credentials are tried.
                      caSecretName:
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                        description: A Secret whose ca.crt holds CAs to trust for the endpoint, beside
                          the public ones.
                      account:
                        description: The storage account.
                        maxLength: 24
                        pattern: ^[a-z0-9]{3,24}$
                        type: string
                      container:
                        description: The container, which must exist.
                        maxLength: 63
                        pattern: ^[-a-z0-9]+$
                        type: string
                      key:
                        description: The snapshot's name in the container.
                        maxLength: 1024
                        minLength: 1
                        type: string
                    required:
                    - account
                    - container
                    - key
                    type: object
                    x-kubernetes-validations:
                    - message: give one of credentialsSecretName and workloadIdentity
                      rule: has(self.credentialsSecretName) != has(self.workloadIdentity)
                    description: A snapshot in Azure Blob Storage, saved from petcd or etcd.
                  backupName:
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                    description: An EtcdBackup in the same namespace.
                  identitySecretName:
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                    description: 'For an encrypted backup: a Secret whose key `identity` is an identity
                      file of age. Delete the Secret once the cluster has formed.'
                  bumpRevision:
                    maximum: 1000000000000000
                    minimum: 0
                    type: integer
                    description: 'Move the revision forward by exactly this much, and mark all before
                      it compacted. 0 keeps the revision. Unset: the cluster skips to a revision taken
                      from the clock, which no earlier cluster has used, so that watchers, Kubernetes''
                      caches among them, list again.'
                  skipHashCheck:
                    default: false
                    description: Accept a file with no digest. A copy of etcd's db alone is whole only
                      after a clean stop.
                    type: boolean
                type: object
                x-kubernetes-validations:
                - message: give one of latest, time, revision, backupName, volume, s3, gcs and azure
                  rule: '[has(self.backupName), has(self.volume), has(self.s3), has(self.gcs), has(self.azure),
                    has(self.latest) && self.latest, has(self.time), has(self.revision)].exists_one(it,
                    it)'
                - message: line goes with latest, time or revision
                  rule: '!has(self.line) || [has(self.latest) && self.latest, has(self.time), has(self.revision)].exists(it,
                    it)'
                description: Start from a backup. It can be given at creation, or while the cluster is
                  stalled beside earlier backups or on a failed restore. It can be removed once it is
                  done. An EtcdRestore restores a running cluster.
              standby:
                properties:
                  endpoints:
                    description: Client URLs of the source's members. They must be reachable while the
                      members are unready, as a fenced one is. Only a cluster that has formed may leave
                      them out, to be given the Secret for a hand-back.
                    items:
                      maxLength: 300
                      type: string
                    maxItems: 16
                    type: array
                  secretName:
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                    description: 'The Secret with which members reach the source, or the target of a hand-back:
                      ca.crt, tls.crt and tls.key for https, and username and password if the certificate''s
                      CN is not a user with the role root there.'
                  promote:
                    default: false
                    description: 'Fence the source and take over, losing nothing. It counts once: a cluster
                      that has become a standby again is promoted only after it has been false since.'
                    type: boolean
                type: object
                x-kubernetes-validations:
                - message: standby needs endpoints; or secretName alone, for a hand-back
                  rule: has(self.secretName) || (has(self.endpoints) && size(self.endpoints) > 0)
                description: Follow a running etcd or petcd, and take over from it. It is for a new cluster,
                  or for one that its standby has fenced. It can be removed once the cluster is promoted.
              paused:
                default: false
                description: The operator goes on reporting, backing up and serving EtcdTenants, but changes,
                  repairs and renews nothing else.
                type: boolean
              deletionProtection:
                default: false
                description: The API server refuses to delete the EtcdCluster, whether or not the operator
                  runs.
                type: boolean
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
                description: 'Replaces the default user, group and fsGroup (core/v1 PodSecurityContext).
                  Unset: 65532, or the platform''s where it refuses that, as OpenShift does. runAsNonRoot
                  and the RuntimeDefault seccomp profile stay unless overridden.'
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
            type: object
            x-kubernetes-validations:
            - message: replicas 0 would lose the data of an ephemeral cluster
              rule: self.replicas > 0 || !self.storage.ephemeral
            - message: clusterAPI and auth need tls.enabled
              rule: self.tls.enabled || !(has(self.clusterAPI) || has(self.auth))
            - message: tenants needs auth.enabled, which is what keeps them apart
              rule: '!has(self.tenants) || (has(self.auth) && self.auth.enabled)'
            - message: restore needs volumes; drop storage.ephemeral
              rule: '!has(self.restore) || !self.storage.ephemeral'
            - message: restore.latest, time and revision need backup, whose destination they read
              rule: '!has(self.restore) || has(self.backup) || ![has(self.restore.latest) && self.restore.latest,
                has(self.restore.time), has(self.restore.revision)].exists(it, it)'
            - message: a standby gets its data from its source; drop restore or standby
              rule: '!has(self.restore) || !has(self.standby)'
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
                description: 'Whether a write would succeed: the Ready condition.'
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
              awakeReplicas:
                type: integer
                description: The last spec.replicas above 0. So many members run on under replicas 0 for
                  as long as stopping them would release a deleted claim.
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
              version:
                type: string
                description: The oldest release of petcd that a member runs.
              defaultImage:
                type: string
                description: The image for when spec.image is unset, fixed at creation.
              clusterDomain:
                type: string
                description: The DNS domain in the members' URLs, fixed at creation.
              externalHosts:
                description: The names and addresses outside Kubernetes that the server's certificate
                  is kept good for.
                items:
                  type: string
                type: array
              certificates:
                description: The certificates in use.
                items:
                  properties:
                    secretName:
                      description: The Secret that holds it.
                      type: string
                    notAfter:
                      description: When it expires.
                      format: date-time
                      type: string
                  required:
                  - secretName
                  - notAfter
                  type: object
                type: array
              caGeneration:
                type: integer
                description: That of the operator's own CA.
              backup:
                properties:
                  continuous:
                    properties:
                      location:
                        description: The folder that holds it.
                        type: string
                      firstRestorableTime:
                        type: string
                        description: The start of the first window.
                        format: date-time
                      lastRestorableTime:
                        type: string
                        description: The end of the last window. While no key changes, it moves only once
                          in 30 intervals.
                        format: date-time
                      windows:
                        description: 'What can be restored, the oldest first: the last 20 windows. Nothing
                          between two can.'
                        items:
                          properties:
                            line:
                              description: Its line of history. Each restore or recovery begins another.
                              type: integer
                            firstRevision:
                              description: The first revision that can be restored.
                              format: int64
                              type: integer
                            firstTime:
                              description: Its time.
                              format: date-time
                              type: string
                            lastRevision:
                              description: The last revision that can be restored.
                              format: int64
                              type: integer
                            lastTime:
                              description: The last time that can be restored.
                              format: date-time
                              type: string
                          required:
                          - line
                          - firstRevision
                          - firstTime
                          - lastRevision
                          - lastTime
                          type: object
                        type: array
                      lagSeconds:
                        default: 0
                        description: How long ago the destination was last known to hold all that the
                          cluster did.
                        type: integer
                      basePercent:
                        type: integer
                        description: How far the snapshot has got that is being stored as a base.
                      measuredTime:
                        description: When these figures were taken. They are renewed about twice a minute.
                        format: date-time
                        type: string
                    required:
                    - location
                    - measuredTime
                    type: object
                    description: What the continuous backup can restore, and how far it lags.
                  rehearsal:
                    properties:
                      startTime:
                        description: When the rehearsal that ended last was started.
                        format: date-time
                        type: string
                      generation:
                        description: The EtcdCluster's generation then. After an edit, one that failed
                          is tried again at once.
                        type: integer
                      passed:
                        description: Whether it restored the latest point, with the hash that the cluster
                          has.
                        type: boolean
                      message:
                        description: What it found.
                        type: string
                      lastSuccessTime:
                        type: string
                        description: When one last passed.
                        format: date-time
                    required:
                    - startTime
                    - generation
                    - passed
                    - message
                    type: object
                    description: The last rehearsal of a restore.
                  lastScheduleTime:
                    type: string
                    description: The last time of the schedule for which a backup was started.
                    format: date-time
                  nextScheduleTime:
                    type: string
                    description: When the next backup is due. Unset while suspended.
                    format: date-time
                  lastSuccessTime:
                    type: string
                    description: When the newest verified backup finished.
                    format: date-time
                  lastSuccessName:
                    type: string
                    description: That EtcdBackup.
                  lastFailureTime:
                    type: string
                    description: When a backup last failed.
                    format: date-time
                  lastFailureName:
                    type: string
                    description: That EtcdBackup.
                  attempt:
                    properties:
                      name:
                        description: The EtcdBackup.
                        type: string
                      number:
                        description: 1 for the first attempt at a time of the schedule, 2 for the first
                          retry, and so on.
                        type: integer
                      series:
                        description: A digest of the cluster ID and the destination that it is for.
                        type: string
                      startTime:
                        description: When it was started.
                        format: date-time
                        type: string
                    required:
                    - name
                    - number
                    - series
                    - startTime
                    type: object
                    description: The scheduled backup that was started last, until it is verified.
                  earlier:
                    items:
                      properties:
                        clusterID:
                          description: ID of the cluster that they were taken of.
                          type: string
                        location:
                          description: The folder that holds them.
                          type: string
                        count:
                          description: How many verified backups there are.
                          type: integer
                        newestName:
                          description: The newest of these EtcdBackups.
                          type: string
                        listedSince:
                          type: string
                          description: When they were first listed here, from which earlierRetention counts.
                            Unset if none will be deleted.
                          format: date-time
                        pruneTime:
                          type: string
                          description: When the scheduled ones, but for the newest, are deleted. Unset
                            if none will be.
                          format: date-time
                      required:
                      - clusterID
                      - location
                      - count
                      - newestName
                      type: object
                    type: array
                    description: 'The backups of earlier clusters of this name, and those at earlier destinations:
                      the first 20, starting with those that will be pruned.'
                type: object
                description: The backups, while spec.backup is set.
              standby:
                properties:
                  state:
                    description: Forming lasts until the members first answer. Holding, Fencing, Draining
                      and Aborting are stages of a promotion, and Feeding and HandingBack of a hand-back.
                    enum:
                    - Forming
                    - Seeding
                    - Following
                    - Holding
                    - Fencing
                    - Draining
                    - Aborting
                    - Promoted
                    - Lost
                    - Feeding
                    - HandingBack
                    type: string
                  sourceEndpoints:
                    description: The source, or the target of a hand-back.
                    items:
                      type: string
                    type: array
                  sourceReachable:
                    default: false
                    description: Whether it answers the leader.
                    type: boolean
                  problem:
                    type: string
                    description: Why the standby does not follow, or does not get on.
                  v2Notice:
                    type: string
                    description: Set if the source has keys of the v2 API that a promotion would leave
                      behind.
                  revision:
                    type: integer
                    description: The leader's revision.
                  lagRevisions:
                    type: integer
                    description: Revisions of the source that the leader lacks.
                  lagMilliseconds:
                    type: integer
                    description: For how long it has lacked one. While the source is unreachable, the
                      time since it last answered.
                  seeding:
                    properties:
                      stage:
                        description: What is being done with the source's snapshot.
                        type: string
                      doneBytes:
                        description: How far that stage has come.
                        type: integer
                      totalBytes:
                        description: The size of the stage, or 0 if that is unknown.
                        type: integer
                    required:
                    - stage
                    - doneBytes
                    - totalBytes
                    type: object
                    description: Progress, while a snapshot of the source is fetched and loaded.
                  obstacles:
                    description: What is known to stand in the way of a promotion.
                    items:
                      type: string
                    type: array
                  measuredTime:
                    type: string
                    description: When the five fields above were read. They are renewed every 10 s or
                      so.
                    format: date-time
                  lastAttempt:
                    properties:
                      id:
                        description: Its tag, in hexadecimal. A promotion raises its alarms under this
                          member ID.
                        type: string
                      kind:
                        description: What was attempted, by the operator or with `petcd ctl standby`.
                        enum:
                        - Promotion
                        - DryRun
                        - ForcedPromotion
                        - HandBack
                        type: string
                      outcome:
                        description: How it ended.
                        enum:
                        - Running
                        - Succeeded
                        - Failed
                        type: string
                      error:
                        type: string
                        description: Why it failed.
                      finalRevision:
                        type: integer
                        description: The last revision of the side that gave way, as far as is known.
                      pausedMilliseconds:
                        type: integer
                        description: How long writes were held.
                      fencePending:
                        type: boolean
                        description: 'After a forced promotion: the source is not fenced, and will be
                          if it comes back.'
                    required:
                    - id
                    - kind
                    - outcome
                    type: object
                    description: The latest promotion, dry run or hand-back.
                  failedPromotions:
                    default: 0
                    description: How many have failed since spec.standby.promote was set.
                    type: integer
                  retryTime:
                    type: string
                    description: When the next is due after a failure.
                    format: date-time
                  demotedBy:
                    type: string
                    description: The attempt after which this cluster, which took writes until then, became
                      a standby.
                  promotableAfter:
                    type: string
                    description: 'For the operator alone: what demotedBy was when spec.standby.promote
                      was last seen false.'
                required:
                - state
                type: object
                description: How the cluster follows its source, if it is a standby or has been one.
              recovery:
                properties:
                  survivor:
                    description: The pod whose data the new cluster starts from.
                    type: string
                  token:
                    description: The new cluster's IDs derive from it.
                    type: string
                  oldPods:
                    items:
                      type: string
                    type: array
                    description: The UIDs of the pods that existed when the cluster was retired.
                  restore:
                    type: string
                    description: The EtcdRestore that has prepared the new data on that pod's volume,
                      if there is one.
                required:
                - survivor
                - token
                type: object
                description: A recovery from a survivor, or the switch of a restore in place, while it
                  is under way.
              setAside:
                description: Data of removed members and retired clusters that is still on the volumes.
                items:
                  properties:
                    pod:
                      description: The pod whose volume holds it.
                      type: string
                    directory:
                      description: Its name in the data directory.
                      type: string
                    sizeBytes:
                      description: The room that it takes.
                      type: integer
                    keepUntil:
                      type: string
                      description: After this time the member deletes it, once it has served with a quorum
                        for an hour. Unset while an EtcdRestore keeps it.
                      format: date-time
                  required:
                  - pod
                  - directory
                  - sizeBytes
                  type: object
                type: array
              retiredClusterIDs:
                description: The clusters that recoveries and restores have replaced. No pod runs a member
                  of one.
                items:
                  type: string
                type: array
              pastRestores:
                items:
                  type: string
                type: array
                description: Digests of the last 20 EtcdRestores, so that one which is applied again is
                  refused.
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
                description: 'Ready: a write would succeed. UpToDate: size and running settings match
                  this generation. Reconciling: the operator is at work. Stalled: it needs a person. Alarm:
                  writes are refused. VolumeDeleted: a member''s claim was deleted. ImageOutdated: the
                  members run an older image than the operator. SharedNode: the loss of one node would
                  end the quorum. BackedUp: the last scheduled backup succeeded. ContinuousBackup: that
                  backup keeps up. Rehearsed: its last rehearsal passed. Synced: a standby keeps up with
                  its source.'
                items:
                  properties:
                    type:
                      description: Which condition this is.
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
                description: 'For the operator alone: the digest of the ConfigMap that holds the last
                  accepted spec.'
              laterFields:
                items:
                  type: string
                type: array
                description: 'For the operator alone: that spec''s fields which the CRDs of 0.1.0 lack.
                  Those CRDs drop this list too, which tells their loss from an edit.'
            type: object
        x-kubernetes-validations:
        - rule: size(self.metadata.name) <= 50 && self.metadata.name.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')
          message: the name must be at most 50 lower-case letters, digits and dashes, and start with a
            letter
        - rule: has(self.spec.restore) || !has(oldSelf.spec.restore) || has(oldSelf.status.clusterID)
          message: restore cannot be removed before it is done; delete the EtcdCluster instead
        - rule: '!has(self.spec.restore) || (has(oldSelf.spec.restore) && (has(self.spec.restore.backupName)
            ? has(oldSelf.spec.restore.backupName) && self.spec.restore.backupName == oldSelf.spec.restore.backupName
            : !has(oldSelf.spec.restore.backupName)) && (has(self.spec.restore.volume) ? has(oldSelf.spec.restore.volume)
            && self.spec.restore.volume == oldSelf.spec.restore.volume : !has(oldSelf.spec.restore.volume))
            && (has(self.spec.restore.s3) ? has(oldSelf.spec.restore.s3) && self.spec.restore.s3 == oldSelf.spec.restore.s3
            : !has(oldSelf.spec.restore.s3)) && (has(self.spec.restore.gcs) ? has(oldSelf.spec.restore.gcs)
            && self.spec.restore.gcs == oldSelf.spec.restore.gcs : !has(oldSelf.spec.restore.gcs)) &&
            (has(self.spec.restore.azure) ? has(oldSelf.spec.restore.azure) && self.spec.restore.azure
            == oldSelf.spec.restore.azure : !has(oldSelf.spec.restore.azure)) && (has(self.spec.restore.latest)
            ? has(oldSelf.spec.restore.latest) && self.spec.restore.latest == oldSelf.spec.restore.latest
            : !has(oldSelf.spec.restore.latest)) && (has(self.spec.restore.time) ? has(oldSelf.spec.restore.time)
            && self.spec.restore.time == oldSelf.spec.restore.time : !has(oldSelf.spec.restore.time))
            && (has(self.spec.restore.revision) ? has(oldSelf.spec.restore.revision) && self.spec.restore.revision
            == oldSelf.spec.restore.revision : !has(oldSelf.spec.restore.revision)) && (has(self.spec.restore.line)
            ? has(oldSelf.spec.restore.line) && self.spec.restore.line == oldSelf.spec.restore.line :
            !has(oldSelf.spec.restore.line)) && (has(self.spec.restore.identitySecretName) ? has(oldSelf.spec.restore.identitySecretName)
            && self.spec.restore.identitySecretName == oldSelf.spec.restore.identitySecretName : !has(oldSelf.spec.restore.identitySecretName))
            && (has(self.spec.restore.skipHashCheck) ? has(oldSelf.spec.restore.skipHashCheck) && self.spec.restore.skipHashCheck
            == oldSelf.spec.restore.skipHashCheck : !has(oldSelf.spec.restore.skipHashCheck)) && (has(self.spec.restore.bumpRevision)
            ? self.spec.restore.bumpRevision : 1000000000) == (has(oldSelf.spec.restore.bumpRevision)
            ? oldSelf.spec.restore.bumpRevision : 1000000000)) || (!has(oldSelf.status.clusterID) && has(oldSelf.status.conditions)
            && oldSelf.status.conditions.exists(it, it.reason in [''BackupsFound'', ''DestinationUnreadable'',
            ''LookingForBackups'', ''RestoreFailed''])) || (has(oldSelf.status.clusterID) && has(self.spec.restore.latest)
            && self.spec.restore.latest)'
          message: restore is for a new cluster, or one that is stalled before its first start; create
            an EtcdRestore to restore this one
        - rule: '!(has(self.spec) && has(self.spec.standby) && has(self.status) && has(self.status.blueprint)
            && self.status.blueprint.startsWith(''1:''))'
          message: the operator of 0.1.0 would ignore standby; upgrade the operator first
        - rule: '!(has(self.spec) && has(self.spec.tenants) && has(self.status) && has(self.status.blueprint)
            && self.status.blueprint.startsWith(''1:''))'
          message: the operator of 0.1.0 would ignore tenants; upgrade the operator first
        - rule: '!(has(self.spec) && has(self.spec.backup) && has(self.spec.backup.continuous) && has(self.status)
            && has(self.status.blueprint) && self.status.blueprint.startsWith(''1:''))'
          message: the operator of 0.1.0 would ignore backup.continuous; upgrade the operator first
        - rule: '!(has(self.spec) && has(self.spec.backup) && has(self.spec.backup.encryption) && has(self.status)
            && has(self.status.blueprint) && self.status.blueprint.startsWith(''1:''))'
          message: the operator of 0.1.0 would ignore backup.encryption; upgrade the operator first
        - rule: '!(has(self.spec) && has(self.spec.backup) && has(self.spec.backup.destination) && has(self.spec.backup.destination.gcs)
            && has(self.status) && has(self.status.blueprint) && self.status.blueprint.startsWith(''1:''))'
          message: the operator of 0.1.0 would ignore backup.destination.gcs; upgrade the operator first
        - rule: '!(has(self.spec) && has(self.spec.backup) && has(self.spec.backup.destination) && has(self.spec.backup.destination.azure)
            && has(self.status) && has(self.status.blueprint) && self.status.blueprint.startsWith(''1:''))'
          message: the operator of 0.1.0 would ignore backup.destination.azure; upgrade the operator first
        - rule: '!(has(self.spec) && has(self.spec.backup) && has(self.spec.backup.destination) && has(self.spec.backup.destination.s3)
            && has(self.spec.backup.destination.s3.workloadIdentity) && has(self.status) && has(self.status.blueprint)
            && self.status.blueprint.startsWith(''1:''))'
          message: the operator of 0.1.0 would ignore backup.destination.s3.workloadIdentity; upgrade
            the operator first
        - rule: '!(has(self.spec) && has(self.spec.backup) && has(self.spec.backup.destination) && has(self.spec.backup.destination.s3)
            && has(self.spec.backup.destination.s3.serverSideEncryption) && has(self.status) && has(self.status.blueprint)
            && self.status.blueprint.startsWith(''1:''))'
          message: the operator of 0.1.0 would ignore backup.destination.s3.serverSideEncryption; upgrade
            the operator first
        - rule: '!(has(self.spec) && has(self.spec.backup) && has(self.spec.backup.destination) && has(self.spec.backup.destination.s3)
            && has(self.spec.backup.destination.s3.kmsKeyID) && has(self.status) && has(self.status.blueprint)
            && self.status.blueprint.startsWith(''1:''))'
          message: the operator of 0.1.0 would ignore backup.destination.s3.kmsKeyID; upgrade the operator
            first
        - rule: '!(has(self.spec) && has(self.spec.restore) && has(self.spec.restore.latest) && has(self.status)
            && has(self.status.blueprint) && self.status.blueprint.startsWith(''1:''))'
          message: the operator of 0.1.0 would ignore restore.latest; upgrade the operator first
        - rule: '!(has(self.spec) && has(self.spec.restore) && has(self.spec.restore.time) && has(self.status)
            && has(self.status.blueprint) && self.status.blueprint.startsWith(''1:''))'
          message: the operator of 0.1.0 would ignore restore.time; upgrade the operator first
        - rule: '!(has(self.spec) && has(self.spec.restore) && has(self.spec.restore.revision) && has(self.status)
            && has(self.status.blueprint) && self.status.blueprint.startsWith(''1:''))'
          message: the operator of 0.1.0 would ignore restore.revision; upgrade the operator first
        - rule: '!(has(self.spec) && has(self.spec.restore) && has(self.spec.restore.line) && has(self.status)
            && has(self.status.blueprint) && self.status.blueprint.startsWith(''1:''))'
          message: the operator of 0.1.0 would ignore restore.line; upgrade the operator first
        - rule: '!(has(self.spec) && has(self.spec.restore) && has(self.spec.restore.identitySecretName)
            && has(self.status) && has(self.status.blueprint) && self.status.blueprint.startsWith(''1:''))'
          message: the operator of 0.1.0 would ignore restore.identitySecretName; upgrade the operator
            first
        - rule: '!(has(self.spec) && has(self.spec.restore) && has(self.spec.restore.gcs) && has(self.status)
            && has(self.status.blueprint) && self.status.blueprint.startsWith(''1:''))'
          message: the operator of 0.1.0 would ignore restore.gcs; upgrade the operator first
        - rule: '!(has(self.spec) && has(self.spec.restore) && has(self.spec.restore.azure) && has(self.status)
            && has(self.status.blueprint) && self.status.blueprint.startsWith(''1:''))'
          message: the operator of 0.1.0 would ignore restore.azure; upgrade the operator first
        - rule: '!(has(self.spec) && has(self.spec.restore) && has(self.spec.restore.s3) && has(self.spec.restore.s3.workloadIdentity)
            && has(self.status) && has(self.status.blueprint) && self.status.blueprint.startsWith(''1:''))'
          message: the operator of 0.1.0 would ignore restore.s3.workloadIdentity; upgrade the operator
            first
        - rule: '!(has(self.spec) && has(self.spec.restore) && has(self.spec.restore.s3) && has(self.spec.restore.s3.serverSideEncryption)
            && has(self.status) && has(self.status.blueprint) && self.status.blueprint.startsWith(''1:''))'
          message: the operator of 0.1.0 would ignore restore.s3.serverSideEncryption; upgrade the operator
            first
        - rule: '!(has(self.spec) && has(self.spec.restore) && has(self.spec.restore.s3) && has(self.spec.restore.s3.kmsKeyID)
            && has(self.status) && has(self.status.blueprint) && self.status.blueprint.startsWith(''1:''))'
          message: the operator of 0.1.0 would ignore restore.s3.kmsKeyID; upgrade the operator first
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: etcdbackups.petcd.io
spec:
  group: petcd.io
  scope: Namespaced
  names:
    kind: EtcdBackup
    plural: etcdbackups
    singular: etcdbackup
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Cluster
      type: string
      jsonPath: .spec.clusterName
    - name: Phase
      type: string
      jsonPath: .status.phase
    - name: Revision
      type: integer
      jsonPath: .status.revision
    - name: Bytes
      type: integer
      jsonPath: .status.sizeBytes
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Cluster ID
      type: string
      jsonPath: .status.clusterID
      priority: 1
    - name: Location
      type: string
      jsonPath: .status.location
      priority: 1
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
      priority: 1
    schema:
      openAPIV3Schema:
        type: object
        description: One snapshot of an EtcdCluster, which outlives the cluster.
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
            description: The backup that is wanted.
            properties:
              clusterName:
                description: The EtcdCluster to back up, in the same namespace.
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                type: string
              destination:
                properties:
                  volume:
                    properties:
                      claimName:
                        description: A PersistentVolumeClaim in the same namespace.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                      folder:
                        default: ''
                        description: A folder on the volume, without a leading slash. It is created if
                          need be.
                        maxLength: 512
                        pattern: ^(\.?[^./\x00-\x1f][^/\x00-\x1f]*(/\.?[^./\x00-\x1f][^/\x00-\x1f]*)*/?)?$
                        type: string
                    required:
                    - claimName
                    type: object
                    description: Keep backups on a volume.
                  s3:
                    properties:
                      endpoint:
                        maxLength: 300
                        pattern: ^https?://([-A-Za-z0-9.]+|\[[0-9A-Fa-f:]+\])(:[0-9]{1,5})?/?$
                        type: string
                        description: 'The server''s URL, such as `https://s3.example.com:9000`. Unset:
                          Amazon S3.'
                      credentialsSecretName:
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                        description: A Secret with the keys AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY,
                          and optionally AWS_SESSION_TOKEN.
                      workloadIdentity:
                        properties:
                          serviceAccountName:
                            description: The ServiceAccount to which the cloud gives an identity. The
                              Jobs run as it, and the members do not.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                            type: string
                        required:
                        - serviceAccountName
                        type: object
                        description: Use the identity that EKS, GKE or AKS gives the pod. Without this,
                          only the Secret's credentials are tried.
                      caSecretName:
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                        description: A Secret whose ca.crt holds CAs to trust for the endpoint, beside
                          the public ones.
                      bucket:
                        description: The bucket, which must exist.
                        maxLength: 255
                        pattern: ^[-A-Za-z0-9._]+$
                        type: string
                      region:
                        default: us-east-1
                        description: The bucket's region.
                        maxLength: 63
                        pattern: ^[-A-Za-z0-9]+$
                        type: string
                      forcePathStyle:
                        default: false
                        description: Put the bucket in the URL's path, not in its host name. Most self-hosted
                          servers need it.
                        type: boolean
                      uploadChecksum:
                        enum:
                        - SHA256
                        - None
                        type: string
                        description: 'None is for a server that refuses the header x-amz-checksum-sha256.
                          Unset: SHA256, which Object Lock needs.'
                      serverSideEncryption:
                        enum:
                        - AES256
                        - aws:kms
                        - aws:kms:dsse
                        type: string
                        description: 'The header x-amz-server-side-encryption of each upload. Unset: the
                          bucket''s default.'
                      kmsKeyID:
                        maxLength: 2048
                        pattern: ^[!-~]+$
                        type: string
                        description: 'The ID or ARN of the KMS key that encrypts each upload. Unset: the
                          server''s default key.'
                      prefix:
                        default: ''
                        description: A folder in the bucket, without a leading slash.
                        maxLength: 512
                        pattern: ^(\.?[^./\x00-\x1f][^/\x00-\x1f]*(/\.?[^./\x00-\x1f][^/\x00-\x1f]*)*/?)?$
                        type: string
                    required:
                    - bucket
                    type: object
                    x-kubernetes-validations:
                    - message: give one of credentialsSecretName and workloadIdentity
                      rule: has(self.credentialsSecretName) != has(self.workloadIdentity)
                    - message: kmsKeyID needs serverSideEncryption aws:kms or aws:kms:dsse
                      rule: '!has(self.kmsKeyID) || (has(self.serverSideEncryption) && self.serverSideEncryption
                        != ''AES256'')'
                    description: Keep backups in Amazon S3, or a server with its API.
                  gcs:
                    properties:
                      endpoint:
                        maxLength: 300
                        pattern: ^https?://([-A-Za-z0-9.]+|\[[0-9A-Fa-f:]+\])(:[0-9]{1,5})?/?$
                        type: string
                        description: 'The URL of a private endpoint. Unset: `https://storage.googleapis.com`.'
                      credentialsSecretName:
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                        description: A Secret whose credentials.json is a service account's key.
                      workloadIdentity:
                        properties:
                          serviceAccountName:
                            description: The ServiceAccount to which the cloud gives an identity. The
                              Jobs run as it, and the members do not.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                            type: string
                        required:
                        - serviceAccountName
                        type: object
                        description: Use the identity that EKS, GKE or AKS gives the pod. Without this,
                          only the Secret's credentials are tried.
                      caSecretName:
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                        description: A Secret whose ca.crt holds CAs to trust for the endpoint, beside
                          the public ones.
                      bucket:
                        description: The bucket, which must exist.
                        maxLength: 222
                        pattern: ^[-a-z0-9._]+$
                        type: string
                      prefix:
                        default: ''
                        description: A folder in the bucket, without a leading slash.
                        maxLength: 512
                        pattern: ^(\.?[^./\x00-\x1f][^/\x00-\x1f]*(/\.?[^./\x00-\x1f][^/\x00-\x1f]*)*/?)?$
                        type: string
                    required:
                    - bucket
                    type: object
                    x-kubernetes-validations:
                    - message: give one of credentialsSecretName and workloadIdentity
                      rule: has(self.credentialsSecretName) != has(self.workloadIdentity)
                    description: Keep backups in Google Cloud Storage.
                  azure:
                    properties:
                      endpoint:
                        maxLength: 300
                        pattern: ^https?://([-A-Za-z0-9.]+|\[[0-9A-Fa-f:]+\])(:[0-9]{1,5})?(/[a-z0-9]+)?/?$
                        type: string
                        description: 'The URL of the account''s blobs. Unset: `https://ACCOUNT.blob.core.windows.net`.'
                      credentialsSecretName:
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                        description: A Secret with one of the keys AZURE_STORAGE_KEY, AZURE_STORAGE_SAS_TOKEN
                          and AZURE_STORAGE_CONNECTION_STRING.
                      workloadIdentity:
                        properties:
                          serviceAccountName:
                            description: The ServiceAccount to which the cloud gives an identity. The
                              Jobs run as it, and the members do not.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                            type: string
                        required:
                        - serviceAccountName
                        type: object
                        description: Use the identity that EKS, GKE or AKS gives the pod. Without this,
                          only the Secret's credentials are tried.
                      caSecretName:
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                        description: A Secret whose ca.crt holds CAs to trust for the endpoint, beside
                          the public ones.
                      account:
                        description: The storage account.
                        maxLength: 24
                        pattern: ^[a-z0-9]{3,24}$
                        type: string
                      container:
                        description: The container, which must exist.
                        maxLength: 63
                        pattern: ^[-a-z0-9]+$
                        type: string
                      prefix:
                        default: ''
                        description: A folder in the container, without a leading slash.
                        maxLength: 512
                        pattern: ^(\.?[^./\x00-\x1f][^/\x00-\x1f]*(/\.?[^./\x00-\x1f][^/\x00-\x1f]*)*/?)?$
                        type: string
                    required:
                    - account
                    - container
                    type: object
                    x-kubernetes-validations:
                    - message: give one of credentialsSecretName and workloadIdentity
                      rule: has(self.credentialsSecretName) != has(self.workloadIdentity)
                    description: Keep backups in Azure Blob Storage.
                type: object
                x-kubernetes-validations:
                - message: give one of volume, s3, gcs and azure
                  rule: '[has(self.volume), has(self.s3), has(self.gcs), has(self.azure)].exists_one(it,
                    it)'
                description: 'Where the snapshot goes. Unset: the cluster''s spec.backup.destination.
                  Only a user who may read the namespace''s Secrets may set it.'
              timeoutSeconds:
                default: 1800
                description: How long to wait for the cluster to serve, and then how long the Job may
                  take.
                maximum: 86400
                minimum: 10
                type: integer
            required:
            - clusterName
            type: object
            x-kubernetes-validations:
            - message: spec cannot change; create another EtcdBackup
              rule: self == oldSelf
          status:
            description: What became of it.
            default:
              observedGeneration: -1
            properties:
              observedGeneration:
                default: -1
                description: The generation that this status describes. -1 until the operator has seen
                  the backup.
                type: integer
              phase:
                enum:
                - Pending
                - Running
                - Verified
                - Failed
                - Discarding
                type: string
                description: Only a Verified backup can be restored. A Failed one stays so; a schedule
                  makes another.
              scheduled:
                type: boolean
                description: Whether the cluster's schedule made it and may prune it.
              clusterID:
                type: string
                description: ID of the cluster that was backed up, in hexadecimal.
              clusterOrigin:
                type: string
                description: A digest of that cluster's spec.restore, if it had one.
              destination:
                properties:
                  volume:
                    properties:
                      claimName:
                        description: A PersistentVolumeClaim in the same namespace.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                      folder:
                        default: ''
                        description: A folder on the volume, without a leading slash. It is created if
                          need be.
                        maxLength: 512
                        pattern: ^(\.?[^./\x00-\x1f][^/\x00-\x1f]*(/\.?[^./\x00-\x1f][^/\x00-\x1f]*)*/?)?$
                        type: string
                    required:
                    - claimName
                    type: object
                    description: Keep backups on a volume.
                  s3:
                    properties:
                      endpoint:
                        maxLength: 300
                        pattern: ^https?://([-A-Za-z0-9.]+|\[[0-9A-Fa-f:]+\])(:[0-9]{1,5})?/?$
                        type: string
                        description: 'The server''s URL, such as `https://s3.example.com:9000`. Unset:
                          Amazon S3.'
                      credentialsSecretName:
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                        description: A Secret with the keys AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY,
                          and optionally AWS_SESSION_TOKEN.
                      workloadIdentity:
                        properties:
                          serviceAccountName:
                            description: The ServiceAccount to which the cloud gives an identity. The
                              Jobs run as it, and the members do not.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                            type: string
                        required:
                        - serviceAccountName
                        type: object
                        description: Use the identity that EKS, GKE or AKS gives the pod. Without this,
                          only the Secret's credentials are tried.
                      caSecretName:
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                        description: A Secret whose ca.crt holds CAs to trust for the endpoint, beside
                          the public ones.
                      bucket:
                        description: The bucket, which must exist.
                        maxLength: 255
                        pattern: ^[-A-Za-z0-9._]+$
                        type: string
                      region:
                        default: us-east-1
                        description: The bucket's region.
                        maxLength: 63
                        pattern: ^[-A-Za-z0-9]+$
                        type: string
                      forcePathStyle:
                        default: false
                        description: Put the bucket in the URL's path, not in its host name. Most self-hosted
                          servers need it.
                        type: boolean
                      uploadChecksum:
                        enum:
                        - SHA256
                        - None
                        type: string
                        description: 'None is for a server that refuses the header x-amz-checksum-sha256.
                          Unset: SHA256, which Object Lock needs.'
                      serverSideEncryption:
                        enum:
                        - AES256
                        - aws:kms
                        - aws:kms:dsse
                        type: string
                        description: 'The header x-amz-server-side-encryption of each upload. Unset: the
                          bucket''s default.'
                      kmsKeyID:
                        maxLength: 2048
                        pattern: ^[!-~]+$
                        type: string
                        description: 'The ID or ARN of the KMS key that encrypts each upload. Unset: the
                          server''s default key.'
                      prefix:
                        default: ''
                        description: A folder in the bucket, without a leading slash.
                        maxLength: 512
                        pattern: ^(\.?[^./\x00-\x1f][^/\x00-\x1f]*(/\.?[^./\x00-\x1f][^/\x00-\x1f]*)*/?)?$
                        type: string
                    required:
                    - bucket
                    type: object
                    x-kubernetes-validations:
                    - message: give one of credentialsSecretName and workloadIdentity
                      rule: has(self.credentialsSecretName) != has(self.workloadIdentity)
                    - message: kmsKeyID needs serverSideEncryption aws:kms or aws:kms:dsse
                      rule: '!has(self.kmsKeyID) || (has(self.serverSideEncryption) && self.serverSideEncryption
                        != ''AES256'')'
                    description: Keep backups in Amazon S3, or a server with its API.
                  gcs:
                    properties:
                      endpoint:
                        maxLength: 300
                        pattern: ^https?://([-A-Za-z0-9.]+|\[[0-9A-Fa-f:]+\])(:[0-9]{1,5})?/?$
                        type: string
                        description: 'The URL of a private endpoint. Unset: `https://storage.googleapis.com`.'
                      credentialsSecretName:
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                        description: A Secret whose credentials.json is a service account's key.
                      workloadIdentity:
                        properties:
                          serviceAccountName:
                            description: The ServiceAccount to which the cloud gives an identity. The
                              Jobs run as it, and the members do not.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                            type: string
                        required:
                        - serviceAccountName
                        type: object
                        description: Use the identity that EKS, GKE or AKS gives the pod. Without this,
                          only the Secret's credentials are tried.
                      caSecretName:
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                        description: A Secret whose ca.crt holds CAs to trust for the endpoint, beside
                          the public ones.
                      bucket:
                        description: The bucket, which must exist.
                        maxLength: 222
                        pattern: ^[-a-z0-9._]+$
                        type: string
                      prefix:
                        default: ''
                        description: A folder in the bucket, without a leading slash.
                        maxLength: 512
                        pattern: ^(\.?[^./\x00-\x1f][^/\x00-\x1f]*(/\.?[^./\x00-\x1f][^/\x00-\x1f]*)*/?)?$
                        type: string
                    required:
                    - bucket
                    type: object
                    x-kubernetes-validations:
                    - message: give one of credentialsSecretName and workloadIdentity
                      rule: has(self.credentialsSecretName) != has(self.workloadIdentity)
                    description: Keep backups in Google Cloud Storage.
                  azure:
                    properties:
                      endpoint:
                        maxLength: 300
                        pattern: ^https?://([-A-Za-z0-9.]+|\[[0-9A-Fa-f:]+\])(:[0-9]{1,5})?(/[a-z0-9]+)?/?$
                        type: string
                        description: 'The URL of the account''s blobs. Unset: `https://ACCOUNT.blob.core.windows.net`.'
                      credentialsSecretName:
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                        description: A Secret with one of the keys AZURE_STORAGE_KEY, AZURE_STORAGE_SAS_TOKEN
                          and AZURE_STORAGE_CONNECTION_STRING.
                      workloadIdentity:
                        properties:
                          serviceAccountName:
                            description: The ServiceAccount to which the cloud gives an identity. The
                              Jobs run as it, and the members do not.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                            type: string
                        required:
                        - serviceAccountName
                        type: object
                        description: Use the identity that EKS, GKE or AKS gives the pod. Without this,
                          only the Secret's credentials are tried.
                      caSecretName:
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                        description: A Secret whose ca.crt holds CAs to trust for the endpoint, beside
                          the public ones.
                      account:
                        description: The storage account.
                        maxLength: 24
                        pattern: ^[a-z0-9]{3,24}$
                        type: string
                      container:
                        description: The container, which must exist.
                        maxLength: 63
                        pattern: ^[-a-z0-9]+$
                        type: string
                      prefix:
                        default: ''
                        description: A folder in the container, without a leading slash.
                        maxLength: 512
                        pattern: ^(\.?[^./\x00-\x1f][^/\x00-\x1f]*(/\.?[^./\x00-\x1f][^/\x00-\x1f]*)*/?)?$
                        type: string
                    required:
                    - account
                    - container
                    type: object
                    x-kubernetes-validations:
                    - message: give one of credentialsSecretName and workloadIdentity
                      rule: has(self.credentialsSecretName) != has(self.workloadIdentity)
                    description: Keep backups in Azure Blob Storage.
                type: object
                x-kubernetes-validations:
                - message: give one of volume, s3, gcs and azure
                  rule: '[has(self.volume), has(self.s3), has(self.gcs), has(self.azure)].exists_one(it,
                    it)'
                description: 'Where the snapshot goes: the spec''s destination, or the cluster''s at the
                  start.'
              podSettings:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                description: The fields of the cluster's spec with which a Job gets at the file once the
                  cluster is gone.
              fileName:
                type: string
                description: The snapshot's name in the destination.
              location:
                type: string
                description: The snapshot, as `pvc://CLAIM/PATH`, or a URL with `s3://`, `gs://` or `az://`.
              recipients:
                items:
                  type: string
                type: array
                description: 'The public keys that it is encrypted to. Unset: it is not encrypted.'
              sizeBytes:
                type: integer
                description: Size of the file.
                format: int64
              sha256:
                type: string
                description: SHA-256 of the file as it was read back, which is what `sha256sum` prints.
              caSHA256:
                type: string
                description: 'SHA-256 of the encrypted file with the cluster''s CA. Unset: the backup
                  holds no CA.'
              revision:
                type: integer
                description: The revision of the snapshot.
                format: int64
              keys:
                type: integer
                description: Number of keys at that revision.
                format: int64
              startTime:
                type: string
                description: When the operator first saw the backup.
                format: date-time
              completionTime:
                type: string
                description: When it was verified, or failed.
                format: date-time
              cleanup:
                enum:
                - Pending
                - Done
                - Failed
                type: string
                description: 'After a failure: whether the destination is known to hold nothing of it.'
              lockedUntil:
                type: string
                description: 'While Discarding: the destination will not delete the file before this time.'
                format: date-time
              conditions:
                description: 'Ready: it can be restored. Reconciling: the operator is at work. Stalled:
                  it failed.'
                items:
                  properties:
                    type:
                      description: Ready, Reconciling or Stalled.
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
            type: object
        x-kubernetes-validations:
        - rule: size(self.metadata.name) <= 63
          message: the name must be at most 63 characters
        - rule: '!(has(self.spec) && has(self.spec.destination) && has(self.spec.destination.gcs) && has(self.status)
            && has(self.status.destination) && !(has(self.status) && has(self.status.destination) && has(self.status.destination.gcs)))'
          message: the operator of 0.1.0 would ignore destination.gcs; upgrade the operator first
        - rule: '!(has(self.spec) && has(self.spec.destination) && has(self.spec.destination.azure) &&
            has(self.status) && has(self.status.destination) && !(has(self.status) && has(self.status.destination)
            && has(self.status.destination.azure)))'
          message: the operator of 0.1.0 would ignore destination.azure; upgrade the operator first
        - rule: '!(has(self.spec) && has(self.spec.destination) && has(self.spec.destination.s3) && has(self.spec.destination.s3.workloadIdentity)
            && has(self.status) && has(self.status.destination) && !(has(self.status) && has(self.status.destination)
            && has(self.status.destination.s3) && has(self.status.destination.s3.workloadIdentity)))'
          message: the operator of 0.1.0 would ignore destination.s3.workloadIdentity; upgrade the operator
            first
        - rule: '!(has(self.spec) && has(self.spec.destination) && has(self.spec.destination.s3) && has(self.spec.destination.s3.serverSideEncryption)
            && has(self.status) && has(self.status.destination) && !(has(self.status) && has(self.status.destination)
            && has(self.status.destination.s3) && has(self.status.destination.s3.serverSideEncryption)))'
          message: the operator of 0.1.0 would ignore destination.s3.serverSideEncryption; upgrade the
            operator first
        - rule: '!(has(self.spec) && has(self.spec.destination) && has(self.spec.destination.s3) && has(self.spec.destination.s3.kmsKeyID)
            && has(self.status) && has(self.status.destination) && !(has(self.status) && has(self.status.destination)
            && has(self.status.destination.s3) && has(self.status.destination.s3.kmsKeyID)))'
          message: the operator of 0.1.0 would ignore destination.s3.kmsKeyID; upgrade the operator first
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: etcdrestores.petcd.io
spec:
  group: petcd.io
  scope: Namespaced
  names:
    kind: EtcdRestore
    plural: etcdrestores
    singular: etcdrestore
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Cluster
      type: string
      jsonPath: .spec.clusterName
    - name: Phase
      type: string
      jsonPath: .status.phase
    - name: Revision
      type: integer
      jsonPath: .status.revision
    - name: Time
      type: string
      jsonPath: .status.time
    - name: Keeps old data
      type: boolean
      jsonPath: .spec.keepOldData
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
      priority: 1
    schema:
      openAPIV3Schema:
        type: object
        description: Turns an EtcdCluster back to a backup, under the same address and certificates.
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
            description: The restore that is wanted.
            properties:
              latest:
                type: boolean
                description: Restore the last point of the continuous backup. It is for a cluster that
                  has lost its quorum or is corrupt, and is refused for any other.
              time:
                maxLength: 40
                pattern: ^2[0-9]{3}(-[0-9]{2}){2}T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](\.[0-9]+)?(Z|[-+]([01][0-9]|2[0-3]):[0-5][0-9])$
                type: string
                description: Restore this moment from the continuous backup, such as `2027-01-05T10:00:00Z`.
                  No later write is included.
                format: date-time
              revision:
                minimum: 1
                type: integer
                description: Restore this revision from the continuous backup.
                format: int64
              line:
                minimum: 1
                type: integer
                description: The line of history in the continuous backup, if more than one has the point.
              clusterName:
                description: The EtcdCluster whose data is replaced, in the same namespace.
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                type: string
              backupName:
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                type: string
                description: Restore this EtcdBackup, which must be of the same clusterName.
              identitySecretName:
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                type: string
                description: 'For an encrypted backup: a Secret whose key `identity` is an identity file
                  of age. Delete the Secret once the restore is Ready.'
              keepOldData:
                default: true
                description: Keep the data from before the restore on the members' volumes. Set it to
                  false to have that deleted.
                type: boolean
              timeoutSeconds:
                default: 3600
                description: If the old members have not been told to stop this long after the EtcdRestore
                  was created, it fails and they go on.
                maximum: 86400
                minimum: 10
                type: integer
            required:
            - clusterName
            type: object
            x-kubernetes-validations:
            - message: give one of time, revision, latest and backupName
              rule: '[has(self.backupName), has(self.latest) && self.latest, has(self.time), has(self.revision)].exists_one(it,
                it)'
            - message: line goes with latest, time or revision
              rule: '!has(self.line) || [has(self.latest) && self.latest, has(self.time), has(self.revision)].exists(it,
                it)'
            - message: only keepOldData and timeoutSeconds can change; create another EtcdRestore
              rule: '(has(self.clusterName) ? has(oldSelf.clusterName) && self.clusterName == oldSelf.clusterName
                : !has(oldSelf.clusterName)) && (has(self.backupName) ? has(oldSelf.backupName) && self.backupName
                == oldSelf.backupName : !has(oldSelf.backupName)) && (has(self.latest) ? has(oldSelf.latest)
                && self.latest == oldSelf.latest : !has(oldSelf.latest)) && (has(self.time) ? has(oldSelf.time)
                && self.time == oldSelf.time : !has(oldSelf.time)) && (has(self.revision) ? has(oldSelf.revision)
                && self.revision == oldSelf.revision : !has(oldSelf.revision)) && (has(self.line) ? has(oldSelf.line)
                && self.line == oldSelf.line : !has(oldSelf.line)) && (has(self.identitySecretName) ?
                has(oldSelf.identitySecretName) && self.identitySecretName == oldSelf.identitySecretName
                : !has(oldSelf.identitySecretName))'
          status:
            description: What became of it.
            default:
              observedGeneration: -1
            properties:
              observedGeneration:
                default: -1
                description: The generation that this status describes. -1 until the operator has seen
                  the restore.
                type: integer
              phase:
                enum:
                - Pending
                - Preparing
                - Switching
                - Restored
                - Failed
                type: string
                description: The old members serve until it is Switching. A Failed restore stays so.
              pod:
                type: string
                description: The member on whose volume the new data is prepared.
              retries:
                default: 0
                description: How often the new data was lost with its volume, and had to be prepared again.
                type: integer
              oldClusterID:
                type: string
                description: ID of the cluster that is replaced, in hexadecimal.
              clusterID:
                type: string
                description: ID of the restored cluster, in hexadecimal.
              location:
                type: string
                description: The file or folder that is restored.
              revision:
                type: integer
                description: The revision whose keys are restored. The cluster goes on from a much higher
                  one.
                format: int64
              time:
                type: string
                description: When the old cluster was last seen at that revision, or the backup was verified.
                format: date-time
              sizeBytes:
                type: integer
                description: The room that the new data takes on each volume. Unset until it has been
                  prepared.
                format: int64
              warnings:
                items:
                  type: string
                type: array
                description: What may not be exactly as it was.
              preparedTime:
                type: string
                description: When the new data was complete.
                format: date-time
              completionTime:
                type: string
                description: When it became Ready, or failed.
                format: date-time
              conditions:
                description: 'Ready: a majority of the members serve the restored data. Reconciling: the
                  operator is at work. Stalled: it has failed, or needs a person.'
                items:
                  properties:
                    type:
                      description: Ready, Reconciling or Stalled.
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
            type: object
        x-kubernetes-validations:
        - rule: size(self.metadata.name) <= 63
          message: the name must be at most 63 characters
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: etcdtenants.petcd.io
spec:
  group: petcd.io
  scope: Namespaced
  names:
    kind: EtcdTenant
    plural: etcdtenants
    singular: etcdtenant
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Cluster
      type: string
      jsonPath: .spec.clusterName
    - name: Prefix
      type: string
      jsonPath: .spec.prefix
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: State
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
    - name: Keys
      type: integer
      jsonPath: .status.usage.keys
    - name: Bytes
      type: integer
      jsonPath: .status.usage.liveBytes
    - name: Quota
      type: integer
      jsonPath: .status.usage.quotaBytes
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: User
      type: string
      jsonPath: .status.user
      priority: 1
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
      priority: 1
    schema:
      openAPIV3Schema:
        type: object
        description: A user of an EtcdCluster who is kept to one prefix, with a quota and a Secret.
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
            description: The tenant that is wanted.
            properties:
              clusterName:
                description: The EtcdCluster, which needs TLS and auth. An edit copies no key. It ends
                  the access to the earlier cluster, unless it names a standby.
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                type: string
              clusterNamespace:
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
                description: 'The cluster''s namespace. Unset: the tenant''s. The cluster''s spec.tenants.namespaces
                  must name the tenant''s if they differ.'
              prefix:
                description: The tenant's keys are those that start with this. It ends with a slash, so
                  that `/a/` does not take in `/ab/`.
                maxLength: 200
                type: string
                x-kubernetes-validations:
                - message: prefix must be one or more names that each end with a slash, such as /team-a/;
                    a name has letters, digits and -_.:@
                  rule: self.matches('^/?([-A-Za-z0-9_.:@]+/)+$')
                - message: prefix cannot change; create another EtcdTenant
                  rule: self == oldSelf
              access:
                default: ReadWrite
                description: What the tenant may do with its keys.
                enum:
                - ReadWrite
                - ReadOnly
                type: string
                x-kubernetes-validations:
                - message: access cannot change; create another EtcdTenant
                  rule: self == oldSelf
              quota:
                properties:
                  bytes:
                    maxLength: 32
                    pattern: ^[0-9]+(\.[0-9]+)?([KMGTPE]i|[kMGTPE])?$
                    type: string
                    description: How much the keys may take, such as `1Gi`. A write that would pass it
                      is refused, and reads and deletes go on.
                    x-kubernetes-validations:
                    - message: bytes must be above zero
                      rule: quantity(self).isGreaterThan(quantity('0'))
                  writesPerSecond:
                    maximum: 1000000
                    minimum: 1
                    type: integer
                    description: Writes beyond this rate are refused as too many requests.
                type: object
                default: {}
                description: 'The tenant''s limits. Unset: the cluster''s spec.tenants.maxQuota.'
              adoptKeys:
                default: false
                description: Take the prefix although it holds keys that are not this tenant's. Only a
                  user who may read the Secrets of the cluster's namespace may set it.
                type: boolean
              confineUser:
                maxLength: 253
                minLength: 1
                type: string
                description: A user that another program, such as Kamaji, makes for this prefix. It is
                  given the role `petcd:tenant`, unless it has the role `root`. Its other roles and its
                  end are left to that program.
              whenDeleted:
                default: Retain
                description: What becomes of the keys when the EtcdTenant is deleted. One of the same
                  name, prefix and access gets those that are retained.
                enum:
                - Retain
                - Delete
                type: string
              clusterAPI:
                properties:
                  clusterName:
                    description: The Cluster, in this namespace. The Secrets NAME-etcd and NAME-apiserver-etcd-client
                      are written for the kubeadm provider, unless they are your own.
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                required:
                - clusterName
                type: object
                description: Write the Secrets from which Cluster API gives a control plane this prefix.
            required:
            - clusterName
            - prefix
            type: object
            x-kubernetes-validations:
            - message: a ReadOnly tenant cannot delete its keys; drop whenDeleted
              rule: self.access == 'ReadWrite' || self.whenDeleted == 'Retain'
            - message: confineUser needs adoptKeys
              rule: self.adoptKeys || !has(self.confineUser)
          status:
            description: What became of it.
            default:
              observedGeneration: -1
            properties:
              observedGeneration:
                default: -1
                description: The generation that this status describes. -1 until the operator has seen
                  the tenant.
                type: integer
              user:
                type: string
                description: 'The tenant''s etcd user, which is the common name of its certificates. Unset:
                  the tenant has no access.'
              secretName:
                type: string
                description: The Secret with ca.crt, tls.crt, tls.key, endpoints and prefix.
              endpoints:
                type: string
                description: The cluster's client URLs, separated by commas.
              certificateNotAfter:
                type: string
                description: When the certificate in that Secret expires.
                format: date-time
              usage:
                properties:
                  keys:
                    description: Number of keys.
                    format: int64
                    type: integer
                  liveBytes:
                    description: Bytes of their current versions.
                    format: int64
                    type: integer
                  historyBytes:
                    description: Bytes of earlier versions and deleted keys that are not compacted yet.
                    format: int64
                    type: integer
                  quotaBytes:
                    type: integer
                    description: 'The limit on bytes that is in force. Unset: there is none.'
                    format: int64
                  quotaWritesPerSecond:
                    type: integer
                    description: 'The limit on writes that is in force. Unset: there is none.'
                required:
                - keys
                - liveBytes
                - historyBytes
                type: object
                description: What the prefix holds, and its limits.
              adoption:
                properties:
                  cluster:
                    description: The namespace and name of the cluster for which adoptKeys was set.
                    type: string
                  confineUser:
                    type: string
                    description: The confineUser with which it was set.
                  checked:
                    default: false
                    description: Whether the admission policy was in force then. If not, adoptKeys is
                      refused.
                    type: boolean
                  used:
                    default: false
                    description: Whether the tenant has been served since. If so, it adopts no other tenant's
                      keys, such as a restore can bring back.
                    type: boolean
                required:
                - cluster
                type: object
                description: 'What the operator knows about spec.adoptKeys. Unset: that is false, or has
                  not been seen.'
              conditions:
                description: 'Ready: the Secret works, and a write would not be refused for space. Reconciling:
                  the operator is at work or waits. Stalled: it needs a person.'
                items:
                  properties:
                    type:
                      description: Ready, Reconciling or Stalled.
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
            type: object
        x-kubernetes-validations:
        - rule: size(self.metadata.name) <= 63
          message: the name must be at most 63 characters
