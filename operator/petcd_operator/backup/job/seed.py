"""Restores a backup into the data directory of a new cluster's first member."""

import asyncio
import fcntl
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from petcd.destinations import Denied
from petcd.formats import age
from petcd.system.fsync import sync_directory, write_private
from petcd_operator.backup import sealed_ca
from petcd_operator.backup.job import continuous
from petcd_operator.backup.job.command import petcd
from petcd_operator.backup.job.store import (
    Failure,
    SnapshotStore,
    Tally,
    check_sha256,
    sha256_of,
    write_private_copy,
)
from petcd_operator.backup.tasks import NAME_THE_IDENTITY, Result, Seed, SeedFacts
from petcd_operator.tls.authority import Authority

_MEMBER = "member"
# The restore is staged on the data volume, which has room for a download, so that one rename
# completes it.
_STAGE = "restore.tmp"
# The receipt's name ends with the token. It tells a second run of the same restore that the member
# is its own.
_RECEIPT = "restored-"
_ROOM_POLL_S = 0.05
# A Job's answer has 4 kB in all.
_MAX_WARNINGS, _MAX_WARNING_CHARS = 3, 200


def seed(task: Seed, store: SnapshotStore) -> Result:
    """It may be killed at any point, and run again."""
    data_dir = Path(task.data_dir)
    receipt, stage = data_dir / f"{_RECEIPT}{task.token}", data_dir / _STAGE
    data_dir.mkdir(mode=0o700, exist_ok=True)
    with _locked(data_dir):
        try:
            if not (receipt.exists() and _holds_member(data_dir)):
                _clear(data_dir)
                stage.mkdir(mode=0o700)
                result = asyncio.run(_within_reserve(task, store, stage))
                write_private(receipt, result.model_dump_json().encode())
                sync_directory(data_dir)
                (stage / "data" / _MEMBER).rename(data_dir / _MEMBER)
            sync_directory(data_dir)
        finally:
            shutil.rmtree(stage, ignore_errors=True)
    return Result.model_validate_json(receipt.read_bytes())


@contextmanager
def _locked(data_dir: Path) -> Iterator[None]:
    """Takes the lock on the data directory that a running member holds."""
    descriptor = os.open(data_dir, os.O_RDONLY | os.O_DIRECTORY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Failure("the volume is in use by a member, or by another restore") from None
        yield
    finally:
        os.close(descriptor)


def _holds_member(data_dir: Path) -> bool:
    """Judges as the server does, since storage systems put entries on a fresh volume."""
    member = data_dir / _MEMBER
    return member.exists() and any(member.iterdir())


def _clear(data_dir: Path) -> None:
    """Removes what a killed restore left. Raises Failure if the directory holds a member."""
    if _holds_member(data_dir):
        raise Failure(
            f"the volume already holds data ({_MEMBER}), which a restore never overwrites; "
            "delete the volume's claim, or restore under another name"
        )
    for receipt in data_dir.glob(f"{_RECEIPT}*"):
        receipt.unlink()
    shutil.rmtree(data_dir / _STAGE, ignore_errors=True)


async def _within_reserve(task: Seed, store: SnapshotStore, stage: Path) -> Result:
    """Stops before it would fill the volume of a running member, which would raise NOSPACE."""
    restore = _restore_point if task.point else _restore_snapshot
    work = asyncio.create_task(restore(task, store, stage))
    while task.reserve_bytes and not work.done():
        if shutil.disk_usage(stage).free < task.reserve_bytes:
            work.cancel()
            await asyncio.wait([work])
            raise Failure(
                "the volume has no room for the backup and the new data beside the old; "
                "raise storage.size"
            )
        await asyncio.wait([work], timeout=_ROOM_POLL_S)
    return await work


async def _restore_point(task: Seed, store: SnapshotStore, stage: Path) -> Result:
    ca_dir = stage / "ca"
    found = await continuous.restore(task, _founder_flags(task, stage), ca_dir)
    point = {"revision": found["revision"], "time": found["time"]}
    outcome = f"Restored revision {found['revision']} of {found['time']}, from {store.location}"
    result = _with_facts(Result(succeeded=True, message=outcome), stage, found["warnings"], **point)
    if not (task.wants_ca and task.identity_file):
        return result
    return _with_ca(result, ca_dir, Path(task.identity_file))


def _with_ca(result: Result, ca_dir: Path, identity_file: Path) -> Result:
    if not ca_dir.exists():
        return result.model_copy(update={"ca_problem": "the continuous backup holds none"})
    try:
        files = (ca_dir / "ca.crt", ca_dir / "ca.key")
        secret = Authority.from_bundle(*(it.read_bytes() for it in files)).secret()
    except ValueError as error:
        return result.model_copy(update={"ca_problem": str(error)})
    manifest = json.dumps({"data": secret.encode()}).encode()
    sealed = sealed_ca.seal(manifest, identity_file.read_bytes())
    return result.model_copy(update={"sealed_ca": sealed})


def _with_facts(result: Result, stage: Path, warnings: list[str], **point: object) -> Result:
    size_bytes = sum(it.stat().st_size for it in (stage / "data").rglob("*") if it.is_file())
    shown = [each[:_MAX_WARNING_CHARS] for each in warnings[:_MAX_WARNINGS]]
    facts = SeedFacts.model_validate({"size_bytes": size_bytes, "warnings": shown or None, **point})
    message = "; ".join([result.message, *warnings])
    return result.model_copy(update={"message": message, "seeded": facts})


async def _fetch(task: Seed, store: SnapshotStore, stage: Path) -> tuple[Path, Result]:
    """The snapshot in the clear, and a Result that says what became of its CA."""
    result = Result(succeeded=True, message="")
    if not age.is_encrypted(await store.first_bytes(age.MAGIC_BYTES)):
        snapshot = await store.fetch(stage)
        if task.sha256:
            check_sha256(sha256_of(snapshot), store.location, task.sha256)
        return snapshot, result
    if not task.identity_file:
        raise Failure(f"{store.location} is encrypted; {NAME_THE_IDENTITY}")
    identities, identity_file = _identities(Path(task.identity_file))
    found = Tally()
    plain = age.decrypt(found.of(store.read()), identities, store.location)
    snapshot = await write_private_copy(plain, stage / "decrypted.db")
    check_sha256(found.sha256, store.location, task.sha256)
    try:
        encrypted_ca = await store.encrypted_ca(task.ca_sha256) if task.wants_ca else None
    except Denied:
        if task.ca_sha256:
            raise
        why = "the bucket denies access to it, or there is none"
        return snapshot, result.model_copy(update={"ca_problem": why})
    if encrypted_ca:
        manifest = await age.decrypt_bytes(encrypted_ca, identities, "the backup's CA")
        result = result.model_copy(update={"sealed_ca": sealed_ca.seal(manifest, identity_file)})
    return snapshot, result


def _identities(path: Path) -> tuple[list[age.Identity], bytes]:
    try:
        return age.read_identities(path), path.read_bytes()
    except age.AgeError as error:
        raise Failure(str(error).replace(str(path), "the identity in its Secret")) from None


async def _restore_snapshot(task: Seed, store: SnapshotStore, stage: Path) -> Result:
    snapshot, result = await _fetch(task, store, stage)
    flags = [*_founder_flags(task, stage), f"--skip-hash-check={str(task.skip_hash_check).lower()}"]
    try:
        output = await petcd("snapshot", "restore", str(snapshot), *flags)
    except Failure as error:
        why = str(error).replace("--skip-hash-check", "skipHashCheck")
        raise Failure(why.replace(str(snapshot), store.location)) from None
    *warnings, outcome = output.replace(f" into {stage / 'data'},", ",").splitlines()
    result = result.model_copy(update={"message": f"{outcome}, from {store.location}"})
    return _with_facts(result, stage, warnings)


def _founder_flags(task: Seed, stage: Path) -> list[str]:
    flags = {
        "data-dir": stage / "data",
        "name": task.name,
        "initial-cluster": f"{task.name}={task.peer_url}",
        "initial-advertise-peer-urls": task.peer_url,
        "initial-cluster-token": task.token,
        "drop-managed-users": "true",
    }
    if not task.skip_revisions:
        flags["bump-revision"] = task.bump_revision
        flags["mark-compacted"] = str(task.bump_revision > 0).lower()
    return [f"--{flag}={value}" for flag, value in flags.items()]
