"""One watch stream, read so that timing and batching make no difference to what it reports."""

import time
from collections import defaultdict

from petcd.api.pb import rpc_pb2 as pb
from tests.harness.waiting import PATIENCE_S

_ASK_AGAIN_S = 0.01


class Watches:
    def __init__(self, stream):
        self._stream = stream
        self._starts = {}  # watch ID -> start revision
        self._doomed = set()  # started below the compaction, and not yet told so
        self._events = defaultdict(list)
        self._compacted = {}

    def _next(self, timeout_s=PATIENCE_S):
        response = self._stream.receive(timeout_s)
        self._events[response.watch_id] += response.events
        if response.compact_revision:
            self._doomed.discard(response.watch_id)
            self._compacted[response.watch_id] = response
        return response

    def create(self, request, compacted):
        self._stream.send(request)
        start = request.create_request.start_revision
        while not (response := self._next()).created:
            pass
        if not response.canceled:
            self._starts[response.watch_id] = start
            if 0 < start < compacted:
                self._doomed.add(response.watch_id)
        return response

    def finish(self, revision):
        """Ends each watch once it has reached `revision`, and gives all that it was sent."""
        while self._doomed:
            self._next()
        # Either kind would keep a progress request from being answered.
        idle = {id_ for id_, start in self._starts.items() if start > revision} | {*self._compacted}
        last = {watch_id: self._cancel(watch_id) for watch_id in sorted(idle)}
        if live := sorted(self._starts.keys() - idle):
            yield self._progress()
            last |= {watch_id: self._cancel(watch_id) for watch_id in live}
        self._stream.cancel()
        for watch_id, cancelled in last.items():
            yield pb.WatchResponse(watch_id=watch_id, events=self._events[watch_id])
            if watch_id in self._compacted:
                yield self._compacted[watch_id]
            yield cancelled

    def _cancel(self, watch_id):
        self._stream.send(pb.WatchRequest(cancel_request={"watch_id": watch_id}))
        while not (response := self._next()).canceled:
            pass
        return response

    def _progress(self):
        """A request is dropped, by design, while any watch is catching up."""
        deadline = time.monotonic() + PATIENCE_S
        while time.monotonic() < deadline:
            self._stream.send(pb.WatchRequest(progress_request={}))
            try:
                while (response := self._next(_ASK_AGAIN_S)).watch_id != -1:
                    pass
            except TimeoutError:
                continue
            return response
        raise TimeoutError("no progress request was answered")
