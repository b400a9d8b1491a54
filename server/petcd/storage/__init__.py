"""The data directory: the Raft log, the state and snapshots of it. Internal."""
