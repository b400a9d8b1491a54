"""Simple tokens are issued through the log, kept in memory, and expire when unused."""

from collections.abc import Callable
from random import Random
from string import ascii_letters


def make_token(rng: Random) -> str:
    # Go etcd waits until it has applied the entry whose index follows the dot. With a real index, a
    # client that brings its token to another cluster would hang there, and not sign in again.
    return "".join(rng.choices(ascii_letters, k=16)) + ".1"


class SimpleTokens:
    def __init__(self, ttl_s: float, now_s: Callable[[], float]) -> None:
        self._ttl_s = ttl_s
        self._now_s = now_s
        # The user and the deadline of each token, in the order of the deadlines.
        self._tokens: dict[bytes, tuple[str, float]] = {}

    def apply(self, sessions: list[tuple[str, str | None]]) -> None:
        for user, token in sessions:
            if token is None:
                self._tokens = {key: it for key, it in self._tokens.items() if it[0] != user}
            else:
                self._tokens[token.encode()] = (user, self._now_s() + self._ttl_s)

    def clear(self) -> None:
        self._tokens.clear()

    def user_of(self, token: bytes) -> str | None:
        user, deadline_s = self._tokens.pop(token, ("", 0))
        now_s = self._now_s()
        if not user or deadline_s <= now_s:
            return None
        self._tokens[token] = (user, now_s + self._ttl_s)
        return user

    def expire(self) -> None:
        now_s = self._now_s()
        while self._tokens and self._tokens[oldest := next(iter(self._tokens))][1] <= now_s:
            del self._tokens[oldest]
