"""A client's Watch stream: its IDs, the order of its answers, and its progress requests."""

import asyncio
from collections import deque
from dataclasses import dataclass

from petcd.api import errors
from petcd.api.pb import rpc_pb2 as pb
from petcd.net.call import Call
from petcd.proxy.callers import credentials_of
from petcd.proxy.feeds import Feeds, Watch
from petcd.proxy.link import Lost
from petcd.proxy.outbox import Outbox

MAX_WAITING_BYTES = 16 << 20
"""Of the requests that wait for their turn on one stream."""

_REQUEST_OVERHEAD_BYTES = 100
_NO_WATCH = -1
_DUPLICATE = "mvcc: duplicate watch ID provided on the WatchStream"
# Feeds answer one by one, and events may pass between their answers.
_PROGRESS_ROUNDS = 20


@dataclass(frozen=True, slots=True)
class _Entry:
    id: int
    id_field: bytes
    start_revision: int


class WatchStream:
    def __init__(self, feeds: Feeds, call: Call) -> None:
        self.credentials = credentials_of(call)
        self._feeds = feeds
        self._call = call
        self._outbox = Outbox(call, self._on_room)
        self._requests: deque[bytes] = deque()
        self._waiting_bytes = 0
        # Clients pair creates with answers by their order, so all else waits for this one.
        self._creating: tuple[Watch, pb.WatchCreateRequest] | None = None
        self._by_id: dict[int, Watch] = {}
        self._entries: dict[Watch, _Entry] = {}
        self._next_id = 0
        self._dropped: dict[Watch, None] = {}
        self._unconfirmed: set[Watch] = set()
        self._rounds_left = 0
        # The highest revision that the client may have been told of. Progress never goes below it.
        self._told = 0
        self._was_full = False

    # From the client

    def on_message(self, message: bytes) -> None:
        pb.WatchRequest.FromString(message)
        self._waiting_bytes += len(message) + _REQUEST_OVERHEAD_BYTES
        if self._waiting_bytes > MAX_WAITING_BYTES:
            raise errors.RequestTooManyRequests
        self._requests.append(message)
        self._take_requests()

    def on_half_close(self) -> None:
        """Events keep flowing."""

    def on_writable(self) -> None:
        self._outbox.drain()

    def on_end(self) -> None:
        if self._creating:
            self._creating[0].leave()
        for watch in self._entries:
            watch.leave()

    def _take_requests(self) -> None:
        while self._requests and not (self._creating or self.full or self._call.ended):
            message = self._requests.popleft()
            self._waiting_bytes -= len(message) + _REQUEST_OVERHEAD_BYTES
            request = pb.WatchRequest.FromString(message)
            match request.WhichOneof("request_union"):
                case "create_request":
                    self._create(request.create_request)
                case "cancel_request":
                    self._cancel(request.cancel_request.watch_id)
                case "progress_request":
                    self._request_progress()

    def _create(self, request: pb.WatchCreateRequest) -> None:
        self._feeds.namespace.enter(request)
        watch = Watch.of(self, request)
        self._creating = (watch, request)
        self._feeds.open([watch])

    def _cancel(self, watch_id: int) -> None:
        if watch := self._by_id.pop(watch_id, None):
            watch.leave()
            del self._entries[watch]
            self._dropped.pop(watch, None)
            header = self._feeds.upstream.newest
            self._send(pb.WatchResponse(header=header, watch_id=watch_id, canceled=True))
            self.confirmed(watch)

    def _on_room(self) -> None:
        if self._was_full and not self._call.ended:
            self._was_full = False
            for watch in self._entries:
                if watch.feed:
                    watch.feed.resume()
            dropped, self._dropped = self._dropped, {}
            self._feeds.open(dropped)
            self._take_requests()

    def _send(self, response: pb.WatchResponse) -> None:
        self._outbox.send(response.SerializeToString())

    # From the feeds: see `Subscriber`.

    @property
    def full(self) -> bool:
        self._was_full = self._was_full or self._outbox.full
        return self._was_full

    def deliver(self, watch: Watch, body: bytes, revision: int) -> None:
        self._told = max(self._told, revision)
        self._outbox.send(body, self._entries[watch].id_field)

    def opened(self, watch: Watch, response: pb.WatchResponse) -> None:
        if self._creating and self._creating[0] is watch:
            request, self._creating = self._creating[1], None
            self._answer_create(watch, request, response)
            asyncio.get_running_loop().call_soon(self._take_requests)
        elif response.canceled and errors.PermissionDenied.message in response.cancel_reason:
            self.ended(watch, response)
        elif response.canceled:
            # Its token has run out. A client signs in again for a new stream, and resumes there.
            self.fail(Lost(f"grpc-proxy: cannot resume a watch: {response.cancel_reason}"))
        elif response.header.revision < self._told:
            # The cluster may have been restored, and would use the same revisions again.
            self.fail(Lost("grpc-proxy: cannot resume a watch: the member's revision is lower"))

    def _answer_create(
        self, watch: Watch, request: pb.WatchCreateRequest, response: pb.WatchResponse
    ) -> None:
        answer = pb.WatchResponse(header=response.header, created=True)
        if response.canceled or (request.watch_id and request.watch_id in self._by_id):
            watch.leave()
            answer.watch_id, answer.canceled = _NO_WATCH, True
            answer.cancel_reason = response.cancel_reason if response.canceled else _DUPLICATE
        else:
            watch_id = answer.watch_id = request.watch_id or self._free_id()
            id_field = pb.WatchResponse(watch_id=watch_id).SerializeToString()
            self._by_id[watch_id] = watch
            self._entries[watch] = _Entry(watch_id, id_field, request.start_revision)
            self._told = max(self._told, response.header.revision)
            if self._unconfirmed:
                # The answer that is under way will speak for this watch too.
                self._ask([watch])
        self._send(answer)

    def _free_id(self) -> int:
        while self._next_id in self._by_id:
            self._next_id += 1
        self._next_id += 1
        return self._next_id - 1

    def ended(self, watch: Watch, response: pb.WatchResponse) -> None:
        """As at a member, its ID stays taken until the client cancels it."""
        self._send(
            pb.WatchResponse(
                header=response.header,
                watch_id=self._entries[watch].id,
                canceled=True,
                compact_revision=response.compact_revision,
                cancel_reason=response.cancel_reason,
            )
        )

    def dropped(self, watch: Watch) -> None:
        self._dropped[watch] = None

    def fail(self, error: errors.EtcdError) -> None:
        self._call.fail(error)

    # Progress

    def _request_progress(self) -> None:
        self._told = max(self._told, self._feeds.upstream.newest.revision)
        self._rounds_left = _PROGRESS_ROUNDS
        # Starting afresh each time, a client that asks often might never be answered.
        self._ask(list(self._unconfirmed or self._entries))

    def _ask(self, watches: list[Watch]) -> None:
        self._unconfirmed.update(watches)
        for watch in watches:
            watch.asking = True
            if watch.feed:
                watch.feed.ask(watch)

    def confirmed(self, watch: Watch) -> None:
        watch.asking = False
        if watch in self._unconfirmed:
            self._unconfirmed.remove(watch)
            if self._entries and not self._unconfirmed:
                self._answer_progress()

    def _answer_progress(self) -> None:
        """With a revision that every watch has reached, and that none has been sent more than."""
        revision = min(watch.complete_to for watch in self._entries)
        if revision >= self._told:
            if any(entry.start_revision > revision for entry in self._entries.values()):
                return
            header = pb.ResponseHeader()
            header.CopyFrom(self._feeds.upstream.newest)
            header.revision = self._told = revision
            self._send(pb.WatchResponse(header=header, watch_id=_NO_WATCH))
        elif self._rounds_left:
            self._rounds_left -= 1
            self._ask([watch for watch in self._entries if watch.complete_to < self._told])
