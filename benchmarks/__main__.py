"""Compare petcd with etcd 3.5. Exits with 1 if a row misses its target, 2 if it cannot measure."""

import argparse
import math
import shlex
import signal
import subprocess
import sys
import time
from fnmatch import fnmatchcase
from itertools import groupby
from pathlib import Path

from benchmarks import runner
from benchmarks.harness import usage
from benchmarks.harness.h2load import H2LOAD
from benchmarks.harness.profiler import Profiler
from benchmarks.harness.rig import BINARIES, Rig
from benchmarks.harness.sample import Invalid, Samples
from benchmarks.report import record, table
from benchmarks.rows import ROWS, Row
from benchmarks.workloads.apiserver import KUBE_APISERVER
from tests.harness.binaries import ROOT

_NAMES = ", ".join(row.name for row in ROWS)
_PY_SPY_FLAGS = "--nonblocking --threads --rate=250"


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--rows", nargs="+", default=["*"], metavar="GLOB", help=f"of {_NAMES}; default: all")
    add("--rounds", type=int, default=3, help="for each row and server; default: 3")
    add("--max-rounds", type=int, help="while a verdict is unclear; default: twice --rounds less 1")
    add("--seconds", type=float, default=2.0, help="about how long a timed round is; default: 2")
    add("--scale", type=float, default=1.0, help="shrink the data sets to this share, as a trial")
    add("--only", choices=list(BINARIES), help="run one server, as a trial")
    add("--profile", type=Path, metavar="DIR", help="record petcd's leader with py-spy, as a trial")
    add("--py-spy", default=_PY_SPY_FLAGS, metavar="FLAGS", help=f"default: {_PY_SPY_FLAGS}")
    add("--dir", type=Path, default=ROOT / ".cache/bench", help="for data; default: .cache/bench")
    add("--results", type=Path, default=record.DEFAULT_PATH, help="the JSON file to merge into")
    arguments = parser.parse_args()
    if arguments.rounds < 1 or not 0 < arguments.seconds < math.inf:
        parser.error("--rounds and --seconds must be above 0")
    if arguments.max_rounds is None:
        arguments.max_rounds = 2 * arguments.rounds - 1
    if arguments.max_rounds < arguments.rounds:
        parser.error(f"--max-rounds must be at least --rounds, which is {arguments.rounds}")
    if not 0 < arguments.scale <= 1:
        parser.error("--scale must be above 0 and at most 1")
    for pattern in arguments.rows:
        if not any(fnmatchcase(row.name, pattern) for row in ROWS):
            parser.error(f"--rows {pattern!r} matches none of {_NAMES}")
    return arguments


def _prepare(servers: list[str], rows: list[Row], directory: Path) -> str:
    """Checks the tools and the disk, and returns a description of the machine."""
    programs = [H2LOAD, *(BINARIES[server] for server in servers)]
    if any(row.name == "apiserver" for row in rows):
        programs.append(KUBE_APISERVER)
    for program in programs:
        if not program.exists():
            raise Invalid(f"{program} is missing; `make bench` installs it")
    directory.mkdir(parents=True, exist_ok=True)
    file_system = usage.file_system(directory)
    if file_system in ("tmpfs", "ramfs"):
        raise Invalid(f"--dir {directory} is in memory, where fsync is free; choose one on a disk")
    return f"{usage.machine()}, data on {file_system}"


def _commit() -> str:
    command = ["git", "describe", "--always", "--dirty"]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout.strip()


def _run(arguments: argparse.Namespace) -> int:
    servers = [arguments.only] if arguments.only else list(BINARIES)
    rows = [row for row in ROWS if any(fnmatchcase(row.name, glob) for glob in arguments.rows)]
    if arguments.only == "etcd" and not (rows := [row for row in rows if row.runs_on_etcd]):
        raise Invalid("etcd has none of these rows")
    directory = arguments.dir.absolute()
    conditions, commit = _prepare(servers, rows, directory), _commit()
    trial = arguments.scale < 1 or arguments.only or arguments.profile
    if not trial:
        arguments.results.parent.mkdir(parents=True, exist_ok=True)
        record.read(arguments.results)  # A bad file is refused now, not after the first row.
    profiler = None
    if arguments.profile:
        arguments.profile.mkdir(parents=True, exist_ok=True)
        profiler = Profiler(arguments.profile, shlex.split(arguments.py_spy))
    rigs = [Rig(s, directory, arguments.seconds, arguments.scale, profiler) for s in servers]
    results: dict[Row, Samples] = {}
    for _, group in groupby(rows, lambda row: row.work):
        began_s = time.monotonic()
        measured = runner.run(list(group), rigs, arguments.rounds, arguments.max_rounds)
        print(f"That took {time.monotonic() - began_s:.0f} s.", file=sys.stderr)
        results |= measured
        if not trial:
            entries = {r.name: record.Entry(conditions, commit, s) for r, s in measured.items()}
            record.merge(arguments.results, entries)
    if profiler:
        print(*profiler.summary(), sep="\n")
    print(f"\n{conditions}. Medians (min-max); pairs are {' / '.join(servers)}.")
    if trial:
        print("This is not the table, and is not saved: --scale, --only or --profile was given.")
    for some in table.by_feature(results).values():
        print(f"\n{table.table(some)}")
    shortfalls = table.shortfalls(results)
    for line in shortfalls:
        print(line, file=sys.stderr)
    return 1 if shortfalls else 0


def main() -> int:
    arguments = _arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Leave no member or data behind.
    try:
        return _run(arguments)
    except (Invalid, OSError) as error:
        print(error, file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
