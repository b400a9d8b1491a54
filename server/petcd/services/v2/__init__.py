"""etcd's v2 HTTP API, on v3 keys that `formats/v2_nodes.py` lays out. `routes.py` is the entry.

It is imported only with `enable-v2`. It has no log entry and no replicated state of its own: each
request becomes v3 calls, which pass the same guards as any client's. It may import `rpc`, `guards`
and what lies below `services`.
"""
