"""What the standby needs from files and from HTTP. `member/source_inspector.py` provides it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from petcd.system.coroutines import Future


@dataclass(frozen=True)
class Certificates:
    """What this member's TLS files say. A refusal is empty if there is none, or no such file."""

    # Why a client that trusts --standby-cacert would refuse --cert-file.
    server_refusal: str
    # Why the client port would refuse --standby-cert.
    client_refusal: str
    # The SANs of --cert-file, as text, and the advertised hosts that they do not cover.
    server_names: str
    uncovered_hosts: tuple[str, ...]
    # By option, the Unix time at which its chain ends.
    expiries_s: Mapping[str, float]


class Inspector(Protocol):
    def certificates(self) -> Certificates:
        """Raises ConfigError if a file cannot be used."""

    def metrics(self, endpoint: str, page: Future[str]) -> None:
        """Fetches /metrics from a member of the source. Fails with an EtcdError, in good time."""

    def v2_notice(self, endpoint: str, copied: bytes | None, notice: Future[str]) -> None:
        """Says what its v2 API holds that would stay behind, if anything. Fails as `metrics` does.

        `copied` is the value of `v2_nodes.COPIED_KEY`, if that exists.
        """
