"""Commands, signals and exit codes. Internal."""
