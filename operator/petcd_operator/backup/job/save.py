"""Takes a snapshot from a member and stores it."""

import asyncio
import base64
import json
from collections.abc import AsyncGenerator
from contextlib import aclosing
from pathlib import Path

from petcd.api.errors import Code, EtcdError
from petcd.api.pb import rpc_pb2 as pb
from petcd.client import backup
from petcd.client.transport.channel import keepalive
from petcd.client.transport.connection import Connection
from petcd.client.transport.tls import Tls
from petcd.formats import age
from petcd_operator import names
from petcd_operator.backup.file_names import ENCRYPTED
from petcd_operator.backup.job.store import Failure, SnapshotStore
from petcd_operator.backup.tasks import Save, SnapshotFacts
from petcd_operator.crd.security_spec import TlsSpec

# Outlasts an election, and the restart of the member that was being copied.
PATIENCE_S = 60.0
_PAUSE_S = 1.0
_KEEPALIVE = keepalive(time_s=10, timeout_s=30)


async def save(task: Save, store: SnapshotStore) -> SnapshotFacts:
    """Never replaces a file, so a Job that runs twice cannot change a verified backup."""
    if bool(task.recipients) != store.location.endswith(ENCRYPTED):
        raise Failure(f"{store.location} must end in {ENCRYPTED} exactly if there are recipients")
    recipients = [
        age.parse_recipient(key, f"encryption.recipients[{index}]")
        for index, key in enumerate(task.recipients or ())
    ]
    if await store.exists():
        return await store.check(Path(task.scratch_dir))
    tls = _tls(Path(task.tls_dir)) if task.tls_dir else None
    clock = asyncio.get_running_loop().time
    give_up_at = None
    while True:
        try:
            return await _copy(task, tls, store, recipients)
        except EtcdError as error:
            give_up_at = give_up_at or clock() + PATIENCE_S
            passing = error.code in (Code.UNAVAILABLE, Code.DEADLINE_EXCEEDED)
            if not passing or clock() > give_up_at:
                raise Failure(f"cannot get a snapshot from {task.endpoint}: {error}") from None
        await asyncio.sleep(_PAUSE_S)


def _tls(folder: Path) -> Tls:
    try:
        return Tls.from_files(folder / "ca.crt", folder / "tls.crt", folder / "tls.key")
    except ValueError as error:
        raise Failure(f"the cluster's client Secret is unusable: {error}") from None


async def _copy(
    task: Save, tls: Tls | None, store: SnapshotStore, recipients: list[age.Recipient]
) -> SnapshotFacts:
    async def snapshot() -> AsyncGenerator[bytes, None]:
        async with Connection(task.endpoint, tls=tls, channel_options=_KEEPALIVE) as client:
            # After a linearizable read this member holds every write acknowledged so far. One
            # that is cut off, or under a CORRUPT alarm, refuses it.
            read = pb.RangeRequest(key=b"\0", count_only=True)
            header = (await client.call(read, pb.RangeResponse)).header
            if (found := f"{header.cluster_id:x}") != task.cluster_id:
                raise Failure(f"{task.endpoint} is now cluster {found}, not {task.cluster_id}")
            async with aclosing(backup.stream(client)) as blobs:
                async for blob in blobs:
                    yield blob

    scratch = Path(task.scratch_dir)
    async with aclosing(snapshot()) as chunks:
        if recipients:
            return await store.put_encrypted(chunks, scratch, recipients, _ca_manifest(task))
        return await store.put(chunks, scratch)


def _ca_manifest(task: Save) -> bytes | None:
    """The CA's Secret, as kubectl takes it. None if the cluster has no CA of the operator's."""
    if not (task.ca_dir and task.cluster_name):
        return None
    # The kubelet swaps the link ..data when the Secret changes, so this is one version of it.
    folder = Path(task.ca_dir)
    folder = (folder / "..data").resolve() if (folder / "..data").exists() else folder
    files = {path.name: path.read_bytes() for path in sorted(folder.iterdir())}
    if "tls.key" not in files:
        return None
    metadata = {
        "name": TlsSpec().ca_secret(task.cluster_name),
        "labels": {names.CLUSTER_LABEL: task.cluster_name},
    }
    data = {name: base64.b64encode(content).decode() for name, content in files.items()}
    secret = {"apiVersion": "v1", "kind": "Secret", "type": "kubernetes.io/tls"}
    return json.dumps(secret | {"metadata": metadata, "data": data}).encode() + b"\n"
