"""`petcd snapshot restore`: turns etcdutl's flags into a `RestorePlan`, and reports the result."""

import asyncio
from pathlib import Path

from petcd.cli.console.syntax import CommandLine
from petcd.config import ConfigError
from petcd.config.settings import Config
from petcd.formats.etcd.snapshot_file import Progress
from petcd.member.initial_cluster import check_bootstrap
from petcd.member.restore.database_import import RestoreError
from petcd.member.restore.from_snapshot import Founder, Restored, RestorePlan, restore


def data_dir(line: CommandLine) -> Path:
    return line.flags.data_dir or Path(f"{line.flags.name}.etcd")


def run(line: CommandLine, file: Path, progress: Progress) -> str:
    founder, flags = founder_of(line), line.flags
    plan = RestorePlan(
        **vars(founder),
        snapshot=file,
        skip_hash_check=flags.skip_hash_check,
        etcd_wal_dir=flags.etcd_wal_dir,
    )
    try:
        return report(founder, restore(plan, progress))
    except RestoreError as error:
        raise ConfigError(str(error)) from None


def founder_of(line: CommandLine) -> Founder:
    flags = line.flags
    if bool(flags.bump_revision) != flags.mark_compacted:
        raise ConfigError("--mark-compacted required if --bump-revision > 0, disallowed otherwise")
    config = Config(
        name=flags.name,
        initial_cluster=flags.initial_cluster,
        initial_advertise_peer_urls=flags.initial_advertise_peer_urls,
    )
    asyncio.run(check_bootstrap(config))
    return Founder(
        data_dir=data_dir(line),
        wal_dir=flags.wal_dir,
        name=flags.name,
        cluster=flags.initial_cluster,
        token=flags.initial_cluster_token,
        bump_revision=flags.bump_revision if "bump-revision" in line.given else None,
        drop_managed_users=flags.drop_managed_users,
    )


def report(founder: Founder, restored: Restored) -> str:
    return "\n".join(
        [
            *(f"Warning: {warning}" for warning in restored.warnings),
            f"Restored {restored.keys} keys at revision {restored.revision} into "
            f"{founder.data_dir}, as member {restored.identity.member_id:x} "
            f"of cluster {restored.identity.cluster_id:x}",
        ]
    )
