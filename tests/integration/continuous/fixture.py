"""The committed backup of each format. `python -m tests.integration.continuous.fixture` adds one.

Line 1 is of Go etcd and encrypted, with a CA, passwords and two bases. Line 2 is of petcd, and
in the clear. The keys beside it protect nothing else.
"""

import json
import sys
import tarfile
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory

from google.protobuf.json_format import MessageToDict
from pyrage import x25519

from petcd.backup.records import FORMAT
from petcd.backup.writing.recorder import unix_ms
from tests.harness import backups
from tests.harness.binaries import ETCD, PETCD
from tests.harness.cluster import Cluster
from tests.harness.messages import delete_op, put_op
from tests.harness.pki import Authority
from tests.harness.waiting import eventually
from tests.integration.auth.realm import grant
from tests.integration.continuous.states import state_of

FILES = Path(__file__).with_name("files")
ARCHIVE, IDENTITY, EXPECTED = "backup.tar.xz", "identity.txt", "expected.json"
PASSWORD = "a password"


def plain(state):
    return json.loads(json.dumps(asdict(state), default=MessageToDict))


def unpack(version, place):
    with tarfile.open(version / ARCHIVE) as archive:
        archive.extractall(place, filter="data")
    return json.loads((version / EXPECTED).read_text())


def _change(client, backup, tag):
    """Each revision gets a segment of its own. Returns the state, with its time."""
    client.call("Auth.UserAdd", name=tag, password=PASSWORD)
    client.call("Auth.RoleAdd", name=tag)
    client.call("Auth.RoleGrantPermission", name=tag, perm=grant("READ", tag))
    lease = client.grant(100_000).ID
    for ops in (
        [put_op(f"{tag}/a", "one"), put_op(f"{tag}/b", b"\0\xff", lease=lease)],
        [put_op(f"{tag}/a", "two")],
        [delete_op(f"{tag}/a"), put_op(f"{tag}/c")],
    ):
        backup.wait_restorable(client.txn(success=ops).header.revision)
    client.compact(client.revision() - 2)
    backup.wait_restorable(unix_ms=unix_ms() + 2000)
    found = {"unix_ms": unix_ms(), "state": plain(state_of(client))}
    backup.wait_restorable(unix_ms=found["unix_ms"])
    return found


def _write(scratch, folder):
    place, identity, expected = scratch / "backup", x25519.Identity.generate(), []
    ca = Authority(scratch / "pki").issue("a CA")
    secret = [f"--recipient={identity.to_public()}"]
    secret += [f"--include-ca-cert={ca.cert}", f"--include-ca-key={ca.key}"]
    for line, (binary, flags) in enumerate([(ETCD, secret), (PETCD, [])], 1):
        with (
            Cluster(scratch / f"{line}", binary=binary, flags={"bcrypt-cost": 4}) as cluster,
            backups.Backup(cluster, place, scratch / "log", "--interval=50ms", *flags) as backup,
        ):
            client = cluster.start()[0].client
            backup.flags.append(f"--retention={'20s' if line == 1 else '1h'}")
            backup.start().wait_restorable()
            expected.append({"line": line, **_change(client, backup, "first")})
            if line == 1:
                eventually(lambda: len(list(place.glob("*/bases/[0-9]*"))) == 2)
                expected.append({"line": line, **_change(client, backup, "second")})
            assert backup.stop() == 0
    folder.mkdir(parents=True)
    with tarfile.open(folder / ARCHIVE, "w:xz") as archive:
        anonymous = {"uid": 0, "gid": 0, "uname": "", "gname": "", "mtime": 0, "deep": False}
        archive.add(place, ".", filter=lambda entry: entry.replace(**anonymous))
    (folder / IDENTITY).write_text(f"# It opens only the backup beside it.\n{identity}\n")
    (folder / EXPECTED).write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    if (FILES / f"format-{FORMAT}").exists():
        sys.exit(f"{FILES} has format {FORMAT} already")
    with TemporaryDirectory() as directory:
        _write(Path(directory), FILES / f"format-{FORMAT}")
