"""`petcd ctl v2 copy`: reads both sides, carries the plan out, and says what is left to do."""

import asyncio
import os
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import islice

from petcd.api.errors import EtcdError
from petcd.api.pb import health_pb2
from petcd.api.pb import rpc_pb2 as pb
from petcd.api.pb.kv_pb2 import KeyValue
from petcd.cli.console.failure import BadArguments, CommandError
from petcd.cli.console.formatting import quoted
from petcd.cli.console.streams import print_error
from petcd.cli.console.syntax import CommandLine
from petcd.cli.ctl.access import ClusterAccess, login_of
from petcd.cli.ctl.output import show
from petcd.client.transport.endpoints import Endpoints
from petcd.formats import v2_nodes
from petcd.formats.etcd.wal import BadWal
from petcd.net.http_client import Timeouts
from petcd.v2_copy import hidden, plan
from petcd.v2_copy.plan import Plan
from petcd.v2_copy.source import SourceNode, V2Source, tls_for

_PAGE_KEYS = 1000
_NAMED_KEYS = 5


@dataclass(frozen=True)
class _Reading:
    nodes: list[SourceNode]
    #: The source's index as the reading began.
    index: int
    has_all_hidden: bool
    source: V2Source


async def run(line: CommandLine, access: ClusterAccess) -> None:
    flags, paths = line.flags, _paths(line)
    tops = [v2_nodes.key_of(os.fsencode(it)) for it in paths]
    sources = _sources(line, access)
    async with access.connect() as cluster:
        target = await _read_target(cluster)
        reading = await _read_any(sources, flags, paths, target)
        made = plan.make(reading.nodes, reading.index, target, tops, prunes=flags.prune)
        if made.differing and not flags.overwrite:
            raise CommandError(
                f"the cluster has other values at {_named(made.differing)}, and nothing was "
                "copied. If no client writes them there yet, add --overwrite"
            )
        revision = 0
        if not flags.dry_run:
            await _write(cluster, made)
            revision = await _conclude(cluster, reading.index, is_whole="/" in paths)
        warnings = await _not_served(cluster)
    warnings += [*_warnings(flags, made, reading, revision), *await _changes(reading, paths[0])]
    counts = {
        "created": len(made.created),
        "overwritten": len(made.differing),
        "renewed": len(made.renewed),
        "unchanged": len(made.equal),
        "deleted": len(made.extra) if flags.prune else 0,
    }
    summary = (
        f"{'Would copy' if flags.dry_run else 'Copied'} {len(reading.nodes)} keys and directories "
        f"at v2 index {reading.index}: {', '.join(f'{n} {what}' for what, n in counts.items())}"
    )
    for warning in warnings:
        print_error(f"Warning: {warning}")
    document = counts | {"index": reading.index, "has_all_hidden": reading.has_all_hidden}
    show(flags, None, json=document, simple=[summary])


def _paths(line: CommandLine) -> list[str]:
    paths = ["/" + "/".join(filter(None, it.split("/"))) for it in line.operands or "/"]
    # An unset variable in a script must not stand for the whole tree.
    if "" in line.operands or any({".", ".."} & {*it.split("/")} for it in paths):
        raise BadArguments('a PATH must not be empty, nor hold "." or ".."')
    return paths


def _sources(line: CommandLine, access: ClusterAccess) -> list[V2Source]:
    flags = line.flags
    if not (urls := getattr(flags, "from")):
        raise BadArguments("v2 copy needs --from, with a client URL of the Go etcd")
    if bool(flags.from_cert) != bool(flags.from_key):
        raise BadArguments("--from-cert and --from-key go together")
    if flags.from_wal_dir and not flags.from_data_dir:
        raise BadArguments("--from-wal-dir needs --from-data-dir")
    if (flags.from_cacert or flags.from_cert) and not all(url.is_tls for url in urls):
        raise BadArguments("--from-cacert and --from-cert need https URLs in --from")
    tls = tls_for(flags.from_cacert, flags.from_cert, flags.from_key)
    timeouts = Timeouts(access.dial_timeout_s, access.timeout_s, access.timeout_s)
    login = login_of(Namespace(user=flags.from_user, password=""))
    return [V2Source(url, tls, timeouts, login) for url in urls]


async def _read_target(cluster: Endpoints) -> dict[bytes, KeyValue]:
    found: dict[bytes, KeyValue] = {}
    request = pb.RangeRequest(
        key=v2_nodes.PREFIX, range_end=v2_nodes.end_of(v2_nodes.ROOT), limit=_PAGE_KEYS
    )
    while True:
        page = await cluster.call(request, pb.RangeResponse)
        found |= {kv.key: kv for kv in page.kvs if not v2_nodes.is_ttl_proof(kv.key)}
        if not page.more:
            return found
        request.key = page.kvs[-1].key + b"\0"
        request.revision = request.revision or page.header.revision


async def _read_any(
    sources: Sequence[V2Source], flags: Namespace, paths: list[str], target: dict[bytes, KeyValue]
) -> _Reading:
    causes = []
    for source in sources:
        try:
            with closing(source):
                return await _read(source, flags, paths, target)
        except OSError as error:
            causes.append(f"{source.url}: {error}")
    raise CommandError(f"cannot read the v2 keys: {'; '.join(causes)}")


async def _read(
    source: V2Source, flags: Namespace, paths: list[str], target: dict[bytes, KeyValue]
) -> _Reading:
    listings = [await source.read(path) for path in paths]
    for path, (nodes, _) in zip(paths, listings, strict=True):
        if not nodes and path != "/":
            raise CommandError(f"{source.url} has no v2 key {path}")
    index, has_all = listings[0][1], True
    # Those of the target count too, so that --prune deletes none that the source has.
    names = hidden.hidden_in(
        os.fsdecode(v2_nodes.path_of(key)) for key in target if key.startswith(v2_nodes.ROOT)
    )
    if flags.from_data_dir:
        try:
            names |= await asyncio.to_thread(
                hidden.in_files, flags.from_data_dir, flags.from_wal_dir
            )
        except BadWal as error:
            raise CommandError(f"cannot read --from-data-dir: {error}") from None
    else:
        for path in paths:
            found, is_whole = await hidden.in_history(source, path, index)
            names, has_all = names | found, has_all and is_whole
    below = tuple(path.rstrip("/") + "/" for path in paths)
    listings += [await source.read(name) for name in sorted(names) if name.startswith(below)]
    by_key = {node.key: node for nodes, _ in listings for node in nodes}
    return _Reading(list(by_key.values()), index, has_all, source)


async def _write(cluster: Endpoints, made: Plan) -> None:
    missed = []
    for done, step in enumerate(made.steps):
        try:
            if not (await cluster.call(step.txn, pb.TxnResponse)).succeeded:
                missed.append(step.key)
        except EtcdError as error:
            raise CommandError(
                f"stopped at {_named([step.key])}, after {done} of {len(made.steps)} writes: "
                f"{error}. Run the command again to go on"
            ) from None
    if missed:
        raise CommandError(
            f"the cluster changed meanwhile at {_named(missed)}, or above. The rest was copied; "
            "run the command again"
        )


async def _conclude(cluster: Endpoints, index: int, *, is_whole: bool) -> int:
    """Returns the cluster's revision. The mark says that no key would stay behind."""
    if not is_whole:
        look = pb.RangeRequest(key=v2_nodes.COPIED_KEY)
        return (await cluster.call(look, pb.RangeResponse)).header.revision
    mark = pb.PutRequest(key=v2_nodes.COPIED_KEY, value=b"%d" % index)
    return (await cluster.call(mark, pb.PutResponse, idempotent=True)).header.revision


async def _not_served(cluster: Endpoints) -> list[str]:
    """Go etcd answers with an error, and is not warned of: petcd is yet to take its place."""
    request = health_pb2.HealthCheckRequest(service=v2_nodes.HEALTH_SERVICE)
    with suppress(EtcdError):
        health = await cluster.call(request, health_pb2.HealthCheckResponse, idempotent=True)
        if health.status == health.NOT_SERVING:
            return ["the cluster serves no v2 keys, and ends no TTLs, until it has --enable-v2"]
    return []


def _warnings(flags: Namespace, made: Plan, reading: _Reading, revision: int) -> Iterator[str]:
    if not reading.has_all_hidden:
        yield (
            "hidden keys, whose names start with _, were copied only if they were named, or "
            f"written within the source's last {hidden.HISTORY_EVENTS} changes. To find all of "
            "them, add --from-data-dir; or name each as a PATH"
        )
    if made.extra and not flags.prune:
        yield f"only the cluster has {_named(sorted(made.extra))}; --prune would delete them"
    if 0 < revision < reading.index:
        yield (
            f"indexes here go on from {revision}, and the source's are higher. Restart the clients "
            "that watch, such as flannel and confd, as they move, or they miss changes"
        )


async def _changes(reading: _Reading, path: str) -> list[str]:
    try:
        with closing(reading.source):
            count = await reading.source.index(path) - reading.index
    except OSError as error:
        return [f"cannot tell whether the source has changed during the copy: {error}"]
    advice = "Stop its v2 clients, and copy again with --overwrite"
    return [f"the source took {count} changes during the copy. {advice}"] if count > 0 else []


def _named(keys: Sequence[bytes]) -> str:
    paths = (v2_nodes.path_of(it) if it.startswith(v2_nodes.ROOT) else it for it in keys)
    named = ", ".join(map(quoted, islice(paths, _NAMED_KEYS)))
    return named + (f" and {len(keys) - _NAMED_KEYS} more" if len(keys) > _NAMED_KEYS else "")
