"""A v2 node and an event on it, and their JSON."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self

from petcd.api.pb.kv_pb2 import KeyValue
from petcd.config.durations import NS_PER_S
from petcd.formats import v2_nodes
from petcd.formats.v2_nodes import Action, Stored

Document = dict[str, object]


def text_of(data: bytes) -> str:
    """JSON cannot carry bytes that are not UTF-8. As in etcd, they are stored, and not shown."""
    return data.decode(errors="replace")


def path_text(key: bytes) -> str:
    return text_of(v2_nodes.path_of(key))


def timestamp(unix_ns: int) -> str:
    seconds, fraction_ns = divmod(unix_ns, NS_PER_S)
    fraction = f".{fraction_ns:09d}".rstrip("0").removesuffix(".")
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%S}{fraction}Z"


@dataclass(frozen=True, slots=True)
class Node:
    key: bytes
    stored: Stored
    modified_index: int

    @classmethod
    def of(cls, kv: KeyValue) -> Self | None:
        """None for a key that a v3 client has put under the prefix, and that is no node."""
        stored = v2_nodes.decode(kv.value) if kv.key.endswith(b"/") else None
        return cls(kv.key, stored, kv.mod_revision) if stored and kv.key != ROOT.key else None

    @property
    def is_dir(self) -> bool:
        return self.stored.value is None

    @property
    def created_index(self) -> int:
        return self.stored.created_index or self.modified_index

    @property
    def value_index(self) -> int:
        return self.stored.value_index or self.modified_index

    def document(self, now_ns: int) -> Document:
        if self is ROOT:
            return {"dir": True}
        value, expiration_ns = self.stored.value, self.stored.expiration_ns
        fields: Document = {"key": path_text(self.key)}
        fields |= {"dir": True} if value is None else {"value": text_of(value)}
        if expiration_ns:
            fields["expiration"] = timestamp(expiration_ns)
            if expiration_ns > now_ns:
                fields["ttl"] = -((now_ns - expiration_ns) // NS_PER_S)
        return fields | {"modifiedIndex": self.modified_index, "createdIndex": self.created_index}


ROOT = Node(v2_nodes.ROOT, Stored(None), 0)


@dataclass(frozen=True)
class Event:
    action: Action
    key: bytes
    index: int
    # The node afterwards, unless it was removed; and before, unless it is new.
    node: Node | None
    previous: Node | None

    @property
    def creates(self) -> bool:
        return self.action is Action.CREATE or (self.action is Action.SET and not self.previous)

    def document(self, now_ns: int) -> Document:
        node = self.node.document(now_ns) if self.node else self._removed()
        previous = {"prevNode": self.previous.document(now_ns)} if self.previous else {}
        return {"action": self.action, "node": node, **previous}

    def _removed(self) -> Document:
        fields: Document = {"key": path_text(self.key)}
        if self.previous and self.previous.is_dir:
            fields["dir"] = True
        fields["modifiedIndex"] = self.index
        if self.previous:
            fields["createdIndex"] = self.previous.created_index
        return fields
