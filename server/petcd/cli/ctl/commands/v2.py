"""v2 copy."""

from petcd.cli.console.syntax import CommandLine, Flag, switch
from petcd.cli.ctl.access import ClusterAccess
from petcd.cli.ctl.action import Action
from petcd.config.kinds import PATH, STRING, URLS


async def _copy(line: CommandLine, access: ClusterAccess) -> None:
    # No other command needs its HTTP client and its readers of etcd's files.
    from petcd.cli.ctl import v2_copy

    await v2_copy.run(line, access)


ACTIONS = (
    Action(
        "v2 copy",
        "[PATH...]",
        "Copy the v2 keys of a running Go etcd, or those under each PATH, to the cluster.",
        (
            Flag("from", URLS, "", "client URLs of that etcd; the first that answers is read"),
            Flag("from-cacert", PATH, "", "the CA of its certificate"),
            Flag("from-cert", PATH, "", "the certificate to show it"),
            Flag("from-key", PATH, "", "the key of that"),
            Flag("from-user", STRING, "", "a user of its v2 API, as --user", has_variable=True),
            Flag("from-data-dir", PATH, "", "a member's data directory, to find all hidden keys"),
            Flag("from-wal-dir", PATH, "", "that member's wal-dir, if it has one"),
            switch("overwrite", "replace keys that have another value in the cluster"),
            switch("prune", "delete keys under the PATHs that the source does not have"),
            switch("dry-run", "say what would be done, and write nothing"),
        ),
        run=_copy,
        formats=("simple", "json"),
    ),
)
