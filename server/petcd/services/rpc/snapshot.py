"""The part of the Maintenance service that reads the whole state: Snapshot, Hash and HashKV."""

import logging
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass

from google.protobuf.message import Message

from petcd.api import errors
from petcd.api.pb import rpc_pb2
from petcd.net.call import Call, Stream
from petcd.node.protocols import Runtime
from petcd.node.replica import Replica
from petcd.node.scheduler import JobQueue
from petcd.services.rpc.maintenance import ETCD_MINOR_VERSION
from petcd.state.export import Export
from petcd.state.mvcc.view import hash_kv
from petcd.state.standby import StandbyState, seeding_error

_BLOB_BYTES = 32 << 10
# A client that stops reading holds back compaction for everyone, so its call fails after this.
_PATIENCE_S = 60.0

log = logging.getLogger(__name__)


@dataclass(eq=False, repr=False)
class HashService:
    _replica: Replica
    _jobs: JobQueue

    def hash(self, call: Call, _: bytes) -> None:
        def work() -> Generator[None, None, Message]:
            with closing(Export(self._replica.machine)) as export:
                return rpc_pb2.HashResponse(hash=(yield from export.hash()))

        self._answer(call, work())

    def hash_kv(self, call: Call, encoded: bytes) -> None:
        revision = rpc_pb2.HashKVRequest.FromString(encoded).revision
        self._answer(call, hash_kv(self._replica.machine.store, revision))

    def _answer(self, call: Call, work: Generator[None, None, Message]) -> None:
        if self._replica.machine.standby.is_seeding:
            raise seeding_error()
        header = self._replica.header()
        self._jobs.run(
            work, lambda it: call.reply(header + it.SerializeToString()), lambda: not call.ended
        )


def _require_whole_copy(standby: StandbyState) -> None:
    """Whoever restores or follows a snapshot would keep its old passwords for good."""
    if standby.is_seeding:
        raise seeding_error()
    # While the leader reports a problem they may never come, and a backup is needed most.
    is_copying = standby.relays and not (standby.record.lost or standby.record.report.problem)
    if is_copying and not standby.has_passwords:
        message = "petcd: the standby is still copying passwords from its source; try again"
        raise errors.Status(errors.Code.UNAVAILABLE, message)


class SnapshotStream(Stream):
    def __init__(self, replica: Replica, runtime: Runtime, jobs: JobQueue, call: Call) -> None:
        _require_whole_copy(replica.machine.standby)
        self._replica = replica
        self._runtime = runtime
        self._jobs = jobs
        self._call = call
        self._jobs.enter()
        self._export = Export(self._replica.machine)
        self._messages = self._encode()
        self._blocked_since_s: float | None = None
        self._fields = {"revision": self._export.revision}
        log.info("sending database snapshot to client", extra={"fields": self._fields})
        self._replica.on_tick.append(self._check_reader)
        self._jobs.submit(self._step)

    def _encode(self) -> Iterator[bytes | None]:
        """Gives the encoded responses, and None at the end of each slice."""
        for part, following_bytes in self._export.file():
            for start in range(0, len(part), _BLOB_BYTES):
                end = min(start + _BLOB_BYTES, len(part))
                yield rpc_pb2.SnapshotResponse(
                    remaining_bytes=following_bytes + len(part) - end,
                    blob=part[start:end],
                    version=ETCD_MINOR_VERSION,
                ).SerializeToString()
            yield None

    def _step(self) -> bool:
        call = self._call
        while not call.ended:
            if call.congested:
                self._blocked_since_s = self._runtime.now_s()
                break
            message = next(self._messages, b"")
            if message is None:
                return True
            if message:
                call.send(message)
            else:
                log.info("sent database snapshot to client", extra={"fields": self._fields})
                call.finish()
        return False

    def _check_reader(self) -> None:
        since_s = self._blocked_since_s
        stopped = since_s is not None and self._runtime.now_s() - since_s > _PATIENCE_S
        if stopped and self._replica.machine.sweeper.pending:
            reason = (
                f"etcdserver: snapshot went unread for {_PATIENCE_S:.0f}s; compaction must go on"
            )
            self._call.fail(errors.Status(errors.Code.ABORTED, reason))

    def on_message(self, message: bytes) -> None:
        rpc_pb2.SnapshotRequest.FromString(message)

    def on_writable(self) -> None:
        if self._blocked_since_s is not None:
            self._blocked_since_s = None
            self._jobs.submit(self._step)

    def on_end(self) -> None:
        self._replica.on_tick.remove(self._check_reader)
        self._export.close()
        self._jobs.leave()
        # The generator refers back to this object, and the garbage collector rarely runs.
        self._messages = iter(())
