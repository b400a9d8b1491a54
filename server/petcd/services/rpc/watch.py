"""The Watch service: one stream, many watchers.

Everything for a stream goes out through one queue, in order. That is what makes a progress
response true: it cannot overtake the events that it speaks for.
"""

from collections import Counter
from dataclasses import dataclass
from itertools import count, filterfalse

from petcd.api import enums, errors, tenants
from petcd.api.encoding import varint
from petcd.api.pb.rpc_pb2 import WatchCreateRequest, WatchRequest, WatchResponse
from petcd.api.span import Span
from petcd.config.settings import Config
from petcd.net.call import LONG_MESSAGE_BYTES, Call, Stream
from petcd.node.protocols import Runtime
from petcd.node.replica import Replica
from petcd.node.stats import Stats
from petcd.services.guards.access import Access, StreamCaller
from petcd.services.rpc import compact_rev_key, shared_watches
from petcd.services.rpc.shared_watches import Proofs, Terms
from petcd.state.auth import checks
from petcd.state.auth.rights import EVERYTHING, Rights
from petcd.state.standby import seeding_error
from petcd.state.watch.feed import WatchFeed
from petcd.state.watch.watchers import EventOptions, Watcher

GRPC_OVERHEAD_BYTES = 512 << 10
MAX_TENANT_WATCHES = 10_000

_NO_WATCH = -1
_WATCH_ID, _FRAGMENT = b"\x10", b"\x38\x01"


@dataclass(slots=True)
class _Watch:
    watcher: Watcher
    range_end: bytes
    start_revision: int
    fragment: bool
    progress_notify: bool
    id_field: bytes
    # The name of the tenant that created it, if any.
    tenant: str
    # It is on a tenant's stand-in for `compact_rev_key`, so it needs no right and gets no events.
    stands_in: bool
    quiet: bool = True
    compacted: bool = False


def _reason(error: errors.EtcdError) -> str:
    """Formats the error as Go prints a status, which tells etcd's client to sign in again."""
    code = error.code.name.title().replace("_", "")
    return f"rpc error: code = {code} desc = {error.message}"


@dataclass(eq=False, repr=False)
class WatchStream(Stream):
    _config: Config
    _replica: Replica
    _feed: WatchFeed
    _stats: Stats
    _access: Access
    _notifier: "ProgressNotifier"
    _proofs: Proofs
    # How many watches each tenant has on all streams.
    _watches_by_tenant: Counter[str]
    _call: Call

    def __post_init__(self) -> None:
        self._stats.watch_streams += 1
        self._stream_caller = StreamCaller(self._replica, self._access, self._call)
        # Rights that are known to cover every watch of the stream.
        self._checked_rights: Rights | None = None
        # Only the gRPC proxy sends a proof. See `shared_watches.py`.
        self._proof = self._call.metadata(shared_watches.METADATA.encode())
        self._access.rechecks[self._recheck] = None
        self._watches: dict[int, _Watch] = {}
        self._free_ids = filterfalse(self._watches.__contains__, count())
        self._fragment_bytes = self._config.max_request_bytes + GRPC_OVERHEAD_BYTES

    # The methods of `Stream`, which `net` calls. Events go on after a half-close.

    def on_message(self, message: bytes) -> None:
        request = WatchRequest.FromString(message)
        kind = request.WhichOneof("request_union")
        if kind == "create_request":
            self._create(request.create_request)
        elif kind == "cancel_request":
            self._cancel(request.cancel_request.watch_id)
        elif kind == "progress_request":
            watches = self._watches.values()
            if watches and all(map(self._is_synced, watches)):
                self._respond(WatchResponse(watch_id=_NO_WATCH))

    def on_writable(self) -> None:
        self._feed.resume()

    def on_end(self) -> None:
        self._notifier.remove(self)
        del self._access.rechecks[self._recheck]
        self._stats.watch_streams -= 1
        for watch in self._watches.values():
            self._remove(watch)
        self._watches.clear()

    def _remove(self, watch: _Watch) -> None:
        self._stats.watchers -= 1
        self._watches_by_tenant[watch.tenant] -= 1
        self._feed.remove(watch.watcher)

    def _create(self, request: WatchCreateRequest) -> None:
        if self._replica.machine.standby.is_seeding:
            raise seeding_error()
        span = Span.of(request.key or b"\0", request.range_end)
        if reason := self._refusal(request, span):
            self._respond(
                WatchResponse(watch_id=_NO_WATCH, created=True, canceled=True, cancel_reason=reason)
            )
            return
        watch_id = request.watch_id or next(self._free_ids)
        rights = self._stream_caller.rights()
        stands_in = compact_rev_key.stands_in(rights, request.key, request.range_end)
        terms = self._terms(span, stands_in) if self._proof else ""
        self._respond(WatchResponse(watch_id=watch_id, created=True, cancel_reason=terms))
        if self._call.ended:
            return
        options = EventOptions(
            prev_kv=request.prev_kv,
            puts=not stands_in and request.NOPUT not in request.filters,
            deletes=not stands_in and request.NODELETE not in request.filters,
        )
        first = request.start_revision or self._replica.machine.store.revision + 1
        watcher = Watcher(watch_id, self, span, options, first)
        self._watches[watch_id] = _Watch(
            watcher,
            request.range_end,
            request.start_revision,
            request.fragment,
            request.progress_notify,
            id_field=_WATCH_ID + varint(watch_id),
            tenant=rights.tenant,
            stands_in=stands_in,
        )
        if request.progress_notify:
            self._notifier.add(self)
        self._stats.watchers += 1
        self._watches_by_tenant[rights.tenant] += 1
        store = self._replica.machine.store
        if went_on_at := store.skips.end_of(first):
            self.on_compacted(watcher, max(went_on_at, store.compacted))
        else:
            self._feed.add(watcher)

    def _refusal(self, request: WatchCreateRequest, span: Span) -> str:
        if request.start_revision < 0:
            return errors.Compacted.message
        try:
            enums.require_known(request, "filters")
            rights = self._rights_to_create(span)
            if not compact_rev_key.stands_in(rights, request.key, request.range_end):
                checks.require(rights.read, span.start, request.range_end)
            if rights.tenant and self._watches_by_tenant[rights.tenant] >= MAX_TENANT_WATCHES:
                raise tenants.too_many(MAX_TENANT_WATCHES, "watches")
        except errors.EtcdError as error:
            return _reason(error)
        if rights is not self._checked_rights:
            self._checked_rights = None if self._watches else rights
        if span.is_empty:
            return "mvcc: watcher range is empty"
        if request.watch_id and request.watch_id in self._watches:
            return "mvcc: duplicate watch ID provided on the WatchStream"
        return ""

    def _rights_to_create(self, span: Span) -> Rights:
        if not self._replica.machine.auth.enabled:
            return EVERYTHING
        stream_caller, proven = self._stream_caller, None
        if self._proof and stream_caller.has_token:
            # A proof counts for its own span only. For any other, the token is read again.
            stream_caller.known = proven = self._proofs.caller_of(self._proof, span)
        if not proven:
            # A new watch needs a token that is good now.
            self._access.rights(self._call)
        return stream_caller.rights()

    def _terms(self, span: Span, stands_in: bool) -> str:
        stream_caller = self._stream_caller
        proof = (
            self._proofs.issue(stream_caller.known, span)
            if stream_caller.known and stream_caller.has_token
            else ""
        )
        # The proxy must not feed a stand-in from a watch on the real key, nor the reverse.
        group = f"{self._access.recheck_count}{'-stand-in' if stands_in else ''}"
        return str(Terms(group, proof))

    def _recheck(self, published_revision: int) -> None:
        if self._proof:
            for watch_id, watch in list(self._watches.items()):
                reached = published_revision if self._is_synced(watch) else 0
                self._cancel(watch_id, shared_watches.RECHECK, reached)
            return
        if not self._watches:
            return
        try:
            rights = self._stream_caller.rights()
        except errors.EtcdError as error:
            for watch_id in list(self._watches):
                self._cancel(watch_id, _reason(error))
            return
        checked, self._checked_rights = self._checked_rights, rights
        # Most changes concern other users, and a stream can have very many watches.
        if checked and checked.grants == rights.grants:
            return
        for watch_id, watch in list(self._watches.items()):
            if not (
                watch.stands_in or rights.read.covers(watch.watcher.span.start, watch.range_end)
            ):
                self._cancel(watch_id, _reason(errors.PermissionDenied()))

    def _cancel(self, watch_id: int, reason: str = "", revision: int | None = None) -> None:
        if watch := self._watches.pop(watch_id, None):
            self._remove(watch)
            header = (
                self._replica.header() if revision is None else self._replica.headers.at(revision)
            )
            response = WatchResponse(watch_id=watch_id, canceled=True, cancel_reason=reason)
            self._call.send(header + response.SerializeToString())

    def _is_synced(self, watch: _Watch) -> bool:
        return (
            not watch.compacted
            and not self._feed.is_unsynced(watch.watcher)
            and watch.start_revision <= self._replica.machine.store.revision
        )

    def _respond(self, response: WatchResponse) -> None:
        self._call.send(self._replica.header() + response.SerializeToString())

    def notify_progress(self, *, only_quiet: bool = True) -> None:
        for watch in list(self._watches.values()):
            if (
                watch.progress_notify
                and (watch.quiet or not only_quiet)
                and self._is_synced(watch)
                and not self.congested
            ):
                self._respond(WatchResponse(watch_id=watch.watcher.id))
            watch.quiet = True

    # The methods of `EventSink`, which `WatchFeed` calls

    @property
    def congested(self) -> bool:
        return self._call.congested

    def deliver(self, watcher: Watcher, events: list[bytes]) -> None:
        watch = self._watches.get(watcher.id)
        if watch is None:
            return
        watch.quiet = False
        parts = [self._replica.header(), watch.id_field]
        size_bytes = empty_bytes = len(parts[0]) + len(parts[1])
        if not watch.fragment or size_bytes + sum(map(len, events)) < self._fragment_bytes:
            self._send(parts + events)
            return
        for event in events:
            if size_bytes + len(event) >= self._fragment_bytes and size_bytes > empty_bytes:
                self._send([*parts, _FRAGMENT])
                del parts[2:]
                size_bytes = empty_bytes
            parts.append(event)
            size_bytes += len(event)
        self._send(parts)

    def _send(self, parts: list[bytes]) -> None:
        if sum(map(len, parts)) < LONG_MESSAGE_BYTES:
            self._call.send(b"".join(parts))
        else:
            self._call.send_parts(parts)

    def on_compacted(self, watcher: Watcher, compacted: int) -> None:
        if watch := self._watches.get(watcher.id):
            watch.compacted = True
            response = WatchResponse(watch_id=watcher.id, canceled=True, compact_revision=compacted)
            self._call.send(self._replica.headers.at(0) + response.SerializeToString())

    def on_interrupted(self, watcher: Watcher) -> None:
        """A client resumes after Unavailable, and then learns whether its revision is compacted."""
        message = "petcd: the standby has jumped over revisions; resume the watch"
        self._call.fail(errors.Status(errors.Code.UNAVAILABLE, message))


class ProgressNotifier:
    """Sends progress notifications on each stream that wants them, at an interval with jitter."""

    def __init__(self, runtime: Runtime, interval_s: float) -> None:
        self._runtime = runtime
        self._interval_s = interval_s
        # When each stream is next due, and its period. A timer for each would outlive its stream.
        self._due: dict[WatchStream, tuple[float, float]] = {}
        self._runtime.soon(self._notify)

    def add(self, stream: WatchStream) -> None:
        if stream not in self._due:
            period_s = self._interval_s * (1 + self._runtime.rng.random() / 10)
            self._due[stream] = (self._runtime.now_s() + period_s, period_s)

    def remove(self, stream: WatchStream) -> None:
        self._due.pop(stream, None)

    def notify_all(self) -> None:
        """Lets quiet watches move to another cluster, which may have less history than this one."""
        for stream in list(self._due):
            stream.notify_progress(only_quiet=False)

    def _notify(self) -> None:
        self._runtime.later(min(self._interval_s / 10, 1.0), self._notify)
        now_s = self._runtime.now_s()
        for stream, (due_s, period_s) in list(self._due.items()):
            if due_s <= now_s:
                self._due[stream] = (max(due_s + period_s, now_s), period_s)
                stream.notify_progress()
