"""What one round of one row yields."""

from dataclasses import dataclass


class Invalid(Exception):
    """The round did not do the work that it was to measure, so it has no figure."""


@dataclass(frozen=True)
class Sample:
    per_s: float
    cpu_us: float
    """Per request, of all members together."""
    peak_rss_bytes: int
    """Of the largest member."""
    generator_cores: float
    """Near 1, the load generator is the limit and not the server."""
