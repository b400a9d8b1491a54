"""Whatever is wrong with a file, the answer is a BadSnapshot that says what."""

from random import Random

import pytest

from petcd.formats.bbolt import BadSnapshot, pages
from petcd.formats.bbolt.writer import PAGE_BYTES
from petcd.formats.etcd import schema
from petcd.formats.etcd.snapshot_file import opened, verify
from tests.unit.formats.snapshots import database, puts, sealed, snapshot

FILLS_A_LEAF = bytes(9000)
GOOD = snapshot(puts(40, bytes(1000)))


def page_headers(content):
    number = 3
    while number < len(content) // PAGE_BYTES:
        header = pages.HEADER.unpack_from(content, number * PAGE_BYTES)
        yield header
        number += 1 + header[3]


def patched(offset, new):
    return sealed(GOOD[:offset] + new + GOOD[offset + len(new) : -32])


BRANCH = next(page for page, kind, _, _ in page_headers(GOOD) if kind == pages.BRANCH)
FIRST_CHILD = BRANCH * PAGE_BYTES + 24
FIRST_LEAF = 3 * PAGE_BYTES


@pytest.fixture
def path(tmp_path):
    return tmp_path / "db"


@pytest.mark.parametrize("leaves", [0, 1, 2, 120, 121, 122, 123, 241, 242])
def test_records_come_back_and_no_branch_has_one_child(path, leaves):
    records = puts(leaves, FILLS_A_LEAF)
    path.write_bytes(content := snapshot(records))
    with opened(path) as file:
        assert [record for _, record in file.records("", 0) if record[0]] == records
    assert (verify(path).keys, verify(path).revision) == (leaves, leaves + 1)
    assert all(count > 1 for _, kind, count, _ in page_headers(content) if kind == pages.BRANCH)


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"", "does not begin as a bbolt"),
        (b"key: value\n" * 1000, "does not begin as a bbolt"),
        (GOOD[: 5 * PAGE_BYTES], "cut off at 20480 of"),
        (GOOD[: 5 * PAGE_BYTES + 32], "cut off at 20480 of"),
        (GOOD[:-1], "does not end in a SHA-256"),
        (GOOD[:-32], "--skip-hash-check"),
        (GOOD[:20000] + b"\1" + GOOD[20001:], "does not match its SHA-256"),
        (patched(FIRST_CHILD, BRANCH.to_bytes(8, "little")), "used twice"),
        (patched(FIRST_CHILD, b"\xff" * 8), "past its end"),
        (patched(FIRST_LEAF, b"\x09"), "claims to be page 9"),
        (patched(FIRST_LEAF + 8, b"\x10"), "neither a branch nor a leaf"),
        (patched(FIRST_LEAF + 28, b"\xff" * 4), "lies outside it"),
        (patched(BRANCH * PAGE_BYTES + 10, b"\2"), "neither in use nor free"),
        (snapshot(puts(3)[::-1]), "out of order"),
        (snapshot([*puts(1), (schema.revision_key(2) + b"t", b"\n\1k")]), "one place"),
        (snapshot([(b"what", b"")]), "where a revision should"),
        (snapshot([(schema.revision_key(9), puts(1)[0][1])]), "revision 9 is not a version"),
        (snapshot([(schema.revision_key(2), b"\xff")]), "KeyValue"),
        (sealed(database({schema.USERS: [(b"a", b"\n\1b")]})), "another's record"),
        (sealed(database({schema.ROLES: [(b"\xff", b"\n\1\xff")]})), "another's record"),
        (sealed(database({schema.LEASES: [(bytes(8), b"\x08\1")]})), "another's record"),
        (sealed(database({b"other": []})), "not one of etcd"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_by_name_and_cause(path, content, complaint):
    path.write_bytes(content)
    with pytest.raises(BadSnapshot, match=complaint) as caught:
        verify(path)
    assert str(path) in str(caught.value)


def test_one_good_meta_page_is_enough(path):
    path.write_bytes(patched(20, b"\xff"))
    assert verify(path).keys == 40


@pytest.mark.parametrize("rounds", [300, pytest.param(1500, marks=pytest.mark.soak)])
def test_random_damage_without_a_digest_raises_nothing_else(path, rounds):
    rng, refusals = Random(1), 0
    starts = [page * PAGE_BYTES for page, *_ in page_headers(GOOD)]
    for _ in range(rounds):
        content = bytearray(GOOD[:-32])
        content[rng.choice(starts) + rng.randrange(300)] = rng.randrange(256)
        path.write_bytes(content)
        try:
            verify(path, need_digest=False)
        except BadSnapshot:
            refusals += 1
    assert refusals > rounds / 3
