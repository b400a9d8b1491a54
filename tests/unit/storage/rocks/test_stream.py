"""A pass over a table gives each row once, and never takes damage for the table's end."""

from contextlib import closing

import pytest

from petcd.storage.buffer import Buffer
from petcd.storage.protocols import VERSIONS, StorageError
from petcd.storage.rocks.database import Rocks

ROWS = {b"%03d" % number: b"<%03d>" % number * 400 for number in range(100)}


@pytest.fixture
def database(tmp_path):
    with closing(Rocks(tmp_path, lambda _: None, create=True)) as database:
        database.ingest(VERSIONS, ROWS.items())
        yield database


def passed(buffer, start, end):
    while rows := buffer.stream(VERSIONS, start, end):
        for key, value in rows:
            yield key, value
        start = key + b"\0"


def test_it_keeps_to_its_bounds_and_sees_unwritten_changes(database):
    buffer = Buffer(database)
    assert list(passed(buffer, b"010", b"090")) == list(ROWS.items())[10:90]
    buffer.tables[VERSIONS].update({b"020": None, b"0305": b"new", b"095": b"beyond"})
    changed = sorted((ROWS | buffer.tables[VERSIONS]).items())
    expected = [(key, value) for key, value in changed if value and b"010" <= key < b"090"]
    assert list(passed(buffer, b"010", b"090")) == expected


def test_a_damaged_block_halfway_is_an_error(database, tmp_path):
    (file,) = tmp_path.glob("*.sst")
    file.write_bytes(file.read_bytes().replace(b"<050>", b"<o5o>", 1))
    with pytest.raises(StorageError, match="checksum"):
        list(passed(Buffer(database), b"", b"\xff"))


@pytest.mark.parametrize("byte", [0, 255])
def test_its_end_holds_after_the_caller_has_dropped_it(database, byte):
    rows = database.stream(VERSIONS, b"010", bytes(bytearray(b"090")))
    in_the_freed_memory = [bytes([byte] * 3) for _ in range(10_000)]
    assert list(rows) == list(ROWS.items())[10:90]
    del in_the_freed_memory
