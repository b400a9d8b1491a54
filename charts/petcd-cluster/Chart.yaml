apiVersion: v2
name: petcd-cluster
description: One petcd cluster, as an EtcdCluster named after the release. Needs petcd-operator.
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.29.0-0"
keywords: [etcd]
