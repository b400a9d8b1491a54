"""Backups and restores, by Jobs, which alone touch snapshots and storage. Internal."""
