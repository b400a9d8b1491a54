"""The stream of revisions: a snapshot of another cluster, and all that it does afterwards.

It is read through the public client API, so the source can be Go etcd or petcd. `source` chooses a
member and checks that it is still the same cluster, `snapshot` reads the start of the stream, and
`follower` reads the rest, from `watch`, `auth`, `leases` and `compaction`. `state/replay.py`
applies it. Only `dialer` touches the network, and the simulation has its own.

It may import `net` and what lies below, but nothing of `state`.
"""
