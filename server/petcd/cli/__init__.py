"""Commands, signals and exit codes."""
