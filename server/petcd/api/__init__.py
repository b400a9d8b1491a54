"""etcd's wire contract and our own formats. Internal."""
