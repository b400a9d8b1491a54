"""What calls return: plain frozen values, with no protobuf in them."""

from dataclasses import asdict, dataclass
from typing import Literal

from petcd.api.pb import kv_pb2, quota_pb2
from petcd.api.pb import rpc_pb2 as pb
from petcd.client.keys import Namespace


@dataclass(frozen=True, slots=True, kw_only=True)
class KeyValue:
    """A key at one revision. `version` counts its puts since creation; `lease` is 0 for none."""

    key: bytes
    value: bytes
    create_revision: int
    mod_revision: int
    version: int
    lease: int


@dataclass(frozen=True, slots=True, kw_only=True)
class RangeResult:
    """Keys as they were at `revision`. `count` ignores the limit; `more` says that it cut."""

    kvs: tuple[KeyValue, ...]
    count: int
    more: bool
    revision: int


@dataclass(frozen=True, slots=True, kw_only=True)
class PutResult:
    """`prev_kv` is what was replaced, if it was asked for and there was something."""

    revision: int
    prev_kv: KeyValue | None


@dataclass(frozen=True, slots=True, kw_only=True)
class DeleteResult:
    """`deleted` is the number of keys, and `prev_kvs` holds them if they were asked for."""

    revision: int
    deleted: int
    prev_kvs: tuple[KeyValue, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class Event:
    """A change, made at `kv.mod_revision`. A delete's `kv` holds only that and the key."""

    type: Literal["put", "delete"]
    kv: KeyValue
    prev_kv: KeyValue | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Member:
    """A member of the cluster. It has no name and no client URLs until it has started."""

    id: int
    name: str
    peer_urls: tuple[str, ...]
    client_urls: tuple[str, ...]
    is_learner: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class Status:
    """One member's own view. `leader_id` is 0 while it knows no leader."""

    endpoint: str
    cluster_id: int
    member_id: int
    leader_id: int
    version: str
    revision: int
    raft_term: int
    raft_index: int
    raft_applied_index: int
    db_size_bytes: int
    db_size_in_use_bytes: int
    is_learner: bool
    errors: tuple[str, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class Alarm:
    """An alarm that a member has raised. `type` is "NOSPACE" or "CORRUPT"."""

    member_id: int
    type: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Usage:
    """What the keys under a prefix take of the store. A compaction frees `history_bytes`."""

    prefix: bytes
    keys: int
    live_bytes: int
    history_bytes: int


@dataclass(frozen=True, slots=True, kw_only=True)
class UsageResult:
    """The usage at `revision`, with the largest groups first. `more` says that it has cut them."""

    total: Usage
    groups: tuple[Usage, ...]
    more: bool
    revision: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Quota(Usage):
    """A prefix's usage and its limits, where 0 is none.

    `refusing` names the limit at which puts are being refused, if they are. While the member is
    `counting`, as after its start, `history_bytes` is too low.
    """

    limit_bytes: int
    history_limit_bytes: int
    writes_per_second: int
    refusing: Literal["bytes", "history", "rate"] | None
    counting: bool


_LIMITS: dict[int, Literal["bytes", "history", "rate"]] = {
    quota_pb2.QuotaStatus.BYTES: "bytes",
    quota_pb2.QuotaStatus.HISTORY: "history",
    quota_pb2.QuotaStatus.RATE: "rate",
}


def key_value(kv: kv_pb2.KeyValue, namespace: Namespace) -> KeyValue:
    return KeyValue(
        key=namespace.strip(kv.key),
        value=kv.value,
        create_revision=kv.create_revision,
        mod_revision=kv.mod_revision,
        version=kv.version,
        lease=kv.lease,
    )


def previous(holder: pb.PutResponse | kv_pb2.Event, namespace: Namespace) -> KeyValue | None:
    return key_value(holder.prev_kv, namespace) if holder.HasField("prev_kv") else None


def event(change: kv_pb2.Event, namespace: Namespace) -> Event:
    return Event(
        type="delete" if change.type == kv_pb2.Event.DELETE else "put",
        kv=key_value(change.kv, namespace),
        prev_kv=previous(change, namespace),
    )


def member(listed: pb.Member) -> Member:
    return Member(
        id=listed.ID,
        name=listed.name,
        peer_urls=tuple(listed.peerURLs),
        client_urls=tuple(listed.clientURLs),
        is_learner=listed.isLearner,
    )


def usage(counted: quota_pb2.Usage, namespace: Namespace) -> Usage:
    return Usage(
        prefix=namespace.strip(counted.prefix),
        keys=counted.keys,
        live_bytes=counted.live_bytes,
        history_bytes=counted.history_bytes,
    )


def quota(listed: quota_pb2.QuotaStatus, namespace: Namespace) -> Quota:
    return Quota(
        **asdict(usage(listed.usage, namespace)),
        limit_bytes=listed.quota.limit_bytes,
        history_limit_bytes=listed.history_limit_bytes,
        writes_per_second=listed.quota.writes_per_second,
        refusing=_LIMITS.get(listed.refusing),
        counting=listed.counting,
    )


def status(endpoint: str, response: pb.StatusResponse) -> Status:
    return Status(
        endpoint=endpoint,
        cluster_id=response.header.cluster_id,
        member_id=response.header.member_id,
        leader_id=response.leader,
        version=response.version,
        revision=response.header.revision,
        raft_term=response.raftTerm,
        raft_index=response.raftIndex,
        raft_applied_index=response.raftAppliedIndex,
        db_size_bytes=response.dbSize,
        db_size_in_use_bytes=response.dbSizeInUse,
        is_learner=response.isLearner,
        errors=tuple(response.errors),
    )
