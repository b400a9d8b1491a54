"""petcd beside etcd on this machine. docs/performance.md describes the method."""
