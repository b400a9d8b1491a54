"""Keeps the history that the target lacks from being swept, and reads it in whole revisions."""

from collections.abc import Generator
from typing import NamedTuple

from petcd.api.encoding import unframed
from petcd.api.pb.kv_pb2 import KeyValue
from petcd.standby.context import Context
from petcd.standby.hand_back.errors import RESTORE_ANEW, Unfit
from petcd.state.mvcc import layout
from petcd.state.mvcc.layout import LINK_BYTES
from petcd.state.mvcc.store import Store
from petcd.storage.protocols import VERSIONS

# A scan is bounded by rows and not by bytes, and a row may take megabytes.
_SCAN_ROWS = 32
_SLICE_ROWS = 1000
_READ_REVISIONS = 256
_READ_BYTES = 2 << 20


class Change(NamedTuple):
    key: bytes
    # None for a deletion.
    value: bytes | None
    lease: int = 0
    # The mod revision of the version that it replaced, or 0 if the key did not exist.
    replaced: int = 0


class HeldHistory:
    """Every member holds it, since any may become the leader. A compaction still takes effect."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._store: Store | None = None
        # The keys at this revision, and all changes after it, can still be read.
        self._pin = 0

    def update(self) -> None:
        context = self._context
        store = context.store if context.is_handing_back else None
        if not (store or self._store):
            return
        if self._store:
            self._store.pins.remove(self._pin)
        if store:
            held = self._pin if store is self._store else store.compacted
            self._pin = max(held, min(context.record.report.target_revision, store.compacted))
            store.pins.append(self._pin)
        self._store = store

    @property
    def delays_sweep(self) -> bool:
        return self._pin < self._context.store.compacted

    def require(self, revision: int) -> None:
        """Raises Unfit unless a target at this revision can be brought up to date."""
        self.update()
        if any(revision < it.stop for it in self._context.store.skips.ranges):
            raise Unfit(
                "history",
                f"the target is at revision {revision}, and this cluster's revision has jumped "
                f"since, which no write can repeat. {RESTORE_ANEW}",
            )
        if revision < self._pin:
            raise Unfit(
                "history",
                f"the target is at revision {revision}, and this cluster has compacted its "
                f"history up to {self._pin}. Begin the hand-back first, which holds the history, "
                "and then take the snapshot and restore the target",
            )


def read(
    store: Store, after: int, limit: int = _READ_REVISIONS
) -> Generator[None, None, list[list[Change]]]:
    """The changes of some revisions after this one. It stops at one that has none."""
    revisions: list[list[Change]] = []
    start, end = layout.location(after + 1), layout.location(min(after + limit, store.revision) + 1)
    read_bytes = count = 0
    for rows in store.buffer.pages(VERSIONS, start, end, _SCAN_ROWS):
        for location, row in rows:
            if (position := layout.revision_of(location) - after) > len(revisions):
                if read_bytes > _READ_BYTES or position > len(revisions) + 1:
                    return revisions
                revisions.append([])
            kv = KeyValue.FromString(unframed(row, LINK_BYTES))
            value = kv.value if kv.version else None
            revisions[-1].append(Change(kv.key, value, kv.lease, layout.revision_of(row)))
            read_bytes += len(row)
            if (count := count + 1) % _SLICE_ROWS == 0:
                yield
    return revisions
