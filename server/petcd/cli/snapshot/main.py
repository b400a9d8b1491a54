"""`petcd snapshot`, with the flags of etcdctl for `save`, and of etcdutl for the rest."""

import asyncio
import os
import signal
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from petcd.cli.console.progress import ProgressReport
from petcd.cli.console.streams import print_error, print_lines
from petcd.cli.console.syntax import BadSyntax, Command, Flag, Program, switch
from petcd.cli.ctl.global_flags import access_flags
from petcd.cli.snapshot import decrypt, output
from petcd.config import ConfigError
from petcd.config.kinds import CLUSTER, LIST, PATH, STRING, UINT, URLS, word
from petcd.formats.bbolt import BadSnapshot
from petcd.formats.etcd.snapshot_file import verify
from petcd.system.signals import interrupt_on_sigterm

FOUNDER_FLAGS = (
    Flag("data-dir", PATH, "", "the directory to make; NAME.etcd if not given"),
    Flag("wal-dir", PATH, "", "where the log goes, if not in the data directory"),
    Flag("name", STRING, "default", "this member's name"),
    Flag("initial-cluster", CLUSTER, "default=http://localhost:2380", "all of the members"),
    Flag("initial-cluster-token", STRING, "etcd-cluster", "goes into the member and cluster IDs"),
    Flag("initial-advertise-peer-urls", URLS, "http://localhost:2380", "this member's"),
    Flag(
        "bump-revision",
        UINT,
        "0",
        "add this to the revision, with --mark-compacted; 0 keeps the revision. "
        "If not given, the cluster skips the revisions that clients may have seen",
    ),
    switch("mark-compacted", "compact at the new revision, so watchers list anew"),
    switch(
        "drop-managed-users", "leave out the users of EtcdTenants, which the operator adds again"
    ),
    Flag("initial-memory-map-size", UINT, "0", "no effect"),
)
_RECIPIENT = Flag(
    "recipient", LIST, "", "encrypt with age to this public key, or those in this file; repeatable"
)
_IDENTITY = Flag("identity", LIST, "", "a file with a private key that opens FILE; repeatable")
_RESTORE = (
    _IDENTITY,
    *FOUNDER_FLAGS,
    switch("skip-hash-check", "ignore the digest; member/snap/db has none"),
    Flag("etcd-wal-dir", PATH, "", "with member/snap/db: etcd's wal-dir, if it had one"),
)
_FORMAT = word("simple", "json", "table", "fields")
_PROGRAM = Program(
    "petcd snapshot",
    (
        Command(
            "save",
            "FILE",
            "Copy one running member's state to a file. ETCDCTL_* variables apply.",
            (*access_flags(command_timeout="0"), _RECIPIENT),
        ),
        Command(
            "status",
            "FILE",
            "Check a snapshot, and print its hash, revision, keys and size.",
            (_IDENTITY,),
        ),
        Command(
            "restore", "FILE", "Make a data directory for a member of a new cluster.", _RESTORE
        ),
    ),
    (Flag("write-out", _FORMAT, "simple", "simple, json, table or fields", "w"),),
)


def main(args: Sequence[str]) -> int:
    """`args` follow the word `snapshot`. Raises HelpWanted or OutputClosed."""
    # A half-made file or directory is removed only if the stop comes as an exception.
    interrupt_on_sigterm()
    try:
        print_lines([_report(args)])
    except (BadSnapshot, ConfigError, OSError) as error:
        print_error(f"petcd: {error}")
        return 2 if isinstance(error, BadSyntax) else 1
    except KeyboardInterrupt:
        print_error("petcd: interrupted")
        return 128 + signal.SIGINT
    return 0


def _report(args: Sequence[str]) -> str:
    line = _PROGRAM.parse(args, os.environ)
    if len(line.operands) != 1:
        raise BadSyntax(f"snapshot {line.command.name} takes one FILE")
    file = Path(line.operands[0])
    with closing(ProgressReport()) as progress:
        # `save` needs grpcio and `restore` needs RocksDB, which are slow to import.
        if line.command.name == "save":
            from petcd.cli.snapshot.save import save

            asyncio.run(save(line, file, progress))
            return f"Snapshot saved at {file}"
        identities = [Path(each) for each in line.flags.identity]
        if line.command.name == "restore":
            from petcd.cli.snapshot import restore

            # The data directory's file system must have room for the snapshot anyway.
            with decrypt.in_clear(file, identities, restore.data_dir(line), progress) as plain:
                return restore.run(line, plain, progress)
        with decrypt.in_clear(file, identities, None, progress) as plain:
            summary = verify(plain, need_digest=False, progress=progress)
        return output.status(summary, line.flags.write_out)
