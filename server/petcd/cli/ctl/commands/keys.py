"""get, put and del."""

import argparse
import os
import sys
from collections.abc import Sequence
from contextlib import aclosing
from itertools import chain

from petcd.api.pb import rpc_pb2 as pb
from petcd.cli.console.failure import BadArguments
from petcd.cli.console.formatting import fields
from petcd.cli.console.interrupts import interruptible
from petcd.cli.console.streams import print_error, print_lines
from petcd.cli.console.syntax import CommandLine, Flag, switch
from petcd.cli.ctl.access import ClusterAccess
from petcd.cli.ctl.action import Action, choose, hex_id
from petcd.cli.ctl.output import header_fields, kv_fields, kv_lines, previous, show
from petcd.client.keys import KeyRange, Namespace, Prefix
from petcd.client.transport.range_stream import range_stream
from petcd.config.kinds import INT, STRING

_Range = pb.RangeRequest
_CONSISTENCIES = {"l": False, "s": True}
_ORDERS = {"": _Range.NONE, "ascend": _Range.ASCEND, "descend": _Range.DESCEND}
_TARGETS = {
    "": _Range.KEY,
    "key": _Range.KEY,
    "create": _Range.CREATE,
    "modify": _Range.MOD,
    "value": _Range.VALUE,
    "version": _Range.VERSION,
}

PREFIX = switch("prefix", "all keys that begin with KEY")
FROM_KEY = switch("from-key", "all keys from KEY on")


def bounds(operands: Sequence[str], *, prefix: bool, from_key: bool = False) -> tuple[bytes, bytes]:
    """Returns the `key` and `range_end` of a request."""
    key, *end = map(os.fsencode, operands)
    if prefix + from_key + len(end) > 1:
        raise BadArguments("RANGE_END, --prefix and --from-key exclude each other; choose one")
    if prefix or from_key:
        return Namespace(b"").bounds(Prefix(key) if prefix else KeyRange(key))
    return key, end[0] if end else b""


async def _get(line: CommandLine, access: ClusterAccess) -> None:
    flags = line.flags
    if flags.keys_only and flags.count_only:
        raise BadArguments("--keys-only and --count-only exclude each other; choose one")
    if flags.count_only and flags.write_out != "fields":
        raise BadArguments("--count-only is only for --write-out=fields")
    if flags.print_value_only and flags.write_out != "simple":
        raise BadArguments("--print-value-only is only for --write-out=simple")
    key, range_end = bounds(line.operands, prefix=flags.prefix, from_key=flags.from_key)
    request = _Range(
        key=key,
        range_end=range_end,
        limit=flags.limit,
        revision=flags.rev,
        sort_order=choose("--order", flags.order.lower(), _ORDERS),
        sort_target=choose("--sort-by", flags.sort_by.lower(), _TARGETS),
        serializable=choose("--consistency", flags.consistency, _CONSISTENCIES),
        keys_only=flags.keys_only,
        count_only=flags.count_only,
    )
    if flags.stream:
        await _stream(flags, access, request)
    else:
        response = await access.call(request, pb.RangeResponse)
        show_range(flags, response, keys=not flags.print_value_only)


async def _stream(flags: argparse.Namespace, access: ClusterAccess, request: _Range) -> None:
    """Prints what `get` prints. JSON and protobuf are one message, so they wait for all keys."""
    if request.sort_order == _Range.DESCEND or request.sort_target != _Range.KEY:
        raise BadArguments("--stream lists by ascending key; leave out --sort-by and --order")
    whole = pb.RangeResponse()
    async with access.connect() as cluster, aclosing(range_stream(cluster, request)) as chunks:
        async for chunk in chunks:
            if flags.write_out == "simple":
                print_lines(kv_lines(flags, chunk.kvs, keys=not flags.print_value_only))
            elif flags.write_out == "fields":
                header = [] if whole.HasField("header") else header_fields(chunk.header)
                print_lines(chain(header, kv_fields(chunk.kvs)))
            else:
                whole.kvs.extend(chunk.kvs)
            whole.header.CopyFrom(chunk.header)
            whole.more, whole.count = chunk.more, chunk.count
    show(flags, whole, simple=(), fields=_totals(whole))


def _totals(response: pb.RangeResponse) -> list[str]:
    return fields(More=response.more, Count=response.count)


def show_range(flags: argparse.Namespace, response: pb.RangeResponse, *, keys: bool = True) -> None:
    show(
        flags,
        response,
        simple=kv_lines(flags, response.kvs, keys=keys),
        fields=chain(header_fields(response.header), kv_fields(response.kvs), _totals(response)),
    )


async def _put(line: CommandLine, access: ClusterAccess) -> None:
    flags = line.flags
    lease = hex_id(flags.lease, "lease", signed=True)
    key, *given = map(os.fsencode, line.operands)
    if flags.ignore_value and given:
        raise BadArguments("put takes no VALUE with --ignore-value")
    if not (given or flags.ignore_value):
        with interruptible():
            given = [sys.stdin.buffer.read()]
        if not given[0]:
            raise BadArguments("put needs a VALUE, as an argument or on standard input")
    request = pb.PutRequest(
        key=key,
        value=b"".join(given),
        lease=lease,
        prev_kv=flags.prev_kv,
        ignore_value=flags.ignore_value,
        ignore_lease=flags.ignore_lease,
    )
    response = await access.call(request, pb.PutResponse)
    show(
        flags,
        response,
        simple=chain(["OK"], kv_lines(flags, previous(response))),
        fields=chain(header_fields(response.header), kv_fields(previous(response), "Prev")),
    )


async def _delete(line: CommandLine, access: ClusterAccess) -> None:
    flags = line.flags
    key, range_end = bounds(line.operands, prefix=flags.prefix, from_key=flags.from_key)
    if len(line.operands) > 1 and not flags.range:
        print_error("Warning: two arguments are a range of keys; --range says that you mean one")
    request = pb.DeleteRangeRequest(key=key, range_end=range_end, prev_kv=flags.prev_kv)
    response = await access.call(request, pb.DeleteRangeResponse)
    totals = header_fields(response.header) + fields(Deleted=response.deleted)
    show(
        flags,
        response,
        simple=chain([str(response.deleted)], kv_lines(flags, response.prev_kvs)),
        fields=chain(totals, kv_fields(response.prev_kvs, "Prev")),
    )


ACTIONS = (
    Action(
        "get",
        "KEY [RANGE_END]",
        "Print a key, or a range of keys.",
        (
            PREFIX,
            FROM_KEY,
            Flag("rev", INT, "0", "read at this revision"),
            Flag("limit", INT, "0", "at most this many keys"),
            Flag("sort-by", STRING, "", "CREATE, KEY, MODIFY, VALUE or VERSION"),
            Flag("order", STRING, "", "ASCEND or DESCEND"),
            Flag("consistency", STRING, "l", "l for linearizable, s for serializable"),
            switch("keys-only", "leave the values out"),
            switch("print-value-only", "leave the keys out"),
            switch("count-only", "only count them; needs --write-out=fields"),
            switch("stream", "receive the keys in chunks, for a range of any size"),
        ),
        run=_get,
    ),
    Action(
        "put",
        "KEY [VALUE]",
        "Set a key to VALUE, or to standard input.",
        (
            Flag("lease", STRING, "0", "attach it to the lease with this ID, in hex"),
            switch("prev-kv", "print what it was before"),
            switch("ignore-value", "keep its value"),
            switch("ignore-lease", "keep its lease"),
        ),
        run=_put,
    ),
    Action(
        "del",
        "KEY [RANGE_END]",
        "Delete a key, or a range of keys.",
        (
            PREFIX,
            FROM_KEY,
            switch("range", "take RANGE_END without a warning"),
            switch("prev-kv", "print what was deleted"),
        ),
        run=_delete,
    ),
)
