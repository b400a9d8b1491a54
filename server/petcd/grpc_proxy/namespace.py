"""--namespace: a prefix that goes onto every key of a request, and comes off in the response."""

from typing import Any

from google.protobuf.message import Message

from petcd.api import errors
from petcd.api.methods import Method
from petcd.api.pb import election_pb2, kv_pb2, lock_pb2
from petcd.api.pb import rpc_pb2 as pb
from petcd.api.span import after

_SERVICES_WITH_KEYS = (".KV", ".Lease", ".Lock", ".Election")
_OPEN_END = b"\0"


class KeyPrefixer:
    def __init__(self, prefix: bytes) -> None:
        self._prefix = prefix
        self._end = after(prefix) or _OPEN_END

    def request(self, method: Method, encoded: bytes) -> bytes:
        if self._prefix and method.request is pb.SnapshotRequest:
            raise errors.Status(
                errors.Code.PERMISSION_DENIED,
                "grpc-proxy: a snapshot would hold the keys outside --namespace; ask a member",
            )
        if self._prefix and method.service.endswith(".Quotas"):
            raise errors.Status(
                errors.Code.PERMISSION_DENIED,
                "grpc-proxy: quotas and usage would reach outside --namespace; ask a member",
            )
        if not (self._prefix and method.service.endswith(_SERVICES_WITH_KEYS)):
            return encoded
        request = method.request.FromString(encoded)
        self.enter(request)
        return request.SerializeToString()

    def response(self, method: Method, encoded: bytes) -> bytes:
        if not (self._prefix and method.service.endswith(_SERVICES_WITH_KEYS)):
            return encoded
        response = method.response.FromString(encoded)
        self.leave(response)
        return response.SerializeToString()

    def enter(self, request: Message) -> None:
        """Adds the prefix to the request's keys, in place."""
        match request:
            case pb.RangeRequest() | pb.DeleteRangeRequest() | pb.Compare():
                self._enter_range(request)
            case pb.WatchCreateRequest():
                request.key = request.key or b"\0"
                self._enter_range(request)
            case pb.PutRequest() | lock_pb2.UnlockRequest():
                request.key = self._key(request.key)
            case pb.TxnRequest():
                for part in (*request.compare, *request.success, *request.failure):
                    self.enter(part)
            case pb.RequestOp() if kind := request.WhichOneof("request"):
                self.enter(getattr(request, kind))
            case (
                lock_pb2.LockRequest()
                | election_pb2.CampaignRequest()
                | election_pb2.LeaderRequest()
            ):
                request.name = self._prefix + request.name
            case election_pb2.ProclaimRequest() | election_pb2.ResignRequest():
                if request.HasField("leader"):
                    request.leader.name = self._prefix + request.leader.name
                    request.leader.key = self._key(request.leader.key)

    def _key(self, key: bytes) -> bytes:
        """An empty key stays empty, for the member to refuse."""
        return key and self._prefix + key

    def _enter_range(self, request: Any) -> None:
        request.key = self._key(request.key)
        end = request.range_end
        request.range_end = self._end if end == _OPEN_END else self._key(end)

    def leave(self, response: Message) -> None:
        """Takes the prefix off the response's keys, in place."""
        if not self._prefix:
            return
        match response:
            case kv_pb2.KeyValue() | lock_pb2.LockResponse():
                response.key = response.key.removeprefix(self._prefix)
            case election_pb2.LeaderKey():
                response.name = response.name.removeprefix(self._prefix)
                response.key = response.key.removeprefix(self._prefix)
            case pb.LeaseTimeToLiveResponse():
                inside = [key for key in response.keys if key.startswith(self._prefix)]
                response.keys[:] = [key[len(self._prefix) :] for key in inside]
            case pb.ResponseHeader():
                pass
            case _:
                for field, value in response.ListFields():
                    if field.message_type:
                        for part in value if field.is_repeated else [value]:
                            self.leave(part)
