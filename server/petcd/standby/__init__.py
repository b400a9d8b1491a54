"""A cluster that follows another, takes over from it, or hands back to it.

Start with `member.py`, which says what each member and the leader do in each state. The states are
in `state/standby.py`, the source is read by `revisions`, and clients' calls are relayed by
`services/guards/relay.py`.

It may import `node`, `revisions` and what lies below. Like `node`, it does no I/O of its own, but
for the scratch file of a snapshot, so the simulation runs it.
"""
