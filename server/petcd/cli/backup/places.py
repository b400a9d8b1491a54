"""Turns the flags that name a backup, and its keys, into an `Archive`."""

from pathlib import Path

from petcd.backup.archive import Archive
from petcd.cli.console.syntax import CommandLine
from petcd.config import ConfigError
from petcd.destinations import open_destination
from petcd.formats import age


def archive_of(line: CommandLine) -> Archive:
    flags = vars(line.flags)
    try:
        recipients = age.read_public_keys(flags.get("recipient", ()))
        paths = map(Path, flags.get("identity", ()))
        identities = [it for path in paths for it in age.read_identities(path)]
    except age.AgeError as error:
        raise ConfigError(str(error)) from None
    return Archive(open_destination(flags.get("to") or flags["from"]), recipients, identities)
