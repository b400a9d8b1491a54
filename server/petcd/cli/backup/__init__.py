"""`petcd backup`: runs, lists, restores and verifies a continuous backup.

It may import `cli.snapshot`, `cli.ctl`, `cli.daemon`, `cli.console` and the packages below `cli`.
"""
