# Written by scripts/generate-manifests from charts/petcd-operator/files/roles.yaml.
# What Kubernetes' own roles may do with petcd's resources. None may write a status.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: view.petcd.io
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [petcd.io]
    resources:
      - etcdclusters
      - etcdclusters/scale
      - etcdclusters/status
      - etcdbackups
      - etcdbackups/status
      - etcdrestores
      - etcdrestores/status
      - etcdtenants
      - etcdtenants/status
    verbs: [get, list, watch]
---
# These two can already read the namespace's Secrets and run pods on its volumes.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: edit.petcd.io
  labels:
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [petcd.io]
    resources: [etcdclusters, etcdbackups, etcdrestores, etcdtenants]
    verbs: [create, update, patch, delete, deletecollection]
  - apiGroups: [petcd.io]
    resources: [etcdclusters/scale]
    verbs: [update, patch]
