"""Closes open connections whose certificate has since expired, been revoked or lost its CA."""

import asyncio
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from petcd.net.tls.rules import VerifyRules
from petcd.net.x509.alerts import Rejected
from petcd.net.x509.certificate import Certificate

_POLL_S = 1.0
_SLICE_S = 0.005
# This long before its certificate expires, a client is asked to connect anew. One that has renewed
# files by then loses no request when the old connection is closed.
_NOTICE_S = 10.0
# Connections between servers are closed one at a time, this far apart, so that each is dialled
# again before the next goes. A member that lost them all at once would call an election.
_BETWEEN_PEERS_S = 0.25


@dataclass
class PresentedChain:
    """The certificates that one connection presented, and the rules that they last passed."""

    presented: Sequence[Certificate]
    host: str | None
    rules: VerifyRules | None = None
    expires_s: float = math.inf
    # It is called once, shortly before the chain expires.
    give_notice: Callable[[], None] | None = None

    def check(self, rules: VerifyRules, now_s: float | None) -> None:
        """Raises Rejected."""
        chain = rules.check(self.presented, self.host, now_s)
        self.rules, self.expires_s = rules, min(each.not_after_s for each in chain)


class CertificateRechecks:
    def __init__(self, current_rules: Callable[[], VerifyRules], *, between_servers: bool) -> None:
        """With `between_servers`, as for peers and the proxy, expiry closes no connection.

        Their certificates are often issued together, so it would stop all service in one instant.
        """
        self._current_rules = current_rules
        self._between_servers = between_servers
        self._open: dict[Callable[[str], None], PresentedChain] = {}
        self._rules: VerifyRules | None = None
        self._timer: asyncio.TimerHandle | None = None

    def add(self, end: Callable[[str], None], chain: PresentedChain) -> None:
        """`end` is called with the cause if the chain stops passing."""
        self._open[end] = chain
        if time.time() > chain.expires_s - _NOTICE_S:
            # This client has no newer certificate, and would come back with the same each time.
            chain.give_notice = None
        if not self._timer:
            self._poll_after(_POLL_S)

    def discard(self, end: Callable[[str], None]) -> None:
        self._open.pop(end, None)
        if self._timer and not self._open:
            self._timer.cancel()
            self._timer = None

    def _poll_after(self, delay_s: float) -> None:
        self._timer = asyncio.get_running_loop().call_later(delay_s, self._poll)

    def _poll(self) -> None:
        delay_s = _POLL_S
        try:
            earlier, self._rules = self._rules, self._current_rules()
            # New rules count from their second poll on, since a half-written file may lack a CA.
            if self._rules is earlier:
                delay_s = self._check_some(self._rules)
        finally:
            self._poll_after(delay_s)

    def _check_some(self, rules: VerifyRules) -> float:
        """Checks connections for up to `_SLICE_S`, and returns the delay until the next poll."""
        now_s, began_s = None if self._between_servers else time.time(), time.monotonic()
        for end, chain in list(self._open.items()):
            if chain.give_notice and now_s and now_s > chain.expires_s - _NOTICE_S:
                give_notice, chain.give_notice = chain.give_notice, None
                give_notice()
            if chain.rules is rules and (now_s is None or now_s <= chain.expires_s):
                continue
            try:
                chain.check(rules, now_s)
            except Rejected as error:
                del self._open[end]
                end(str(error))
                if self._between_servers:
                    return _BETWEEN_PEERS_S
            if time.monotonic() - began_s > _SLICE_S:
                return 0.0
        return _POLL_S
