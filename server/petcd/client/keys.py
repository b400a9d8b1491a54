"""How callers name keys, and what the names become inside a namespace."""

from dataclasses import dataclass

from petcd.api.span import after


def as_bytes(text: str | bytes) -> bytes:
    if isinstance(text, str):
        return text.encode()
    if isinstance(text, bytes):
        return text
    raise TypeError(f"a key or a value is str or bytes, not {type(text).__name__}")


@dataclass(frozen=True)
class Prefix:
    """Every key that starts with `prefix`. `Prefix("")` is all keys."""

    prefix: str | bytes


@dataclass(frozen=True)
class KeyRange:
    """The keys from `start` up to, but without, `end`. An end of None is no bound."""

    start: str | bytes
    end: str | bytes | None = None

    def __post_init__(self) -> None:
        if self.end is not None and as_bytes(self.end) <= (as_bytes(self.start) or b"\0"):
            raise ValueError(f"{self} holds no key: its end must be above its start")


Keys = str | bytes | Prefix | KeyRange


@dataclass(frozen=True)
class Namespace:
    """A prefix that every key has on the wire, and that callers never see."""

    prefix: bytes

    def key(self, key: str | bytes) -> bytes:
        if not (name := as_bytes(key)):
            raise ValueError('a key cannot be empty; for all keys, write Prefix("")')
        return self.prefix + name

    def bounds(self, keys: Keys) -> tuple[bytes, bytes]:
        """Returns etcd's `key` and `range_end`."""
        if isinstance(keys, Prefix):
            start, end = keys.prefix, after(self.prefix + as_bytes(keys.prefix))
        elif isinstance(keys, KeyRange):
            start = keys.start
            end = after(self.prefix) if keys.end is None else self.key(keys.end)
        else:
            return self.key(keys), b""
        return self.key(as_bytes(start) or b"\0"), end or b"\0"

    def strip(self, key: bytes) -> bytes:
        return key[len(self.prefix) :]
