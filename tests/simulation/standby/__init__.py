"""A source and its standby on one clock, under the faults and the checks of the parent package.

simulate.py runs one seed, and plan.py draws what that seed does.

The fakes    links.py joins the two clusters of pair.py
The clients  clients.py; administrator.py promotes, aborts, swaps roles and hands back
The faults   faults.py; disasters.py loses or restores the source
The checks   those of the parent package, and recovery.py at the end
"""
