"""The commands and flags of `petcd backup`, and how each ends."""

import os
import signal
from collections.abc import Sequence

from petcd.backup.errors import BackupError
from petcd.backup.points import Pin, parse_time
from petcd.cli.console.streams import print_error
from petcd.cli.console.syntax import BadSyntax, Command, CommandLine, Flag, Program
from petcd.cli.ctl.global_flags import access_flags
from petcd.cli.snapshot.main import FOUNDER_FLAGS
from petcd.config import ConfigError
from petcd.config.kinds import DURATION, LIST, PATH, STRING, UINT, ValueKind, word
from petcd.config.urls import Url
from petcd.destinations import DestinationError
from petcd.system.signals import interrupt_on_sigterm

_PLACE = "a folder, or s3://, gs:// or az://BUCKET/FOLDER"
_URL = ValueKind("URL", lambda text: Url.parse(text) if text else None)
_TIME = ValueKind("time", lambda text: parse_time(text) if text else None)
_PIN = ValueKind("pin", lambda text: Pin.parse(text) if text else None)

# The other flags of etcdctl tune single requests, or their output.
_ACCESS = tuple(
    flag
    for flag in access_flags(command_timeout="0")
    if not flag.name.startswith(("max-", "hex", "debug"))
)
_FROM = Flag("from", STRING, "", _PLACE)
_IDENTITY = Flag("identity", LIST, "", "a file of age private keys; may be repeated")
_WRITE_OUT = Flag("write-out", word("simple", "json"), "simple", "simple or json", "w")

_PROGRAM = Program(
    "petcd backup",
    (
        Command(
            "run",
            "",
            "Back up every revision of a cluster, until it is stopped. ETCDCTL_* variables apply.",
            (
                Flag("to", STRING, "", _PLACE),
                Flag("retention", DURATION, "72h", "keep every point of this long restorable"),
                Flag("interval", DURATION, "2s", "write a segment this often while keys change"),
                Flag(
                    "recipient", LIST, "", "an age public key, or a file of them; may be repeated"
                ),
                Flag("include-ca-cert", LIST, "", "keep this CA too; may be repeated"),
                Flag("include-ca-key", PATH, "", "and the first one's key; needs --recipient"),
                Flag("listen-metrics-url", _URL, "", "serve /metrics, /status and /health here"),
                *_ACCESS,
            ),
        ),
        Command(
            "list", "", "Show the revisions and times that can be restored.", (_FROM, _WRITE_OUT)
        ),
        Command(
            "restore",
            "",
            "Make a data directory for a member of a new cluster, or an etcd snapshot file.",
            (
                _FROM,
                Flag("revision", UINT, "0", "restore this revision, and not the latest"),
                Flag("time", _TIME, "", "restore this time, such as 2027-01-05T10:00:00Z"),
                Flag("line", UINT, "0", "the line of history, if more than one has the point"),
                Flag("pin", _PIN, "", "LINE/RECORD: ignore what the backup has gained since"),
                _IDENTITY,
                Flag("to-snapshot", PATH, "", "write this snapshot file, and no data directory"),
                Flag("to-ca-dir", PATH, "", "also write the CA here, as ca.crt and ca.key"),
                Flag(
                    "scratch-dir",
                    PATH,
                    "",
                    "room for the base and segments; by default the output's",
                ),
                _WRITE_OUT,
                *FOUNDER_FLAGS,
            ),
        ),
        Command(
            "verify",
            "",
            "Restore the latest point to scratch space, and compare it with the running cluster.",
            (
                _FROM,
                _IDENTITY,
                Flag("scratch-dir", PATH, "", "room for three times the store; by default TMPDIR"),
                _WRITE_OUT,
                *_ACCESS,
            ),
        ),
    ),
)
# An unset variable in a script must not turn encryption off, or a chosen point into the latest.
_NEVER_EMPTY = (
    *("recipient", "include-ca-cert", "include-ca-key", "retention", "interval"),
    *("revision", "time", "line", "pin", "to-snapshot", "to-ca-dir"),
)


def main(args: Sequence[str]) -> int:
    """`args` follow the word `backup`. Raises HelpWanted or OutputClosed."""
    # A half-made file or directory is removed only if the stop comes as an exception.
    interrupt_on_sigterm()
    try:
        line = _PROGRAM.parse(args, os.environ)
        _check(line)
        _run(line)
    except (BackupError, ConfigError, DestinationError, OSError) as error:
        print_error(f"petcd: {error}")
        return 2 if isinstance(error, BadSyntax) else 1
    except KeyboardInterrupt:
        print_error("petcd: interrupted")
        return 128 + signal.SIGINT
    return 0


def _check(line: CommandLine) -> None:
    name, values = line.command.name, vars(line.flags)
    place = "to" if name == "run" else "from"
    if line.operands:
        raise BadSyntax(f"backup {name} takes no argument; name the backup with --{place}")
    if not values[place]:
        raise BadSyntax(f"backup {name} needs --{place}: {_PLACE}")
    for flag in sorted(line.given.intersection(_NEVER_EMPTY)):
        if not values[flag.replace("-", "_")]:
            raise BadSyntax(f"--{flag} is empty or 0")


def _run(line: CommandLine) -> None:
    # Each command imports only what it needs, since RocksDB and TLS are slow to load.
    if line.command.name == "run":
        from petcd.cli.backup.run import run
    elif line.command.name == "list":
        from petcd.cli.backup.listing import run
    elif line.command.name == "restore":
        from petcd.cli.backup.restore import run
    else:
        from petcd.cli.backup.verify import run
    run(line)
