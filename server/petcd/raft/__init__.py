"""Consensus as a pure state machine: no I/O, clock, thread or global randomness. Internal."""
