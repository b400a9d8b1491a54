"""Makes a continuous backup. Start at `job`, which runs the rest.

`recorder` follows the source and gathers the next segment, `writer` commits it, `snapshots` adds
bases and passwords, `pruning` deletes what has expired, and `status` tells how it goes.
"""
