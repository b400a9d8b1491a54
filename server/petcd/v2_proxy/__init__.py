"""`petcd --proxy=on`: etcd's v2 proxy, which is no member and relays HTTP requests to a cluster.

`server` wires it. `member_list` finds the members, `endpoints` says which to try first, and `relay`
passes one request on. It may import member, and all that is below that.
"""
