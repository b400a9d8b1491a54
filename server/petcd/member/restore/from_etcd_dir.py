"""Starts from Go etcd's data directory, so that a user can swap the binary.

petcd reads etcd's files once and never writes to them. It keeps its own beside them in `member/`,
so whoever moves or deletes that directory takes both. `from-etcd` records what etcd's files were.
If they differ at a later start, there are two histories, and only the user can choose between them.
"""

import asyncio
import hashlib
import json
import logging
import os
import threading
from contextlib import ExitStack
from pathlib import Path

from petcd.api.pb.raft_pb2 import HardState
from petcd.config.settings import Config
from petcd.formats.bbolt import BadSnapshot
from petcd.formats.etcd import wal, wal_entries
from petcd.formats.etcd.snapshot_file import SnapshotFile, opened
from petcd.formats.etcd.v2_store import V2Notice
from petcd.formats.etcd.wal_entries import EtcdLog
from petcd.member.identity import Identity
from petcd.member.restore.database_import import DatabaseImport
from petcd.node import founding
from petcd.node.errors import MemberError
from petcd.state.machine import StateMachine
from petcd.storage.directory import ARRIVING, DRAFT, MEMBER, create_member, holds_etcd
from petcd.storage.protocols import Disk
from petcd.system.fsync import sync_directory, sync_file

_RECORD = "from-etcd"
_OWN_FILES = (_RECORD, ARRIVING, "format", "log", "log-name", "state-*")

# This way loses no write, whatever it is that petcd cannot read.
SNAPSHOT_ADVICE = (
    "Start etcd on its files again, stop the clients that write, run `etcdctl snapshot save`, and "
    "restore that snapshot"
)

log = logging.getLogger(__name__)


class _StoppedError(Exception):
    pass


def has_petcd_files(member: Path) -> bool:
    return any(any(member.glob(pattern)) for pattern in _OWN_FILES)


async def convert_if_needed(config: Config) -> ExitStack:
    """Does nothing unless etcd has used the directory.

    The result holds a lock on etcd's database, so etcd cannot start until it is closed.
    """
    locks, stopped = ExitStack(), threading.Event()
    if not (holds_etcd(config.data_dir) or (config.data_dir / MEMBER / _RECORD).exists()):
        return locks
    work = asyncio.ensure_future(asyncio.to_thread(_convert_or_verify, config, locks, stopped))
    try:
        # Since Python 3.14, `shield` would log the error with which a stopped copy ends.
        await asyncio.wait([work])
        work.result()
    except BaseException:
        stopped.set()
        # The thread must end first, since the caller is about to unlock the directory.
        await asyncio.gather(work, return_exceptions=True)
        locks.close()
        raise
    return locks


def _convert_or_verify(config: Config, locks: ExitStack, stopped: threading.Event) -> None:
    def progress(*_: object) -> None:
        if stopped.is_set():
            raise _StoppedError

    member = config.data_dir / MEMBER
    database, wal_dir = member / "snap/db", config.wal_dir or member / "wal"
    taken_before = has_petcd_files(member)
    if taken_before:
        _move_in(member)
        if not (database.exists() and (member / _RECORD).exists()):
            raise _diverged(member)
    try:
        file = locks.enter_context(opened(database, progress))
        if not wal.files_in(wal_dir):
            raise MemberError(
                f"data-dir {config.data_dir} was written by Go etcd, whose log is not in "
                f"{wal_dir}. Set wal-dir as it was set for etcd"
            )
        fingerprint = _fingerprint(file, wal_dir)
        if not taken_before:
            _convert(config, file, wal_entries.read(file, wal_dir), fingerprint)
            _move_in(member)
        elif not (_is_unchanged(member / _RECORD, fingerprint) and (member / "format").exists()):
            raise _diverged(member)
    except (BadSnapshot, wal.BadWal) as error:
        raise MemberError(
            f"cannot start from Go etcd's files in {config.data_dir}, which are untouched: {error}"
            + (f". {SNAPSHOT_ADVICE}" if isinstance(error, wal.BadWal) else "")
        ) from None


def _convert(
    config: Config, file: SnapshotFile, etcd_log: EtcdLog, fingerprint: tuple[str, int]
) -> None:
    members, removed = etcd_log.members, etcd_log.removed
    is_lone = etcd_log.member_id in members and (etcd_log.is_alone or etcd_log.is_unused)
    if not is_lone:
        if not config.force_new_cluster or etcd_log.member_id not in members:
            raise _not_alone(config.data_dir, etcd_log)
        removed = removed | (members.keys() - {etcd_log.member_id})
        members = {etcd_log.member_id: members[etcd_log.member_id]}
    if etcd_log.v2_notice is V2Notice.NOT_COPIED and config.enable_v2:
        raise MemberError(
            f"{etcd_log.v2_notice}. data-dir {config.data_dir} is untouched. Start etcd again, and "
            "give that command its URL as both --endpoints and --from. To go on without those "
            "keys, start petcd once without --enable-v2"
        )
    if etcd_log.v2_notice:
        log.warning(etcd_log.v2_notice)
    fields = {"data-dir": str(config.data_dir), "requests-in-wal": len(etcd_log.requests)}
    log.info("copying the data of Go etcd", extra={"fields": fields})
    # Clients may have seen revisions that only other members have, or that came after the snapshot
    # that etcd was restored from. Unless the data is complete, such revisions are skipped.
    complete = is_lone and not etcd_log.is_unused
    imported = DatabaseImport(file, etcd_log, bump_revision=0 if complete else None)
    local = Identity(etcd_log.cluster_id, etcd_log.member_id).new_local()

    def fill(machine: StateMachine) -> int | None:
        checksum = imported.fill(machine)
        machine.membership.removed, machine.membership.alarms = removed, imported.alarms
        return checksum

    def write(disk: Disk) -> None:
        founding.found(disk, local, list(members.values()), fill)
        # Some clients, such as Patroni, take a member with a lower term for a stale one.
        disk.log.append(HardState(term=max(etcd_log.term, 1), commit=disk.log.base.index), [])
        disk.log.sync()
        _write_record(config.data_dir / DRAFT / _RECORD, fingerprint)

    create_member(config.data_dir, write, config.wal_dir)
    for warning in imported.warnings:
        log.warning(warning)
    log.warning(
        "copied the data of Go etcd; its own files stay at this revision",
        extra={"fields": {"revision": imported.revision, "keys": imported.keys}},
    )


def _move_in(member: Path) -> None:
    """Completes `create_member`, and can be repeated after a crash."""
    arriving = member / ARRIVING
    if arriving.exists():
        for path in list(arriving.iterdir()):
            path.rename(member / path.name)
        sync_directory(member)
        arriving.rmdir()
        sync_directory(member)


def _fingerprint(file: SnapshotFile, wal_dir: Path) -> tuple[str, int]:
    """Returns a digest that every run of etcd changes, and the database's mtime."""
    with wal.files_in(wal_dir)[-1].path.open("rb") as last:
        digest = hashlib.file_digest(last, "sha256")
    digest.update(file.meta.encode())
    return digest.hexdigest(), file.path.stat().st_mtime_ns


def _write_record(path: Path, fingerprint: tuple[str, int]) -> None:
    with path.open("w") as file:
        digest, written_ns = fingerprint
        json.dump({"version": 1, "digest": digest, "written-ns": written_ns}, file)
        file.flush()
        os.utime(path, ns=(written_ns, written_ns))
        sync_file(file.fileno())


def _is_unchanged(path: Path, fingerprint: tuple[str, int]) -> bool:
    try:
        record = json.loads(path.read_bytes())
        digest, written_ns = record["digest"], record["written-ns"]
    except (ValueError, KeyError, TypeError):
        return False
    # Restoring the same snapshot again can give the same bytes, so the mtime counts too. The record
    # was given the same mtime. If that has changed as well, the whole directory was copied.
    rewritten = fingerprint[1] != written_ns == path.stat().st_mtime_ns
    return bool(digest == fingerprint[0] and not rewritten)


def _not_alone(data_dir: Path, etcd_log: EtcdLog) -> MemberError:
    if etcd_log.member_id not in etcd_log.members:
        return MemberError(
            f"data-dir {data_dir} is that of a member that its Go etcd cluster has removed. "
            "Save a snapshot of that cluster and restore it"
        )
    term, index = etcd_log.end
    return MemberError(
        f"data-dir {data_dir} is that of one of {len(etcd_log.members)} Go etcd members, and is "
        "untouched. petcd cannot be their peer, and they may hold writes that this one lacks. "
        f"{SNAPSHOT_ADVICE} for each member. Or stop every member, and start only the one whose "
        "log ends at the highest term, and then index, with --force-new-cluster. This one's ends "
        f"at term {term}, index {index}"
    )


def _diverged(member: Path) -> MemberError:
    return MemberError(
        f"{member} has been used by both petcd and Go etcd, and their files do not belong "
        "together any longer: etcd has run there since, or files were replaced or removed. Each "
        f"may hold writes that the other lacks. To go on with petcd's data, move snap, wal and "
        f"{_RECORD} out of {member}. To go on with etcd's, rename {member} to {MEMBER}.petcd, and "
        f"move only snap and wal into a new {MEMBER}"
    )
