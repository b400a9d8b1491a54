"""Counts the calls of one method, in plain numbers that metrics read when they are scraped."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from math import inf
from typing import Protocol

from petcd.api.errors import Code
from petcd.state.stats import Timings


class EndedCall(Protocol):
    def metadata(self, name: bytes) -> bytes | None: ...


Observer = Callable[[EndedCall, Code, float], None]
"""Is called when a call has ended, with its status and the seconds that it took."""


@dataclass(eq=False, slots=True)
class Meter:
    started: int = 0
    # How long the calls took, by their outcome.
    successes: Timings = field(default_factory=Timings)
    failures: Timings = field(default_factory=Timings)
    failed: Counter[Code] = field(default_factory=Counter)
    received_bytes: int = 0
    sent_bytes: int = 0
    # These two count messages. Only those of streaming calls are sure to be counted.
    received: int = 0
    sent: int = 0
    # No observer wants a call that is quicker than this, so most calls skip `end`.
    notable_s: float = inf
    _observers: list[tuple[float, Observer]] = field(default_factory=list)

    @property
    def succeeded(self) -> int:
        return sum(self.successes.counts)

    def observe(self, observer: Observer, *, from_s: float = -inf) -> None:
        """Report to `observer` each call that takes at least `from_s`."""
        self._observers.append((from_s, observer))
        self.notable_s = min(self.notable_s, from_s)

    def end(self, call: EndedCall, code: Code, took_s: float) -> None:
        if code:
            self.failed[code] += 1
        (self.failures if code else self.successes).observe(took_s)
        for from_s, observer in self._observers:
            if took_s >= from_s:
                observer(call, code, took_s)
