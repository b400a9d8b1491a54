"""Makes a data directory, for a member of a new cluster, from one of etcd's snapshots or ours."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from petcd.api.pb.rpc_pb2 import AlarmType
from petcd.config.urls import Cluster
from petcd.formats.etcd import wal, wal_entries
from petcd.formats.etcd.snapshot_file import Progress, SnapshotFile, opened, unreported
from petcd.formats.etcd.wal_entries import EtcdLog
from petcd.member.identity import Identity, founders
from petcd.member.restore import from_etcd_dir
from petcd.member.restore.database_import import DatabaseImport, RestoreError
from petcd.member.restore.digest_check import checking_digest
from petcd.node import founding
from petcd.storage.directory import DRAFT, DirectoryError, DirectoryLock, create_member
from petcd.storage.protocols import Disk, StorageError

# These do not make a directory non-empty. Storage systems put them on a fresh volume, or a restore
# that was killed left them.
_HARMLESS = frozenset({"lost+found", "System Volume Information", DRAFT})
_HARMLESS_PREFIXES = (".", "#", "@", "~", "$")
_DB_ALONE = "a copy of db in another directory is restored alone, without the last writes"


@dataclass(frozen=True, kw_only=True)
class Founder:
    data_dir: Path
    wal_dir: Path | None = None
    #: This member's name, and all founders. Each founder must restore the same file in the same
    #: way.
    name: str
    cluster: Cluster
    token: str
    #: This is added to the revision. Any value but 0 also compacts there, so every watcher lists
    #: anew. With None the history stays, and the cluster skips revisions at its first start.
    bump_revision: int | None = None
    #: Leave out the users of EtcdTenants, so that one that was deleted since gets no access back.
    drop_managed_users: bool = False


@dataclass(frozen=True, kw_only=True)
class RestorePlan(Founder):
    snapshot: Path
    skip_hash_check: bool = False
    #: Where Go etcd's log is, if the snapshot is its database and the log is not beside that.
    etcd_wal_dir: Path | None = None


@dataclass(frozen=True)
class Restored:
    identity: Identity
    revision: int
    keys: int
    warnings: tuple[str, ...]


def restore(plan: RestorePlan, progress: Progress = unreported) -> Restored:
    """Blocks. Raises BadSnapshot for a fault of the file, and RestoreError for any other."""
    try:
        with (
            opened(plan.snapshot, progress) as file,
            preparing(plan),
            nullcontext(_passes) if plan.skip_hash_check else checking_digest(file) as check,
        ):
            log = _etcd_log(plan, file)
            restored = found(plan, file, log, check)
    except wal.BadWal as error:
        raise RestoreError(
            f"cannot apply etcd's log to {plan.snapshot}: {error}. "
            f"{from_etcd_dir.SNAPSHOT_ADVICE}. If etcd cannot start either: {_DB_ALONE}"
        ) from None
    return replace(restored, warnings=(*restored.warnings, *_what_may_be_missing(file, log)))


@contextmanager
def preparing(founder: Founder) -> Iterator[None]:
    """Holds the empty data directory for `found`. A fault of the disk becomes a RestoreError."""
    if founder.name not in founder.cluster:
        raise RestoreError(f"the initial cluster has no member named {founder.name!r}")
    try:
        with _locked_empty_dir(founder.data_dir, founder.wal_dir):
            yield
    except (DirectoryError, StorageError, OSError) as error:
        raise RestoreError(str(error)) from error


def _passes() -> None:
    """The check of a caller that has none."""


def found(
    founder: Founder,
    file: SnapshotFile,
    log: EtcdLog | None = None,
    last_check: Callable[[], None] = _passes,
) -> Restored:
    """The member is kept only if `last_check` raises nothing."""
    own, members = founders(founder.cluster, founder.token, founder.name)
    imported = DatabaseImport(file, log, founder.bump_revision, founder.drop_managed_users)

    def write(disk: Disk) -> None:
        founding.found(disk, own.new_local(), members, imported.fill, file.progress)
        last_check()

    create_member(founder.data_dir, write, founder.wal_dir)
    warnings = [
        f"the snapshot was taken under a {name} alarm, which is not carried over"
        for name, kind in sorted(AlarmType.items())
        if any(kind == raised for _, raised in imported.alarms)
    ]
    return Restored(own, imported.revision, imported.keys, (*warnings, *imported.warnings))


def _etcd_log(plan: RestorePlan, file: SnapshotFile) -> EtcdLog | None:
    """Returns None for a saved snapshot, and for a database copied out of its data directory."""
    if file.has_digest:
        if plan.etcd_wal_dir:
            raise RestoreError("--etcd-wal-dir goes with member/snap/db, not with a saved snapshot")
        return None
    # Either the file or a directory above it may be a link.
    paths = (plan.snapshot.absolute(), plan.snapshot.resolve())
    members = [it.parent.parent for it in paths if it.match("snap/db")]
    for member in filter(from_etcd_dir.has_petcd_files, members):
        raise RestoreError(
            f"petcd has run on {member}, and {plan.snapshot} lacks all that it wrote. Start petcd "
            "there and save a snapshot. To restore what etcd left all the same, copy snap and wal "
            "to another directory"
        )
    if plan.etcd_wal_dir:
        return wal_entries.read(file, plan.etcd_wal_dir)
    for wal_dir in (*(it / "wal" for it in members), *(it.with_name("wal") for it in paths)):
        if wal.files_in(wal_dir):
            return wal_entries.read(file, wal_dir)
    if members:
        raise RestoreError(
            f"etcd's log is not in {members[0] / 'wal'}, and may hold writes that {plan.snapshot} "
            f"lacks. Name etcd's wal-dir with --etcd-wal-dir. If the log is lost: {_DB_ALONE}"
        )
    return None


def _what_may_be_missing(file: SnapshotFile, log: EtcdLog | None) -> Iterator[str]:
    if log and log.v2_notice:
        yield log.v2_notice
    if log and not (log.is_alone or log.is_unused):
        term, index = log.end
        yield (
            f"this etcd member's log ends at term {term}, index {index}, and another's may go "
            "further. Of a majority of stopped members, the one with the highest term, and then "
            "index, has every acknowledged write"
        )
    elif not (log or file.has_digest):
        yield (
            "the file has no digest, and no log of etcd is beside it. If it is a copy of "
            "member/snap/db from an etcd that was running or was killed, it lacks the last "
            "acknowledged writes. Restore it from its place beside member/wal to have them all"
        )


@contextmanager
def _locked_empty_dir(data_dir: Path, wal_dir: Path | None) -> Iterator[None]:
    """Locks it, and after a failure removes the directories that were made for it and its log."""
    needed = (path for it in (wal_dir, data_dir) if it for path in (it, *it.parents))
    made = [path for path in needed if not path.exists()]
    try:
        with closing(DirectoryLock(data_dir)):
            names = {entry.name for entry in data_dir.iterdir()} - _HARMLESS
            if any(not name.startswith(_HARMLESS_PREFIXES) for name in names):
                raise RestoreError(f'data-dir "{data_dir}" not empty; restore into a new one')
            yield
    except BaseException:
        for path in made:
            with suppress(OSError):
                path.rmdir()
        raise
