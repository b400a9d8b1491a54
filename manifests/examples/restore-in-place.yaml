# Turns the running cluster "example" back to a moment of its continuous backup.
apiVersion: petcd.io/v1alpha1
kind: EtcdRestore
metadata:
  name: before-the-mistake
spec:
  clusterName: example
  time: "2027-01-05T10:00:00Z"
  identitySecretName: backup-key
