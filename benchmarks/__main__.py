"""Compare petcd with etcd 3.5. Exits with 1 if a row is below its floor, 2 if it cannot measure."""

import argparse
import math
import shutil
import sys
from fnmatch import fnmatchcase
from pathlib import Path

from benchmarks import h2load, report, rounds, usage
from benchmarks.rows import ROWS
from benchmarks.sample import Invalid
from tests.harness.binaries import ROOT

_NAMES = ", ".join(row.name for row in ROWS)


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--rows", nargs="+", default=["*"], metavar="GLOB", help=f"of {_NAMES}; default: all")
    add("--rounds", type=int, default=3, help="for each row and server; default: 3")
    add("--seconds", type=float, default=2.0, help="about how long a round is; default: 2")
    add("--only", choices=list(rounds.BINARIES), help="run one server, and give no ratio")
    add("--dir", type=Path, default=ROOT / ".cache/bench", help="for data; default: .cache/bench")
    arguments = parser.parse_args()
    if arguments.rounds < 1 or not 0 < arguments.seconds < math.inf:
        parser.error("--rounds and --seconds must be above 0")
    for pattern in arguments.rows:
        if not any(fnmatchcase(row.name, pattern) for row in ROWS):
            parser.error(f"--rows {pattern!r} matches none of {_NAMES}")
    return arguments


def _prepare(servers: list[str], directory: Path) -> str:
    """Returns the conditions of the run."""
    if shutil.which("h2load") is None:
        raise Invalid(f"h2load is not on the PATH; {h2load.HOW_TO_INSTALL}")
    for server in servers:
        if not rounds.BINARIES[server].exists():
            raise Invalid(f"{rounds.BINARIES[server]} is missing; `make bench` installs it")
    directory.mkdir(parents=True, exist_ok=True)
    file_system = usage.file_system(directory)
    if file_system in ("tmpfs", "ramfs"):
        raise Invalid(f"--dir {directory} is in memory, where fsync is free; choose one on a disk")
    return f"{usage.machine()}, data on {file_system}"


def main() -> int:
    arguments = _arguments()
    servers = [arguments.only] if arguments.only else list(rounds.BINARIES)
    directory = arguments.dir.absolute()
    try:
        conditions = _prepare(servers, directory)
        results = {
            row: rounds.run(row, servers, arguments.rounds, arguments.seconds, directory)
            for row in ROWS
            if any(fnmatchcase(row.name, pattern) for pattern in arguments.rows)
        }
    except (Invalid, OSError) as error:
        print(error, file=sys.stderr)
        return 2
    print(f"\n{conditions}. Medians of {arguments.rounds}; pairs are {' / '.join(servers)}.\n")
    print(report.table(results))
    shortfalls = report.shortfalls(results)
    for line in shortfalls:
        print(line, file=sys.stderr)
    return 1 if shortfalls else 0


if __name__ == "__main__":
    sys.exit(main())
