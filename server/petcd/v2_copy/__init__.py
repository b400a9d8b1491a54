"""Copies the v2 keys of a running Go etcd to the v3 keys in which petcd keeps them.

`source` reads them through the v2 API, `hidden` finds those that listings leave out, and `plan`
turns them into Txns. It may import net, and all that is below that.
"""
