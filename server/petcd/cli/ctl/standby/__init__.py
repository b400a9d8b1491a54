"""The parts of `petcd ctl standby`. The commands themselves are in `commands/standby.py`."""
