"""The Quotas service. Each call first waits for a ReadIndex, so it sees all earlier changes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from petcd.api import errors
from petcd.api.pb import quota_pb2 as pb
from petcd.api.pb import state_pb2
from petcd.api.pb.state_pb2 import QuotaChange
from petcd.api.span import Span
from petcd.net.call import Call
from petcd.node.read_index import ReadIndex
from petcd.node.replica import Replica
from petcd.services.guards.access import Access
from petcd.services.guards.admission import Admission
from petcd.services.guards.prefix_limits import PrefixLimits
from petcd.services.guards.relay import Relay
from petcd.services.rpc.long_reads import LongReads
from petcd.state.auth import checks
from petcd.state.membership import QUOTAS_VERSION
from petcd.state.mvcc import usage
from petcd.state.quotas import MAX_PREFIX_BYTES
from petcd.state.slices import Sliced

_MAX_LIMIT_BYTES = 2**63 - 1


@dataclass(eq=False, repr=False)
class QuotaService:
    _replica: Replica
    _read_index: ReadIndex
    _long_reads: LongReads
    _access: Access
    _admission: Admission
    _limits: PrefixLimits
    _relay: Relay

    def set(self, call: Call, encoded: bytes) -> None:
        quota = pb.QuotaSetRequest.FromString(encoded).quota
        quota.DiscardUnknownFields()
        if quota.limit_bytes > _MAX_LIMIT_BYTES:
            raise _invalid(f"the limit of {quota.limit_bytes} bytes is over {_MAX_LIMIT_BYTES}")
        self._change(call, QuotaChange(quota=quota), ("Quotas.Set", encoded))

    def remove(self, call: Call, encoded: bytes) -> None:
        quota = pb.Quota(prefix=pb.QuotaRemoveRequest.FromString(encoded).prefix)
        self._change(call, QuotaChange(quota=quota, remove=True), ("Quotas.Remove", encoded))

    def _change(self, call: Call, change: QuotaChange, as_sent: tuple[str, bytes]) -> None:
        if not change.quota.prefix:
            raise _invalid("a quota needs a prefix. The limit for all keys is quota-backend-bytes")
        if len(change.quota.prefix) > MAX_PREFIX_BYTES:
            raise _invalid(f"the prefix of a quota may have {MAX_PREFIX_BYTES} bytes at most")

        def propose(call: Call, encoded: bytes) -> None:
            self._access.require_root(call)
            self._replica.machine.membership.require_version(QUOTAS_VERSION, "quotas")
            self._admission.propose(state_pb2.QUOTA_CHANGE, encoded, call, as_sent=as_sent)

        self._read_index.submit(propose, call, change.SerializeToString())

    def list(self, call: Call, encoded: bytes) -> None:
        self._read(self._list, call, pb.QuotaListRequest.FromString(encoded))

    def _list(self, call: Call, _: pb.QuotaListRequest) -> None:
        self._access.require_root(call)
        listed = map(self._limits.status, self._replica.machine.store.accounts.all)
        call.reply(self._replica.header() + pb.QuotaListResponse(quotas=listed).SerializeToString())

    def usage(self, call: Call, encoded: bytes) -> None:
        request = pb.UsageRequest.FromString(encoded)
        if request.depth > usage.MAX_DEPTH:
            raise _invalid(f"the depth is {request.depth}, and may be {usage.MAX_DEPTH} at most")
        self._read(self._usage, call, request)

    def _usage(self, call: Call, request: pb.UsageRequest) -> None:
        store, span = self._replica.machine.store, Span.under(request.prefix)
        checks.require(self._access.rights(call).read, span.start or b"\0", span.end or b"\0")
        revision = store.revision
        work = usage.measure(store.buffer, request.prefix, request.depth, revision, store.compacted)

        def read() -> Sliced:
            return [(yield from work).SerializeToString()]

        self._long_reads.serve(call, read(), lambda: store.count(span, revision), store.compacted)

    def _read(self, answer: Callable[[Call, Any], None], call: Call, request: object) -> None:
        def serve(call: Call, request: object) -> None:
            if self._replica.machine.standby.relays:
                self._relay.read(call, partial(answer, call, request))
            else:
                answer(call, request)

        self._read_index.submit(serve, call, request)


def _invalid(cause: str) -> errors.EtcdError:
    return errors.Status(errors.Code.INVALID_ARGUMENT, f"petcd: {cause}")
