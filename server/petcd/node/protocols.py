"""The clock, threads and network that a node needs. `member` and the simulation provide them."""

from collections.abc import Callable, Mapping, Sequence
from random import Random
from typing import Protocol, TypeVar

from petcd.storage.protocols import SnapshotReader

T = TypeVar("T")


class Runtime(Protocol):
    """Every callback runs on the one loop. An exception in any of them stops the member."""

    @property
    def rng(self) -> Random: ...

    def now_s(self) -> float:
        """The monotonic clock."""

    def unix_s(self) -> float:
        """The wall clock, for times that other processes read too."""

    def soon(self, callback: Callable[[], None]) -> None: ...

    def later(self, delay_s: float, callback: Callable[[], None]) -> None: ...

    def sync(self, work: Callable[[], None], done: Callable[[], None]) -> None:
        """Run `work` on the thread that does nothing but sync the log."""

    def background(self, work: Callable[[], T], done: Callable[[T], None]) -> None:
        """Run `work` off the loop, after all background work given before."""

    def compute(self, work: Callable[[], T], done: Callable[[T], None]) -> None:
        """Run slow `work` that releases the GIL off the loop, beside other such work."""

    def stop(self, cause: Exception) -> None:
        """End the member. No callback runs after this one."""


class Network(Protocol):
    """Links to peers. Any packet may be lost."""

    def connect(self, peers: Mapping[int, Sequence[str]]) -> None:
        """Keep links to these peers, at their URLs, and close all other links."""

    def send(self, peer: int, packet: bytes) -> None: ...

    def linked_for_s(self, peer: int) -> float | None:
        """How long the link to the peer has been up by `Runtime.now_s`, or None if it is down."""

    def send_snapshot(
        self, peer: int, opening: bytes, reader: SnapshotReader, done: Callable[[bool], None]
    ) -> None:
        """Closes the reader, and reports whether the peer now has that state."""
