"""Short ways to write requests. Wherever the API wants bytes, text will do."""

from google.protobuf.descriptor import FieldDescriptor

from petcd.api.pb import rpc_pb2 as pb

_RESULTS = {"==": "EQUAL", ">": "GREATER", "<": "LESS", "!=": "NOT_EQUAL"}
_TARGETS = {
    "version": "VERSION",
    "create_revision": "CREATE",
    "mod_revision": "MOD",
    "value": "VALUE",
    "lease": "LEASE",
}

EVERYTHING = {"key": b"\0", "range_end": b"\0"}


def encode(text):
    return text.encode() if isinstance(text, str) else text


def build(kind, **fields):
    for name, value in fields.items():
        if kind.DESCRIPTOR.fields_by_name[name].type == FieldDescriptor.TYPE_BYTES:
            fields[name] = encode(value)
    return kind(**fields)


def prefix(start):
    """The fields that select all keys that begin with `start`."""
    key = encode(start)
    return {"key": key, "range_end": key[:-1] + bytes([key[-1] + 1])}


def compare(key, target, result, operand, **fields):
    """As in `compare("k", "version", ">", 0)`."""
    fields[target] = operand
    return build(pb.Compare, key=key, target=_TARGETS[target], result=_RESULTS[result], **fields)


def get_op(key, **fields):
    return pb.RequestOp(request_range=build(pb.RangeRequest, key=key, **fields))


def put_op(key, value=b"", **fields):
    return pb.RequestOp(request_put=build(pb.PutRequest, key=key, value=value, **fields))


def delete_op(key, **fields):
    return pb.RequestOp(request_delete_range=build(pb.DeleteRangeRequest, key=key, **fields))


def txn_op(compare=(), success=(), failure=()):
    return pb.RequestOp(
        request_txn=pb.TxnRequest(compare=compare, success=success, failure=failure)
    )
