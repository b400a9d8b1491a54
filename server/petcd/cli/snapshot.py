"""`petcd snapshot save|status|restore`."""

import asyncio
import signal
import sys
from argparse import Namespace
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from petcd.api.snapshot import BadSnapshot
from petcd.api.snapshot.file import Progress, verify
from petcd.cli import snapshot_flags, snapshot_output
from petcd.config import ConfigError
from petcd.config.bootstrap import check_bootstrap
from petcd.config.settings import Config
from petcd.member.restore import Plan, RestoreError, restore

_INTERRUPTED = 130


def main(args: Sequence[str]) -> int:
    """`args` follow the word `snapshot`."""
    flags = snapshot_flags.parse(args)
    # Unwinding is what removes a half-made file or directory.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    command = {"save": _save, "status": _status, "restore": _restore}[flags.command]
    try:
        with closing(snapshot_output.ProgressBar()) as progress:
            report = command(flags, progress)
    except (BadSnapshot, ConfigError, RestoreError, OSError) as error:
        print(f"petcd: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("petcd: interrupted", file=sys.stderr)
        return _INTERRUPTED
    print(report)
    return 0


def _save(flags: Namespace, progress: Progress) -> str:
    # Only this command needs grpcio, which is slow to load.
    from petcd.cli.snapshot_save import save

    save(flags, progress)
    return f"Snapshot saved at {flags.file}"


def _status(flags: Namespace, progress: Progress) -> str:
    summary = verify(flags.file, need_digest=False, progress=progress)
    return snapshot_output.status(summary, flags.write_out)


def _restore(flags: Namespace, progress: Progress) -> str:
    if bool(flags.bump_revision) != flags.mark_compacted:
        raise ConfigError("--mark-compacted required if --bump-revision > 0, disallowed otherwise")
    config = Config(
        name=flags.name,
        initial_cluster=flags.initial_cluster,
        initial_advertise_peer_urls=flags.initial_advertise_peer_urls,
    )
    asyncio.run(check_bootstrap(config))
    plan = Plan(
        snapshot=flags.file,
        data_dir=flags.data_dir or Path(f"{flags.name}.etcd"),
        wal_dir=flags.wal_dir,
        name=flags.name,
        cluster=flags.initial_cluster,
        token=flags.initial_cluster_token,
        bump_revision=flags.bump_revision,
        skip_hash_check=flags.skip_hash_check,
    )
    restored = restore(plan, progress)
    return "\n".join(
        [
            *(f"Warning: {warning}" for warning in restored.warnings),
            f"Restored {restored.keys} keys at revision {restored.revision} into {plan.data_dir}, "
            f"as member {restored.identity.member_id:x} "
            f"of cluster {restored.identity.cluster_id:x}",
        ]
    )
