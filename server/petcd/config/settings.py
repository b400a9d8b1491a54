"""`Config`: the settings in effect, typed, with every default resolved."""

from dataclasses import dataclass, field

from petcd.config import durations, options
from petcd.config.options import CompactionMode, ProxyMode


@dataclass(frozen=True, kw_only=True)
class Config(
    options.Gates,
    options.ProcessOptions,
    options.StandbyOptions,
    options.OwnOptions,
    options.ProxyOptions,
    options.DiscoveryOptions,
    options.LogOptions,
    options.AuthOptions,
    options.TlsOptions,
    options.ListenerOptions,
    options.RaftOptions,
    options.MemberOptions,
):
    """One field for each row of the option table. `Config()` holds the defaults."""

    #: The warnings from loading, for the caller to log once logging is set up.
    warnings: tuple[str, ...] = field(default=(), compare=False)
    #: Set by `petcd launch` alone: a token that is derived from the peer key signs in as root.
    peer_key_is_root: bool = False
    #: Set by `petcd launch` alone: MemberList gives a caller outside Kubernetes the URL it dialled.
    lists_dialled_url: bool = False

    @property
    def is_proxy(self) -> bool:
        return self.proxy is not ProxyMode.OFF

    @property
    def falls_back_to_proxy(self) -> bool:
        return bool(self.discovery) and self.discovery_fallback == "proxy"

    @property
    def quota_bytes(self) -> int | None:
        """None if the quota is off."""
        return None if self.quota_backend_bytes < 0 else self.quota_backend_bytes

    @property
    def retention_s(self) -> float:
        """The age of history that periodic compaction keeps; 0 unless that mode is on."""
        periodic = self.auto_compaction_mode is CompactionMode.PERIODIC
        return self.retention / durations.NS_PER_S if periodic else 0.0

    @property
    def retention_revisions(self) -> int:
        """The revisions that compaction by revision keeps; 0 unless that mode is on."""
        return self.retention if self.auto_compaction_mode is CompactionMode.REVISION else 0

    @property
    def retention(self) -> int:
        """Nanoseconds or revisions, by mode: etcd holds, and logs, both as one number."""
        text = self.auto_compaction_retention.removeprefix("+")
        if not text.isdecimal():
            return durations.parse_ns(text)
        periodic = self.auto_compaction_mode is CompactionMode.PERIODIC
        return durations.parse_ns(text + ("h" if periodic else "ns"))
