"""The same seeded requests go to petcd and to etcd 3.5, which must answer alike."""
