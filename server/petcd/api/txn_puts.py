"""Finds the puts of a Txn, for the checks that are made before it is known which branch runs."""

from collections.abc import Iterator

from petcd.api.pb.rpc_pb2 import PutRequest, TxnRequest


def puts_of(request: TxnRequest) -> Iterator[PutRequest]:
    for op in (*request.success[:], *request.failure[:]):
        kind = op.WhichOneof("request")
        if kind == "request_put":
            yield op.request_put
        elif kind == "request_txn":
            yield from puts_of(op.request_txn)
