import hashlib
import random
import tracemalloc

import pytest

from petcd.formats.bbolt import BadSnapshot, writer
from petcd.formats.etcd import schema
from petcd.formats.etcd.sieve import SnapshotSieve

# These need branches, and overflow pages that look like nothing.
USERS = {b"user-%012d" % it: random.Random(it).randbytes(it * 37 % 9000) for it in range(300)}


def snapshot():
    versions = [(schema.revision_key(it), bytes(5000)) for it in range(2, 2000)]
    body, parts = writer.body({schema.USERS: [sorted(USERS.items())], schema.KEY: [versions]}), []
    try:
        while True:
            parts.append(next(body))
    except StopIteration as stopped:
        content = writer.head(stopped.value) + b"".join(parts)
    return content + hashlib.sha256(content).digest()


def sieved(content):
    sieve, start, sizes = SnapshotSieve(), 0, random.Random(0)
    while start < len(content):
        sieve.add(content[start : (start := start + sizes.choice([7, 4096, 50_000]))])
    sieve.check_digest()
    return sieve


def test_it_keeps_the_small_buckets_and_not_the_keys():
    content = snapshot()
    tracemalloc.start()
    sieve = sieved(content)
    kept_bytes, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert sieve.bucket(schema.USERS) == USERS
    assert kept_bytes < len(content) / 5


@pytest.mark.parametrize("end", [0, 50, -4096, -1])
def test_a_cut_snapshot_is_refused(end):
    with pytest.raises(BadSnapshot, match="digest"):
        sieved(snapshot()[:end])
