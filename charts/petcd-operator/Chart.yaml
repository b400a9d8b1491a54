apiVersion: v2
name: petcd-operator
description: The operator that runs petcd clusters, and its custom resources
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.29.0-0"
keywords: [etcd, operator]
