"""A client for etcd's gRPC API."""
