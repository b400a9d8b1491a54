"""The way back: feeds a cluster that was restored from our snapshot, and becomes its standby.

Start with `attempt.py`. The other cluster is called the target here, and is `Context.source`.
"""
