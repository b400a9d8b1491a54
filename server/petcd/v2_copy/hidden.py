"""Finds the nodes whose names start with `_`. A listing leaves them out, but each can be read."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from google.protobuf.message import DecodeError

from petcd.api.pb import etcd_wal_pb2 as pb
from petcd.formats.etcd import v2_store, wal, wal_entries
from petcd.v2_copy.source import Forgotten, V2Source

HISTORY_EVENTS = 1000
# A busy source forgets events while they are being read, so the reading skips this many.
_HEAD_START = 50


def hidden_in(paths: Iterable[str]) -> set[str]:
    """Each of the paths, and of their parents, whose last name is hidden."""
    found = set()
    for path in paths:
        names = path.split("/")
        found |= {"/".join(names[: at + 1]) for at, it in enumerate(names) if it.startswith("_")}
    return found


async def in_history(source: V2Source, path: str, index: int) -> tuple[set[str], bool]:
    """Those that the last events up to `index` name, and whether the source has had no others."""
    paths, next_index = set(), max(index - HISTORY_EVENTS + 1, 1)
    is_whole = next_index == 1
    while next_index <= index:
        try:
            if not (event := await source.event_from(path, next_index)):
                break
        except Forgotten as error:
            oldest = error.present_index - HISTORY_EVENTS
            next_index, is_whole = max(next_index, oldest) + _HEAD_START, False
        else:
            paths.add(event[0])
            next_index = max(next_index, event[1]) + 1
    return hidden_in(paths), is_whole


def in_files(data_dir: Path, wal_dir: Path | None) -> set[str]:
    """All that a member has had since its last .snap file. It may be running. Raises BadWal."""
    wal_dir = wal_dir or data_dir / "member/wal"
    try:
        if not (files := wal.files_in(wal_dir)):
            raise wal.BadWal(f"{wal_dir} holds no .wal file")
        return hidden_in(_paths(wal_entries.last_snapshot(data_dir / "member/snap"), files))
    except (OSError, DecodeError, ValueError, KeyError, TypeError) as error:
        raise wal.BadWal(str(error)) from None


def _paths(base: pb.RaftSnapshot, files: list[wal.WalFile]) -> Iterator[str]:
    if files[0].first_index > base.metadata.index + 1:
        raise wal.BadWal(f"no .snap file reaches to the start of {files[0].path}")
    yield from v2_store.paths_in(base)
    for record in wal.records(files, base.metadata.index, is_in_use=True):
        if record.kind == pb.Record.ENTRY:
            yield v2_store.path_written(pb.Entry.FromString(record.data))
