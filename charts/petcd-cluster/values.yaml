# These values, but for networkPolicy, are the EtcdCluster's spec: `kubectl explain etcdcluster.spec`
# lists every field.

# Left unset, it is 3 and `kubectl scale` does not conflict with Helm.
# replicas: 5

# TLS is on unless this turns it off. A cluster keeps its mode for life.
# tls:
#   enabled: false
# extraArgs:
#   - quota-backend-bytes=5368709120
#   - auto-compaction-mode=periodic
#   - auto-compaction-retention=5h
# storage:
#   size: 16Gi
#   storageClassName: fast
# liveness:
#   enabled: false

# Follows a running etcd or petcd until `promote` is true: see docs/kubernetes/standby.md.
# standby:
#   endpoints: [https://192.0.2.11:2379, https://192.0.2.12:2379, https://192.0.2.13:2379]
#   secretName: old-etcd-client
#   promote: false

# Admits only members, the operator, backup jobs and those listed here: see docs/kubernetes/monitoring.md.
# networkPolicy:
#   enabled: true
#   operatorNamespace: petcd-system
#   clients:
#     - podSelector: {matchLabels: {app: kube-apiserver}}
#   scrapers:
#     - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}
