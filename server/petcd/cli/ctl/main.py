"""`petcd ctl COMMAND`: finds the command, runs it, and turns what went wrong into an exit code."""

import asyncio
import os
import signal
from collections.abc import Sequence

from petcd.api.errors import Corrupt, EtcdError
from petcd.cli.console.failure import BadArguments, CommandError, ExitCode
from petcd.cli.console.streams import print_error
from petcd.cli.console.syntax import VARIABLE_PREFIX, CommandLine, Flag, Program
from petcd.cli.ctl.access import ClusterAccess
from petcd.cli.ctl.action import Action
from petcd.cli.ctl.commands import (
    auth,
    endpoint,
    keys,
    lock,
    maintenance,
    members,
    perf,
    quotas,
    roles,
    standby,
    users,
    v2,
    watch,
)
from petcd.cli.ctl.fence import with_fence_note
from petcd.cli.ctl.global_flags import access_flags
from petcd.config import ConfigError
from petcd.config.kinds import STRING

_FORMAT = "simple, json, table, fields or protobuf"
_API = "ETCDCTL_API"
_MODULES = (
    *(keys, watch, lock, members, endpoint, maintenance),
    *(users, roles, auth, quotas, standby, v2, perf),
)

PROGRAM = Program(
    "petcd ctl",
    [action for part in _MODULES for action in part.ACTIONS],
    (
        Flag("write-out", STRING, "simple", _FORMAT, "w", has_variable=True),
        *access_flags(command_timeout="5s"),
    ),
    absent={
        **dict.fromkeys(
            (
                *("lease", "txn", "elect", "move-leader", "make-mirror"),
                *("endpoint hashkv", "check datascale", "downgrade", "completion"),
            ),
            "use etcdctl, which works with petcd",
        ),
        "backup": "use `petcd backup`",
        "snapshot": "use `petcd snapshot`",
        "version": "use `petcd --version`",
    },
)


def main(arguments: Sequence[str]) -> int:
    """`arguments` follow the word `ctl`. Raises HelpWanted or OutputClosed."""
    try:
        line = PROGRAM.parse(arguments, os.environ)
        _check_variables(line)
        asyncio.run(_run(line))
    except ConfigError as error:
        print_error(f"Error: {error}")
        return error.exit_code
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 0


def _check_variables(line: CommandLine) -> None:
    version = os.environ.get(_API) or "3"
    # Whoever copies v2 keys is likely to have exported it for etcdctl.
    if version != "3" and not (version == "2" and line.command in v2.ACTIONS):
        raise CommandError(
            f"{_API}={version} is not supported: only version 3 is spoken. Unset the variable"
        )
    flags = (*PROGRAM.flags, *(flag for each in PROGRAM.commands for flag in each.flags))
    known = {_API, *watch.VARIABLES, *(flag.variable for flag in flags if flag.has_variable)}
    for name in sorted(os.environ.keys() - known):
        if name.startswith(VARIABLE_PREFIX):
            # The warning leaves out the value, which may be a password under a misspelt name.
            print_error(f"Warning: unrecognized environment variable {name}")


async def _run(line: CommandLine) -> None:
    action, form = line.command, line.flags.write_out
    assert isinstance(action, Action)
    if not action.takes(len(line.operands)):
        raise BadArguments(f"{action.name} takes {action.operands or 'no arguments'}")
    # The format is checked first. etcdctl makes the change, and only then fails on the format.
    if form not in action.formats:
        choices = ", ".join(action.formats)
        raise CommandError(
            f'--write-out "{form}": {action.name} prints {choices}', ExitCode.BAD_FEATURE
        )
    access = await ClusterAccess.of(line)
    try:
        await action.run(line, access)
    except Corrupt as error:
        raise CommandError(await with_fence_note(str(error), access)) from None
    except EtcdError as error:
        raise CommandError(str(error)) from None
