"""Runs a member in a pod, where an empty one waits for a start ticket. Internal."""
