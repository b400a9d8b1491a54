{{- if .Values.rbac.create }}
{{- range $namespace := .Values.watchNamespaces | default (list "") }}
{{- $kind := empty $namespace | ternary "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ include "petcd-operator.name" $ | quote }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "petcd-operator.labels" $ | nindent 4 }}
rules:
  # Patched only to remove a request for recovery, once there is a quorum.
  - apiGroups: [petcd.io]
    resources: [etcdclusters]
    verbs: [get, list, watch, patch]
  # Created and pruned on a cluster's schedule.
  - apiGroups: [petcd.io]
    resources: [etcdbackups]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [petcd.io]
    resources: [etcdrestores]
    verbs: [get, list, watch]
  # Patched only for the finalizer of a tenant whose keys are to be deleted with it.
  - apiGroups: [petcd.io]
    resources: [etcdtenants]
    verbs: [get, list, watch, patch]
  - apiGroups: [petcd.io]
    resources: [etcdclusters/status, etcdbackups/status, etcdrestores/status, etcdtenants/status]
    verbs: [patch]
  # Some clusters demand this of whoever sets an owner reference.
  - apiGroups: [petcd.io]
    resources: [etcdclusters/finalizers, etcdbackups/finalizers, etcdrestores/finalizers, etcdtenants/finalizers]
    verbs: [update]
  # A Deployment runs a cluster's continuous backup.
  - apiGroups: [apps]
    resources: [statefulsets, deployments]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [services, configmaps]
    verbs: [get, list, watch, create, patch, delete]
  # Certificates, and what Cluster API reads.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list, watch, create, patch, delete]
  # Patched to deliver start tickets. Created only as a dry run, before a roll.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, create, patch, delete]
  # A member on a lost node is marked unready, which takes it out of its Service.
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  # Created for a restore, patched to record the cluster ID, deleted after their member is removed.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  {{- if not $namespace }}
  # Read to tell whether a volume went with a deleted node, and whether the replicas share a zone.
  - apiGroups: [""]
    resources: [nodes, persistentvolumes]
    verbs: [get, list]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ include "petcd-operator.name" $ | quote }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "petcd-operator.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ include "petcd-operator.name" $ | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ include "petcd-operator.serviceAccount" $ | quote }}
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
{{- end }}
