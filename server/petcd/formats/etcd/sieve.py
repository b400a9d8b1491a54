"""Reads the small buckets of a snapshot that passes by once, and is not stored.

Which pages belong to which bucket is known only at the end. But nearly all are the KEY bucket's,
whose keys are revisions. So this keeps the others, and then reads them as a file with holes.
"""

import hashlib

from petcd.formats.bbolt import BadSnapshot, pages
from petcd.formats.bbolt.pages import HEADER, Meta
from petcd.formats.bbolt.reader import BboltReader
from petcd.formats.etcd.snapshot_file import DIGEST_BYTES

_MAX_KEPT_BYTES = 256 << 20


class SnapshotSieve:
    def __init__(self) -> None:
        self._digest = hashlib.sha256()
        self._rest = b""
        self._page_bytes = 0
        self._page_count = 0
        self._kept: dict[int, bytes] = {}
        # The pages before this one belong to one that is kept. The first two are the metas.
        self._keep_until = 2

    def add(self, chunk: bytes) -> None:
        """Takes the next bytes of the file. Raises BadSnapshot."""
        data = self._rest + chunk
        if not self._page_bytes and len(data) >= HEADER.size + pages.META_BYTES:
            meta = Meta.decode(data[HEADER.size : HEADER.size + pages.META_BYTES])
            if not meta or meta.page_bytes < 512:
                raise BadSnapshot("it does not begin as a bbolt database does")
            self._page_bytes = meta.page_bytes
        size = self._page_bytes
        whole = len(data) - len(data) % size if size else 0
        for number, start in enumerate(range(0, whole, size or 1), self._page_count):
            # A free page may have a stale header, so no page is passed over on another's word.
            own_number, kind, count, overflow = HEADER.unpack_from(data, start)
            if own_number == number and not (count and _has_revisions(data, start, kind)):
                self._keep_until = max(self._keep_until, number + 1 + overflow)
            if number < self._keep_until:
                self._kept[number] = data[start : start + size]
        self._page_count += whole // (size or 1)
        self._digest.update(memoryview(data)[:whole])
        self._rest = data[whole:]
        if len(self._kept) * size > _MAX_KEPT_BYTES:
            raise BadSnapshot(f"its leases, users and roles take over {_MAX_KEPT_BYTES >> 20} MiB")

    def check_digest(self) -> None:
        """Call it after the last `add`."""
        self._digest.update(self._rest[:-DIGEST_BYTES])
        if self._digest.digest() != self._rest[-DIGEST_BYTES:]:
            raise BadSnapshot("its content does not match its SHA-256 digest")

    def bucket(self, name: bytes) -> dict[bytes, bytes]:
        """Any bucket but KEY."""
        return dict(BboltReader(self._read, self._page_count * self._page_bytes).bucket(name))

    def _read(self, size_bytes: int, offset: int) -> bytes:
        first, skipped = divmod(offset, self._page_bytes)
        numbers = range(first, (offset + size_bytes - 1) // self._page_bytes + 1)
        return b"".join(self._kept.get(it, b"") for it in numbers)[skipped : skipped + size_bytes]


def _has_revisions(data: bytes, start: int, kind: int) -> bool:
    """Whether the page's first key has the form of a revision, which no sane name of a user has."""
    element = start + HEADER.size
    if kind == pages.LEAF:
        _, offset, key_bytes, _ = pages.LEAF_ELEMENT.unpack_from(data, element)
    else:
        offset, key_bytes, _ = pages.BRANCH_ELEMENT.unpack_from(data, element)
    # The key may lie in an overflow page that has not come yet. Then the page is kept.
    return key_bytes in (17, 18) and data.startswith(b"_\0\0\0\0", element + offset + 8)
