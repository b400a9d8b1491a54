"""Restores a continuous backup. Start at `fetch`.

`plan` finds the base and the segments for a target, `fetch` checks them and copies them to scratch
files, and `replayed` reads those as the one snapshot that the source would have given at that
point. `observed` has the leases and users for it. `outputs` and `verify` use the result.
"""
