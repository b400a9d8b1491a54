"""etcd's RPCs and HTTP routes, on top of a node. Internal."""
