"""`petcd backup verify`: a rehearsal. It fails unless the restored store is the cluster's."""

import asyncio
import tempfile
from contextlib import closing
from pathlib import Path

from petcd.api.errors import EtcdError
from petcd.backup import documents
from petcd.backup.archive import Archive
from petcd.backup.restoring.verify import Witness, ask_source, rehearse
from petcd.cli.backup.places import archive_of
from petcd.cli.backup.source import reaching
from petcd.cli.console.formatting import as_json
from petcd.cli.console.progress import ProgressReport
from petcd.cli.console.streams import print_lines
from petcd.cli.console.syntax import CommandLine
from petcd.config import ConfigError
from petcd.storage.protocols import StorageError


def run(line: CommandLine) -> None:
    archive, scratch_dir = archive_of(line), line.flags.scratch_dir or Path(tempfile.gettempdir())
    if not scratch_dir.is_dir():
        raise ConfigError(f"--scratch-dir: {scratch_dir} is not a directory")
    witness = asyncio.run(_ask(line, archive))
    try:
        with closing(ProgressReport()) as progress:
            verdict = rehearse(archive, witness, scratch_dir, progress)
    except StorageError as error:
        raise ConfigError(str(error)) from None
    is_same, what = verdict.hash == witness.hash, "keys" if witness.compacted is None else "history"
    warnings = verdict.warnings
    if line.flags.write_out == "json":
        origin = {
            "line": witness.pin.line,
            "pin": str(witness.pin),
            **documents.point(verdict.point),
        }
        hashes = {"compared": what, "hash": verdict.hash, "sourceHash": witness.hash}
        found = {"verified": is_same, "keys": verdict.keys, "warnings": warnings}
        print_lines([as_json(origin | hashes | found)])
    elif is_same:
        outcome = (
            f"Verified {verdict.point}: {verdict.keys} keys, and the same hash of the {what} as "
            f"{witness.endpoint} has, {witness.hash}"
        )
        print_lines([*(f"Warning: {it}" for it in warnings), outcome])
    if not is_same:
        raise ConfigError(
            f"the backup differs from the cluster at revision {witness.revision}: the hash of its "
            f"{what} is {verdict.hash}, and {witness.endpoint} has {witness.hash}"
        )


async def _ask(line: CommandLine, archive: Archive) -> Witness:
    async with reaching(line) as source:
        try:
            return await ask_source(source.runtime, source.dialer, source.endpoints, archive)
        except EtcdError as error:
            raise ConfigError(f"cannot ask the cluster for its hash: {error}") from None
