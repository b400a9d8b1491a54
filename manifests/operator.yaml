# Written by scripts/generate-manifests from charts/petcd-operator.
apiVersion: v1
kind: Namespace
metadata:
  name: petcd-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: petcd-operator
  namespace: petcd-system
  labels:
    app.kubernetes.io/name: petcd-operator
    app.kubernetes.io/instance: petcd-operator
    app.kubernetes.io/version: 0.2.0
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: petcd-operator
  labels:
    app.kubernetes.io/name: petcd-operator
    app.kubernetes.io/instance: petcd-operator
    app.kubernetes.io/version: 0.2.0
rules:
- apiGroups:
  - petcd.io
  resources:
  - etcdclusters
  verbs:
  - get
  - list
  - watch
  - patch
- apiGroups:
  - petcd.io
  resources:
  - etcdbackups
  verbs:
  - get
  - list
  - watch
  - create
  - patch
  - delete
- apiGroups:
  - petcd.io
  resources:
  - etcdrestores
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - petcd.io
  resources:
  - etcdtenants
  verbs:
  - get
  - list
  - watch
  - patch
- apiGroups:
  - petcd.io
  resources:
  - etcdclusters/status
  - etcdbackups/status
  - etcdrestores/status
  - etcdtenants/status
  verbs:
  - patch
- apiGroups:
  - petcd.io
  resources:
  - etcdclusters/finalizers
  - etcdbackups/finalizers
  - etcdrestores/finalizers
  - etcdtenants/finalizers
  verbs:
  - update
- apiGroups:
  - apps
  resources:
  - statefulsets
  - deployments
  verbs:
  - get
  - list
  - watch
  - create
  - patch
  - delete
- apiGroups:
  - ''
  resources:
  - services
  - configmaps
  verbs:
  - get
  - list
  - watch
  - create
  - patch
  - delete
- apiGroups:
  - ''
  resources:
  - secrets
  verbs:
  - get
  - list
  - watch
  - create
  - patch
  - delete
- apiGroups:
  - batch
  resources:
  - jobs
  verbs:
  - get
  - list
  - watch
  - create
  - delete
- apiGroups:
  - policy
  resources:
  - poddisruptionbudgets
  verbs:
  - get
  - list
  - watch
  - create
  - patch
  - delete
- apiGroups:
  - ''
  resources:
  - pods
  verbs:
  - list
  - watch
  - create
  - patch
  - delete
- apiGroups:
  - ''
  resources:
  - pods/status
  verbs:
  - patch
- apiGroups:
  - ''
  resources:
  - pods/eviction
  verbs:
  - create
- apiGroups:
  - ''
  resources:
  - persistentvolumeclaims
  verbs:
  - get
  - list
  - watch
  - create
  - patch
  - delete
- apiGroups:
  - ''
  resources:
  - events
  verbs:
  - create
- apiGroups:
  - ''
  resources:
  - nodes
  - persistentvolumes
  verbs:
  - get
  - list
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: petcd-operator
  labels:
    app.kubernetes.io/name: petcd-operator
    app.kubernetes.io/instance: petcd-operator
    app.kubernetes.io/version: 0.2.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: petcd-operator
subjects:
- kind: ServiceAccount
  name: petcd-operator
  namespace: petcd-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: petcd-operator-lease
  namespace: petcd-system
  labels:
    app.kubernetes.io/name: petcd-operator
    app.kubernetes.io/instance: petcd-operator
    app.kubernetes.io/version: 0.2.0
rules:
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  resourceNames:
  - petcd-operator
  verbs:
  - get
  - update
- apiGroups:
  - ''
  resources:
  - pods
  verbs:
  - get
  - list
  - delete
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: petcd-operator-lease
  namespace: petcd-system
  labels:
    app.kubernetes.io/name: petcd-operator
    app.kubernetes.io/instance: petcd-operator
    app.kubernetes.io/version: 0.2.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: petcd-operator-lease
subjects:
- kind: ServiceAccount
  name: petcd-operator
  namespace: petcd-system
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: petcd-operator
  namespace: petcd-system
  labels:
    app.kubernetes.io/name: petcd-operator
    app.kubernetes.io/instance: petcd-operator
    app.kubernetes.io/version: 0.2.0
spec:
  replicas: 2
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 0
      maxUnavailable: 100%
  selector:
    matchLabels:
      app.kubernetes.io/name: petcd-operator
      app.kubernetes.io/instance: petcd-operator
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: petcd-operator
        app.kubernetes.io/name: petcd-operator
        app.kubernetes.io/version: 0.2.0
        istio.io/dataplane-mode: none
        kuma.io/sidecar-injection: disabled
        sidecar.istio.io/inject: 'false'
      annotations:
        consul.hashicorp.com/connect-inject: 'false'
        linkerd.io/inject: disabled
    spec:
      serviceAccountName: petcd-operator
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      tolerations:
      - key: node.kubernetes.io/unreachable
        operator: Exists
        effect: NoExecute
        tolerationSeconds: 10
      - key: node.kubernetes.io/not-ready
        operator: Exists
        effect: NoExecute
        tolerationSeconds: 10
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 100
            podAffinityTerm:
              topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  app.kubernetes.io/name: petcd-operator
                  app.kubernetes.io/instance: petcd-operator
          - weight: 100
            podAffinityTerm:
              topologyKey: topology.kubernetes.io/zone
              labelSelector:
                matchLabels:
                  app.kubernetes.io/name: petcd-operator
                  app.kubernetes.io/instance: petcd-operator
      containers:
      - name: operator
        image: petcd:0.2.0
        imagePullPolicy: IfNotPresent
        command:
        - petcd-operator
        args:
        - --log-level=info
        - --lease=petcd-system/petcd-operator
        env:
        - name: PETCD_MEMBER_IMAGE
          value: petcd:0.2.0
        - name: POD_ID
          valueFrom:
            fieldRef:
              fieldPath: metadata.name
        ports:
        - name: health
          containerPort: 8080
        - name: metrics
          containerPort: 8081
        startupProbe:
          httpGet:
            path: /healthz
            port: health
          periodSeconds: 1
          timeoutSeconds: 5
          failureThreshold: 180
        livenessProbe:
          httpGet:
            path: /healthz
            port: health
          periodSeconds: 20
          timeoutSeconds: 10
        resources:
          requests:
            cpu: 50m
            memory: 128Mi
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop:
            - ALL
