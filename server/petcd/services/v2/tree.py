"""Reads the v2 nodes in this member's store, at one revision. It checks no rights."""

from collections.abc import Generator
from dataclasses import dataclass

from petcd.api import errors
from petcd.api.encoding import MAX_RESPONSE_BYTES, unframed
from petcd.api.pb.kv_pb2 import KeyValue
from petcd.api.span import Span
from petcd.formats import v2_nodes
from petcd.node.replica import Replica
from petcd.services.v2.errors import KeysError, Reason
from petcd.services.v2.exchange import to_json
from petcd.services.v2.nodes import ROOT, Node, path_text
from petcd.state import slices
from petcd.state.auth.rights import Coverage
from petcd.state.mvcc.store import Store
from petcd.state.standby import seeding_error
from petcd.storage.protocols import Row

_PAGE_KEYS = 50
# Turning a node into JSON takes about as long as a Range takes for this many keys.
EFFORT_PER_NODE = 3


def covers(coverage: Coverage, key: bytes) -> bool:
    return coverage.covers(key, v2_nodes.end_of(key))


@dataclass(frozen=True)
class Tree:
    store: Store
    revision: int

    @classmethod
    def now(cls, replica: Replica) -> "Tree":
        """Do not keep it across an `await`: a compaction or a snapshot may come between."""
        if replica.machine.standby.is_seeding:
            raise seeding_error()
        return cls(replica.machine.store, replica.machine.store.revision)

    def kv(self, key: bytes) -> KeyValue | None:
        record = self.store.record(key, self.revision)
        return self.kv_of(record) if record else None

    def kv_of(self, record: bytes) -> KeyValue:
        return KeyValue.FromString(unframed(self.store.field(record)))

    def find(self, key: bytes) -> Node | None:
        if key == ROOT.key:
            return ROOT
        if (kv := self.kv(key)) is None:
            return None
        if node := Node.of(kv):
            return node
        cause = f"{path_text(key)} is not stored in version {v2_nodes.VERSION} of the v2 layout"
        raise KeysError(Reason.RAFT_INTERNAL, f"{cause}; delete its v3 key, or run a newer petcd")

    def error(self, reason: Reason, key: bytes) -> KeysError:
        return KeysError(reason, path_text(key), self.revision)

    def path_to(self, key: bytes) -> tuple[Node, list[bytes]]:
        """The lowest directory above a node that is absent, and the parents that are missing."""
        lowest, missing = ROOT, []
        for parent in v2_nodes.parents_of(key):
            if (found := self.find(parent)) is None:
                missing.append(parent)
            elif found.is_dir:
                lowest = found
            else:
                raise self.error(Reason.NOT_DIRECTORY, parent)
        return lowest, missing

    def require(self, key: bytes, readable: Coverage) -> Node:
        """The error names the first missing parent that the caller may read, or else the node."""
        if node := self.find(key):
            return node
        missing = (it for it in self.path_to(key)[1] if covers(readable, it))
        raise self.error(Reason.KEY_NOT_FOUND, next(missing, key))

    def has_children(self, key: bytes) -> bool:
        below = v2_nodes.ranges_below(key)
        return any(self.store.page(Span(*it), self.revision, 1)[0] for it in below)

    def expiration_ns(self, node: Node) -> int:
        """It is 0 if whoever gave a directory its TTL has not shown the right to all below it."""
        if node.stored.needs_ttl_proof:
            proof = self.kv(v2_nodes.ttl_proof_of(node.key))
            if not proof or proof.mod_revision != node.modified_index:
                return 0
        return node.stored.expiration_ns

    def children(self, key: bytes) -> Generator[None, None, list[Row]]:
        """By name, and without the hidden ones. It skips what lies further down."""
        found: list[Row] = []
        start: bytes | None = key + b"\0"
        while start and v2_nodes.depth_of(key) < v2_nodes.MAX_DEPTH:
            page, start = self.store.page(
                Span(start, v2_nodes.end_of(key)), self.revision, _PAGE_KEYS
            )
            for row in page:
                name, slash, below = row[0][len(key) :].partition(b"/")
                if name and slash and not below and not name.startswith(b"_"):
                    found.append((name, row[1]))
            if start and slash:
                start = v2_nodes.end_of(key + name + slash)
            if self.store.slice_exhausted():
                yield
        return (yield from slices.sort(found))


class Listing:
    """The answer to a GET, made in slices."""

    def __init__(self, tree: Tree, now_ns: int, *, recursive: bool) -> None:
        self._tree = tree
        self._now_ns = now_ns
        self._recursive = recursive
        self._parts: list[bytes] = []
        self._size_bytes = 0
        # What has been added since the last of `_parts`.
        self._pieces = [b'{"action":"get","node":']

    def of(self, node: Node) -> slices.Sliced:
        yield from self._add(node, with_children=True)
        return [*self._parts, b"".join([*self._pieces, b"}\n"])]

    def _add(self, node: Node, *, with_children: bool) -> Generator[None, None, None]:
        tree, pieces = self._tree, self._pieces
        pieces.append(to_json(node.document(self._now_ns))[:-1])
        children = (yield from tree.children(node.key)) if node.is_dir and with_children else []
        listed = False
        for _, record in children:
            if child := Node.of(tree.kv_of(record)):
                pieces.append(b"," if listed else b',"nodes":[')
                listed = True
                yield from self._add(child, with_children=self._recursive)
            tree.store.effort += EFFORT_PER_NODE
            if tree.store.slice_exhausted():
                self._close_part()
                yield
        pieces.append(b"]}" if listed else b"}")

    def _close_part(self) -> None:
        self._parts.append(b"".join(self._pieces))
        self._pieces.clear()
        self._size_bytes += len(self._parts[-1])
        if self._size_bytes > MAX_RESPONSE_BYTES:
            way_out = "list a smaller directory"
            raise errors.response_too_long(self._size_bytes, MAX_RESPONSE_BYTES, way_out)
