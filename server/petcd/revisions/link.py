"""What the stream of revisions needs from the network. `dialer` and the simulation provide it."""

from collections.abc import Iterable
from typing import Protocol

from petcd.api.outbound import OutboundCall, Receiver
from petcd.system.coroutines import Future


class Link(Protocol):
    """One connection to one member. It never reconnects, so it reaches one process only."""

    @property
    def usable(self) -> bool: ...

    def start(
        self,
        path: str,
        requests: Iterable[bytes],
        metadata: tuple[tuple[bytes, bytes], ...],
        receiver: Receiver,
    ) -> OutboundCall:
        """Sends all the requests of a call, and then half-closes it."""

    def close(self) -> None:
        """Closes it once the calls on it have ended."""


class Dialer(Protocol):
    def dial(self, endpoint: str, linked: Future[Link]) -> None:
        """Fails with an EtcdError. If `linked` is done by the time of success, closes the link."""

    def credentials(self) -> tuple[str, str] | None:
        """The user and password to sign in with. Raises an EtcdError if they cannot be read."""
