"""Continuous backup: the stream of revisions, kept in a destination, and restored to any point.

A destination holds lines of history. A line is a chain of numbered records in the clear, each of
which commits one segment and names the base, the passwords and the CA that go with it.
docs/reference/backup-format.md has the details.

`records`, `archive` and `lines` are the format and how it is read. `writing/` makes a backup, and
`restoring/` uses one. It may import `member.restore`, `revisions` and what lies below them.
"""
