"""`petcd backup list`: each line of history, with its windows and the gaps between them."""

import asyncio
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise, zip_longest
from pathlib import Path

from petcd.backup import documents
from petcd.backup.documents import Document
from petcd.backup.lines import Line, Window, survey
from petcd.backup.points import Pin
from petcd.cli.backup.places import archive_of
from petcd.cli.console.failure import CommandError
from petcd.cli.console.formatting import as_json, size
from petcd.cli.console.streams import print_lines
from petcd.cli.console.syntax import CommandLine
from petcd.destinations.folder import Folder


def run(line: CommandLine) -> None:
    archive = archive_of(line)
    lines = asyncio.run(survey(archive))
    if not lines and isinstance(archive.destination, Folder) and _is_absent(str(archive)):
        raise CommandError(f"{archive}: the folder does not exist")
    restorable = [it for it in lines if it.windows]
    if line.flags.write_out == "json":
        latest = _latest(restorable[-1]) if restorable else None
        print_lines([as_json({"lines": [_document(it) for it in lines], "latest": latest})])
        return
    print_lines(text for it in lines for text in _describe(it))
    if restorable:
        newest = restorable[-1]
        print_lines([f"Latest: {newest.windows[-1].last} (--pin {_pin(newest)})"])
    else:
        print_lines([f"{archive} holds nothing to restore"])


def _is_absent(path: str) -> bool:
    """The operator takes this for a first day, so a folder that is only unreadable is not."""
    try:
        Path(path).stat()
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return False


def _pin(line: Line) -> Pin:
    return Pin(line.number, line.windows[-1].last_record)


def _latest(line: Line) -> Document:
    return {"line": line.number, "pin": str(_pin(line)), **documents.point(line.windows[-1].last)}


def _gaps(line: Line) -> Iterator[Window]:
    """Nothing can be restored between the two ends of each."""
    for earlier, later in pairwise(line.windows):
        yield replace(earlier, first=earlier.last, last=later.first)


def _document(line: Line) -> Document:
    tail = line.tail
    return {
        "line": line.number,
        "clusterID": tail and f"{tail.position.cluster_id:x}",
        "pin": str(_pin(line)) if line.windows else None,
        "sizeBytes": sum(line.files.values()),
        "recipients": tail.recipients if tail else [],
        "hasCA": bool(tail and tail.ca),
        "end": tail and documents.point(tail.end),
        "windows": [documents.window(it) for it in line.windows],
        "gaps": [documents.window(it) for it in _gaps(line)],
        "bases": [{"file": it.piece.name, **documents.point(it.point)} for it in line.bases],
        "damage": [str(it) for it in line.damage.values()],
    }


def _describe(line: Line) -> Iterator[str]:
    tail = line.tail
    facts = [f"cluster {tail.position.cluster_id:x}"] if tail else []
    facts += [
        size(sum(line.files.values())),
        f"{len(line.bases)} base{'s' * (len(line.bases) != 1)}",
    ]
    facts += ["encrypted" if tail and tail.recipients else "not encrypted"]
    facts += ["with the CA"] if tail and tail.ca else []
    yield f"Line {line.number}: {', '.join(facts)}"
    for window, gap in zip_longest(line.windows, _gaps(line)):
        yield f"  restorable  {window}"
        if gap:
            yield f"  gap         between {gap.first} and {gap.last}"
    if tail and not tail.base:
        yield f"  no base yet for the revisions up to {tail.end.revision}"
    yield from (f"  damaged     {it}" for it in line.damage.values())
