# A cluster that keeps every revision, encrypted, in a bucket, and comes back from there if it is lost.
apiVersion: petcd.io/v1alpha1
kind: EtcdCluster
metadata:
  name: example
spec:
  backup:
    continuous: {retention: 72h}
    encryption:
      # Replace this with your public key, which `age-keygen -y key.txt` prints.
      recipients: [age1qqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqq]
    destination:
      s3:
        endpoint: https://s3.example.com
        forcePathStyle: true
        bucket: backups
        prefix: etcd
        credentialsSecretName: s3-credentials
  restore:
    latest: true
    identitySecretName: backup-key
