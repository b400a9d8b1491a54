"""Whole members, running the production code on a fake clock, network and disk, from one seed.

simulate.py runs one seed, and plan.py draws what that seed does.

The fakes    clock.py, network.py and disk.py; cluster.py starts members on them
The clients  traffic/, through clients.py and calls.py
The faults   faults.py, membership.py and disasters.py
The checks   checks.py lists them: safety.py after each step, history.py and recovery.py at the end
Coverage     rare.py counts the rare paths, and run.py sums them up over many seeds
Two clusters standby/ runs a source and its standby on the same fakes
"""
