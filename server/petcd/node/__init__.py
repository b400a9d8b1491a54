"""Drives Raft and the state machine. Its clock, disk and network are handed to it. Internal."""
