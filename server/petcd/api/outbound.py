"""What the maker of a call to another cluster sees of it, whatever carries the call."""

from typing import Protocol

from petcd.api import errors
from petcd.api.errors import Code, EtcdError


class NotSent(errors.Status):
    """The server has not acted on the call, and never will."""

    def __init__(self, cause: str) -> None:
        super().__init__(Code.UNAVAILABLE, cause)


class Broken(errors.Status):
    """The call was cut short. The server may have acted on it."""

    def __init__(self, cause: str) -> None:
        super().__init__(Code.UNAVAILABLE, cause)


class Receiver(Protocol):
    @property
    def congested(self) -> bool:
        """While this holds, the server is held back. Call `OutboundCall.resume` when it ends."""

    def on_message(self, message: bytes) -> None: ...

    def on_end(self, error: EtcdError | None) -> None: ...


class OutboundCall(Protocol):
    def resume(self) -> None: ...

    def cancel(self) -> None: ...
