"""What a pod's launcher and the operator tell each other.

The launcher serves a Report. A pod without usable data waits for a Ticket that names the nonce in
its report. The two sides are upgraded separately, so readers ignore keys that they do not know;
only a change that an older reader must not overlook raises VERSION.
"""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple, Self

VERSION = 1
REPORT_PATH = "/launcher/report"
# A restore in place prepares a data directory inside the member's, under this name and its token.
PREPARED_PREFIX = "prepared-"
# The only release whose reports do not name it.
_FIRST_RELEASE = "0.1.0"


class FormatError(ValueError):
    """The text is not a ticket or a report that this release can read."""


class ClusterState(StrEnum):
    NEW = "new"
    EXISTING = "existing"
    # The pod founds a new cluster from its data, which is that of a retired cluster.
    RECOVERED = "recovered"
    # The pod founds a new cluster from the data that a restore in place has prepared on its volume.
    RESTORED = "restored"


class Phase(StrEnum):
    INSPECTING = "inspecting"
    EMPTY = "empty"
    # The member was removed from its cluster, or the whole cluster is retired.
    REMOVED = "removed"
    CORRUPT = "corrupt"
    STARTING = "starting"
    RUNNING = "running"


@dataclass(frozen=True)
class Ticket:
    """Permission for one waiting process to become one member, once."""

    nonce: str
    state: ClusterState
    initial_cluster: str
    token: str
    cluster_id: int
    member_id: int

    def encode(self) -> str:
        return _encode(
            nonce=self.nonce,
            state=self.state,
            initialCluster=self.initial_cluster,
            token=self.token,
            clusterID=f"{self.cluster_id:x}",
            memberID=f"{self.member_id:x}",
        )

    @classmethod
    def decode(cls, text: str | bytes) -> Self:
        with _decoding("ticket", text) as fields:
            return cls(
                nonce=_text(fields, "nonce"),
                state=ClusterState(fields["state"]),
                initial_cluster=_text(fields, "initialCluster"),
                token=_text(fields, "token"),
                cluster_id=int(fields["clusterID"], 16),
                member_id=int(fields["memberID"], 16),
            )


class QuotaCompaction(NamedTuple):
    """A compaction that a member made to stay under its quota."""

    revision: int
    unix_s: int


class SetAside(NamedTuple):
    """A directory of data that belongs to a removed member or a retired cluster."""

    directory: str
    size_bytes: int
    # 0 while a restore in place keeps it.
    keep_until_s: int


@dataclass(frozen=True)
class RestoreOrders:
    """What restores in place ask of every launcher. They follow the IDs in the retired list."""

    # The tokens of the restores whose prepared data is still wanted.
    preparing: tuple[str, ...] = ()
    # The clusters whose set-aside data must stay, and those whose data is to go now.
    kept: tuple[int, ...] = ()
    released: tuple[int, ...] = ()

    def encode(self) -> str:
        lines = [f"prepare:{each}" for each in self.preparing]
        lines += [f"keep:{each:x}" for each in self.kept]
        lines += [f"release:{each:x}" for each in self.released]
        return "".join(f"{line}\n" for line in lines)

    @classmethod
    def decode(cls, listed: bytes) -> Self:
        def values(verb: str) -> list[str]:
            return re.findall(rf"(?m)^{verb}:([-0-9a-f]+)$", listed.decode(errors="replace"))

        kept, released = (tuple(int(it, 16) for it in values(it)) for it in ("keep", "release"))
        return cls(tuple(values("prepare")), kept, released)


@dataclass(frozen=True)
class Report:
    """What one launcher found on its volume and what it is doing. An unknown ID is 0."""

    pod_uid: str
    phase: Phase
    nonce: str = ""
    cluster_id: int = 0
    member_id: int = 0
    reason: str = ""
    # The settings by flag name, with the values as the start-up log line spells them.
    settings: Mapping[str, object] = field(default_factory=dict)
    # The term and index of the last entry in its log.
    term: int = 0
    index: int = 0
    free_bytes: int = 0
    # The `digest` of the files that the kubelet updates while it runs.
    mounted: str = ""
    # The latest compaction for the quota since the member started, if there was one.
    quota_compaction: QuotaCompaction | None = None
    # The version of petcd.
    release: str = _FIRST_RELEASE
    # In the phase CORRUPT: the data can be read, but a majority of the peers refuse it.
    disputed: bool = False
    set_aside: tuple[SetAside, ...] = ()
    # The tokens of the restores whose data is complete on its volume.
    prepared: tuple[str, ...] = ()

    @property
    def awaits_ticket(self) -> bool:
        return self.phase in (Phase.EMPTY, Phase.REMOVED)

    def encode(self) -> str:
        optional = {
            "quotaCompaction": self.quota_compaction,
            "release": self.release != _FIRST_RELEASE and self.release,
            "disputed": self.disputed,
            "setAside": self.set_aside,
            "prepared": self.prepared,
        }
        return _encode(
            podUID=self.pod_uid,
            phase=self.phase,
            nonce=self.nonce,
            clusterID=f"{self.cluster_id:x}",
            memberID=f"{self.member_id:x}",
            reason=self.reason,
            settings=dict(self.settings),
            term=self.term,
            index=self.index,
            freeBytes=self.free_bytes,
            mounted=self.mounted,
            **{key: value for key, value in optional.items() if value},
        )

    @classmethod
    def decode(cls, text: str | bytes) -> Self:
        with _decoding("report", text) as fields:
            return cls(
                pod_uid=_text(fields, "podUID"),
                phase=Phase(fields["phase"]),
                nonce=_text(fields, "nonce"),
                cluster_id=int(fields["clusterID"], 16),
                member_id=int(fields["memberID"], 16),
                reason=_text(fields, "reason"),
                settings=dict(fields["settings"]),
                term=int(fields["term"]),
                index=int(fields["index"]),
                free_bytes=int(fields["freeBytes"]),
                mounted=_text(fields, "mounted"),
                set_aside=tuple(
                    SetAside(str(directory), int(size_bytes), int(keep_until_s))
                    for directory, size_bytes, keep_until_s in fields.get("setAside", ())
                ),
                prepared=tuple(map(str, fields.get("prepared", ()))),
                release=str(fields.get("release", _FIRST_RELEASE)),
                disputed=bool(fields.get("disputed")),
                quota_compaction=(
                    QuotaCompaction(*map(int, compaction))
                    if (compaction := fields.get("quotaCompaction"))
                    else None
                ),
            )


def digest(contents: Iterable[bytes]) -> str:
    """Hashes the mounted files, so that the operator can tell when a pod has the current ones.

    The order is: the retired list, the certificate and CA for clients, and then those for peers.
    """
    return hashlib.sha256(b"\0".join(filter(None, contents))).hexdigest()[:16]


def retired_list(cluster_ids: Iterable[int]) -> str:
    """Lists the clusters that a recovery or a restore has replaced. No pod may run one."""
    return "".join(f"{each:x}\n" for each in cluster_ids)


def is_retired(cluster_id: int, listed: bytes) -> bool:
    return f"{cluster_id:x}".encode() in listed.split()


def _encode(**fields: object) -> str:
    return json.dumps({"version": VERSION, **fields}, separators=(",", ":"))


@contextmanager
def _decoding(what: str, text: str | bytes) -> Iterator[dict[str, Any]]:
    """Gives the fields, and raises FormatError if the block finds one missing or malformed."""
    try:
        fields = json.loads(text)
        if fields["version"] != VERSION:
            raise ValueError(f"it has version {fields['version']}; this release reads {VERSION}")
        yield fields
    except KeyError as error:
        raise FormatError(f"unreadable {what}: it lacks {error}") from None
    except (TypeError, ValueError) as error:
        raise FormatError(f"unreadable {what}: {error}") from None


def _text(fields: Mapping[str, object], key: str) -> str:
    value = fields[key]
    if not isinstance(value, str):
        raise TypeError(f"{key} is not a string")
    return value
