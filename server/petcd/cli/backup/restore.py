"""`petcd backup restore`: into a data directory, or into an etcd snapshot file."""

from contextlib import AbstractContextManager, closing
from dataclasses import replace
from pathlib import Path

from petcd.backup import documents
from petcd.backup.restoring import outputs
from petcd.backup.restoring.fetch import Fetched, fetched
from petcd.backup.restoring.plan import Target
from petcd.cli.backup.places import archive_of
from petcd.cli.console.formatting import as_json
from petcd.cli.console.progress import ProgressReport
from petcd.cli.console.streams import print_lines
from petcd.cli.console.syntax import BadSyntax, CommandLine
from petcd.cli.snapshot.main import FOUNDER_FLAGS
from petcd.cli.snapshot.restore import founder_of, report
from petcd.config import ConfigError
from petcd.member.restore import from_snapshot
from petcd.member.restore.database_import import RestoreError


def run(line: CommandLine) -> None:
    _check(line)
    flags, archive = line.flags, archive_of(line)
    target = Target(revision=flags.revision, unix_ms=flags.time, line=flags.line, pin=flags.pin)

    def fetch(output_dir: Path) -> AbstractContextManager[Fetched]:
        scratch_dir = flags.scratch_dir or output_dir
        return fetched(archive, target, scratch_dir, progress, with_ca=bool(flags.to_ca_dir))

    with closing(ProgressReport()) as progress:
        if flags.to_snapshot:
            with fetch(flags.to_snapshot.parent) as found:
                outputs.write_snapshot(found.file, flags.to_snapshot, progress)
            warnings, outcome = found.warnings, [f"Snapshot saved at {flags.to_snapshot}"]
        else:
            founder = founder_of(line)
            try:
                with from_snapshot.preparing(founder), fetch(founder.data_dir) as found:
                    restored = from_snapshot.found(founder, found.file)
            except RestoreError as error:
                raise ConfigError(str(error)) from None
            warnings = [*found.warnings, *restored.warnings]
            outcome = [report(founder, replace(restored, warnings=()))]
            if len(founder.cluster) > 1 and not flags.pin:
                outcome.append(
                    f"Add --pin {found.pin} for the other members, so that all are alike"
                )
    if flags.to_ca_dir:
        outputs.write_ca(found.ca, flags.to_ca_dir)
    if flags.write_out == "json":
        origin = {"line": found.pin.line, "pin": str(found.pin), **documents.point(found.point)}
        print_lines([as_json(origin | {"warnings": warnings})])
    else:
        origin_line = f"Read line {found.pin.line} of {archive} up to {found.point}"
        print_lines([*(f"Warning: {it}" for it in warnings), origin_line, *outcome])


def _check(line: CommandLine) -> None:
    flags = line.flags
    if flags.revision and flags.time is not None:
        raise BadSyntax("--revision and --time exclude each other; choose one")
    if flags.pin and flags.line not in (0, flags.pin.line):
        raise BadSyntax(f"--pin {flags.pin} is of line {flags.pin.line}, and not of --line")
    for flag in FOUNDER_FLAGS:
        if flags.to_snapshot and flag.name in line.given:
            raise BadSyntax(
                f"--{flag.name} has no effect on --to-snapshot; give it when you restore that file"
            )
    ca_files = [flags.to_ca_dir / it for it in outputs.CA_FILES] if flags.to_ca_dir else []
    for path in filter(None, [flags.to_snapshot, *ca_files]):
        if path.exists():
            raise ConfigError(f"{path} exists already, and a restore replaces nothing")
    for path in filter(None, [flags.scratch_dir, flags.to_snapshot and flags.to_snapshot.parent]):
        if not path.is_dir():
            raise ConfigError(f"{path} is not a directory")
