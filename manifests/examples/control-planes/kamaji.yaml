# One store for many tenants. Kamaji signs a certificate for each, and auth keeps them apart.
apiVersion: petcd.io/v1alpha1
kind: EtcdCluster
metadata:
  name: tenants
spec:
  auth:
    enabled: true
  # Kamaji's API servers do not compact.
  extraArgs:
    - auto-compaction-mode=periodic
    - auto-compaction-retention=5m
---
apiVersion: kamaji.clastix.io/v1alpha1
kind: DataStore
metadata:
  name: tenants
spec:
  driver: etcd
  endpoints: ["tenants.default.svc:2379"]
  tlsConfig:
    certificateAuthority:
      certificate:
        secretReference: {namespace: default, name: tenants-ca-tls, keyPath: tls.crt}
      privateKey:
        secretReference: {namespace: default, name: tenants-ca-tls, keyPath: tls.key}
    clientCertificate:
      certificate:
        secretReference: {namespace: default, name: tenants-client-tls, keyPath: tls.crt}
      privateKey:
        secretReference: {namespace: default, name: tenants-client-tls, keyPath: tls.key}
---
# For the TenantControlPlane whose dataStoreSchema and dataStoreUsername are both "ann". Kamaji
# makes that user and its role. This gives the prefix a quota and a status, and confines the user.
apiVersion: petcd.io/v1alpha1
kind: EtcdTenant
metadata:
  name: ann
spec:
  clusterName: tenants
  prefix: /ann/
  quota: {bytes: 256Mi}
  adoptKeys: true
  confineUser: ann
