"""Every RPC of the client port, read from the descriptors so that no second list can drift."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum

from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from petcd.api.pb import election_pb2, health_pb2, lock_pb2, quota_pb2, rpc_pb2, standby_pb2

# Our protobuf packages have this prefix, so that another etcd client in the same process can
# register etcd's names too. It is never sent.
_PACKAGE_PREFIX = "petcd."


class Kind(Enum):
    """The values are those of the `grpc_type` label in etcd's metrics."""

    UNARY = "unary"
    SERVER_STREAM = "server_stream"
    BIDI_STREAM = "bidi_stream"


@dataclass(frozen=True)
class Method:
    service: str  # as on the wire: "etcdserverpb.KV"
    name: str
    kind: Kind
    request: type[Message]
    response: type[Message]

    @property
    def path(self) -> str:
        return f"/{self.service}/{self.name}"


def _describe(method: MethodDescriptor) -> Method:
    if method.client_streaming:
        kind = Kind.BIDI_STREAM
    elif method.server_streaming:
        kind = Kind.SERVER_STREAM
    else:
        kind = Kind.UNARY
    return Method(
        service=method.containing_service.full_name.removeprefix(_PACKAGE_PREFIX),
        name=method.name,
        kind=kind,
        request=GetMessageClass(method.input_type),
        response=GetMessageClass(method.output_type),
    )


#: The keys leave out the package: `METHODS["KV.Put"]`, `METHODS["Health.Check"]`.
METHODS: Mapping[str, Method] = {
    f"{service.name}.{method.name}": _describe(method)
    for module in (rpc_pb2, lock_pb2, election_pb2, health_pb2, standby_pb2, quota_pb2)
    for service in module.DESCRIPTOR.services_by_name.values()
    for method in service.methods
}
