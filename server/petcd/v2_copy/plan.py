"""Decides which Txns make the target's nodes equal to the source's. It does no I/O.

Each Txn leaves a whole tree, and holds only while its keys are as the plan saw them. So a copy may
stop anywhere, and overwrites nothing that a client wrote meanwhile.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from petcd.api.pb.kv_pb2 import KeyValue
from petcd.api.pb.rpc_pb2 import Compare, DeleteRangeRequest, PutRequest, RequestOp, TxnRequest
from petcd.formats import v2_nodes
from petcd.formats.v2_nodes import Action, Stored
from petcd.v2_copy.source import SourceNode

_DIRECTORY = Stored(None)


@dataclass(frozen=True)
class Step:
    key: bytes
    txn: TxnRequest


@dataclass
class Plan:
    """Its lists hold keys."""

    steps: list[Step] = field(default_factory=list)
    created: list[bytes] = field(default_factory=list)
    #: The target has another value, kind or lifetime there.
    differing: list[bytes] = field(default_factory=list)
    #: Only the TTL has been renewed at the source.
    renewed: list[bytes] = field(default_factory=list)
    equal: list[bytes] = field(default_factory=list)
    #: Only the target has them. There are steps to delete them if the plan prunes.
    extra: list[bytes] = field(default_factory=list)


def make(
    source: Sequence[SourceNode],
    index: int,
    target: Mapping[bytes, KeyValue],
    tops: Sequence[bytes],
    *,
    prunes: bool,
) -> Plan:
    """`source` is all that it has under the keys `tops` at `index`, and `target` all of /_v2."""
    plan, wanted = Plan(), {node.key: node.stored for node in source}
    _reserve_names(plan, source, index, target.get(v2_nodes.SEQUENCE_KEY))
    # Nodes are made in the source's order, by which queues and discovery go, and each at its own
    # revision. A directory that was not asked for is made for those in it.
    in_order = sorted(source, key=lambda it: (it.created_index, it.key))
    keys = dict.fromkeys(key for it in in_order for key in (*v2_nodes.parents_of(it.key), it.key))
    for key in keys:
        kv = target.get(key)
        if key in wanted or not (kv and kv.value.startswith(_DIRECTORY.kind_prefix)):
            _write(plan, key, wanted.get(key, _DIRECTORY), kv)
    files = {key for key, stored in wanted.items() if _replaces_directory(stored, target.get(key))}
    for key in sorted(target.keys() - keys.keys() - {v2_nodes.ROOT}, reverse=True):
        # What is below a directory that becomes a file goes with that directory.
        if key.startswith(tuple(tops)) and files.isdisjoint(v2_nodes.parents_of(key)):
            plan.extra.append(key)
            if prunes:
                compares = [_unchanged(key, target[key]), *v2_nodes.nothing_below(key)]
                deletes = (DeleteRangeRequest(key=it) for it in (key, v2_nodes.ttl_proof_of(key)))
                ops = [RequestOp(request_delete_range=it) for it in deletes]
                plan.steps.append(Step(key, TxnRequest(compare=compares, success=ops)))
    return plan


def _reserve_names(
    plan: Plan, source: Sequence[SourceNode], index: int, last: KeyValue | None
) -> None:
    """The source names in-order keys by its index, which may be far above the target's revision."""
    names = (node.key.split(b"/")[-2] for node in source)
    number = max([index, *map(v2_nodes.sequence_number, names)])
    if number > (v2_nodes.sequence_number(last.value) if last else 0):
        key, name = v2_nodes.SEQUENCE_KEY, v2_nodes.sequence_name(number)
        plan.steps.append(
            Step(key, TxnRequest(compare=[_unchanged(key, last)], success=[_put(key, name)]))
        )


def _write(plan: Plan, key: bytes, stored: Stored, kv: KeyValue | None) -> None:
    old, ops = kv and v2_nodes.decode(kv.value), []
    if not kv:
        plan.created.append(key)
    elif (
        old and old.value == stored.value and bool(old.expiration_ns) == bool(stored.expiration_ns)
    ):
        # A TTL is never cut short, since a client may have renewed it at the target.
        if old.expiration_ns >= stored.expiration_ns:
            plan.equal.append(key)
            return
        plan.renewed.append(key)
        stored = replace(stored, action=Action.QUIET)
    else:
        plan.differing.append(key)
        if _replaces_directory(stored, kv):
            below = DeleteRangeRequest(key=key + b"\0", range_end=v2_nodes.end_of(key))
            ops.append(RequestOp(request_delete_range=below))
    if stored.needs_ttl_proof:
        ops.append(_put(v2_nodes.ttl_proof_of(key), b""))
    if kv and old and old.kind_prefix == stored.kind_prefix:
        stored = replace(stored, created_index=old.created_index or kv.mod_revision)
    compares = [_unchanged(key, kv), *_is_directory(v2_nodes.parents_of(key)[-1:])]
    txn = TxnRequest(compare=compares, success=[_put(key, stored.encode()), *ops])
    plan.steps.append(Step(key, txn))


def _replaces_directory(stored: Stored, kv: KeyValue | None) -> bool:
    return stored.value is not None and bool(kv and kv.value.startswith(_DIRECTORY.kind_prefix))


def _put(key: bytes, value: bytes) -> RequestOp:
    return RequestOp(request_put=PutRequest(key=key, value=value))


def _unchanged(key: bytes, kv: KeyValue | None) -> Compare:
    return Compare(key=key, target=Compare.MOD, mod_revision=kv.mod_revision if kv else 0)


def _is_directory(keys: list[bytes]) -> Iterator[Compare]:
    """The value of a directory sorts before that of any file. A missing key fails the compare."""
    for key in keys:
        bound = _DIRECTORY.kind_prefix + b"\xff"
        yield Compare(key=key, target=Compare.VALUE, result=Compare.LESS, value=bound)
