"""What `petcd backup run` is told."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Settings:
    endpoints: tuple[str, ...]
    retention_s: float
    #: While the source changes, segments are this far apart.
    interval_s: float
    #: Gives the CA's certificates and key in PEM, as its files are now.
    ca: Callable[[], bytes] | None = None
