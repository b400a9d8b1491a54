"""A real source and standby under traffic and faults, judged by the checks of `robustness`."""
