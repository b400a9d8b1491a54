# One store for several workload clusters of Cluster API. Each gets an EtcdTenant like this one.
apiVersion: petcd.io/v1alpha1
kind: EtcdCluster
metadata:
  name: shared
spec:
  auth:
    enabled: true
  tenants:
    maxQuota: {bytes: 512Mi}
  service:
    type: NodePort
    nodePort: 32380
  # A tenant's API servers cannot compact.
  extraArgs:
    - auto-compaction-mode=periodic
    - auto-compaction-retention=5m
---
apiVersion: petcd.io/v1alpha1
kind: EtcdTenant
metadata:
  name: team-a
spec:
  clusterName: shared
  prefix: /team-a/
  quota: {bytes: 256Mi}
  clusterAPI:
    clusterName: team-a
---
apiVersion: controlplane.cluster.x-k8s.io/v1beta2
kind: KubeadmControlPlane
metadata:
  name: team-a
spec:
  replicas: 3
  version: v1.34.0
  machineTemplate:
    spec:
      infrastructureRef:
        # Your provider's.
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: DockerMachineTemplate
        name: team-a-control-plane
  kubeadmConfigSpec:
    clusterConfiguration:
      apiServer:
        extraArgs:
          - {name: etcd-prefix, value: /team-a/}
      etcd:
        external:
          # The EtcdTenant's status.endpoints.
          endpoints: ["https://192.0.2.10:32380"]
          caFile: /etc/kubernetes/pki/etcd/ca.crt
          certFile: /etc/kubernetes/pki/apiserver-etcd-client.crt
          keyFile: /etc/kubernetes/pki/apiserver-etcd-client.key
