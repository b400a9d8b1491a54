"""Reads a bbolt file a page at a time, and trusts none of it."""

import struct
from collections.abc import Callable, Iterator
from typing import NamedTuple

from petcd.formats.bbolt import BadSnapshot, pages
from petcd.formats.bbolt.pages import ELEMENT_BYTES, HEADER, Meta, Record

_PAGE_SIZES = [1 << shift for shift in range(9, 21)]
_MAX_DEPTH = 64
_LONG_FREELIST = 0xFFFF


class _Page(NamedTuple):
    number: int
    kind: int
    elements: int
    data: bytes


class BboltReader:
    """Walks the file once. Reaching a page twice is an error, which also rules out loops."""

    def __init__(self, read: Callable[[int, int], bytes], size_bytes: int) -> None:
        """`read` takes a size and an offset, as `os.pread` does."""
        self._read = read
        self.meta = self._find_meta()
        if self.meta.size_bytes > size_bytes:
            raise BadSnapshot(f"it is cut off at {size_bytes} of {self.meta.size_bytes} bytes")
        self._reached = bytearray(self.meta.page_count)
        self._reach(0, 2)

    def _find_meta(self) -> Meta:
        metas = [
            meta
            for offset in (0, *_PAGE_SIZES)
            if (meta := Meta.decode(self._read(pages.META_BYTES, offset + HEADER.size)))
            and meta.page_bytes in _PAGE_SIZES
            and offset in (0, meta.page_bytes)
        ]
        if not metas:
            raise BadSnapshot("it does not begin as a bbolt database does")
        # A value further on may look like a meta page of a file with larger pages.
        pair = (meta for meta in metas if meta.page_bytes == metas[0].page_bytes)
        return max(pair, key=lambda meta: meta.transaction)

    def buckets(self) -> Iterator[tuple[bytes, Iterator[Record]]]:
        """Yields them by name. Read each to its end, or the check of the free pages fails."""
        yield from self._buckets()
        self._check_freelist()

    def bucket(self, wanted: bytes) -> Iterator[Record]:
        """Yields no records if there is no such bucket."""
        return next((records for name, records in self._buckets() if name == wanted), iter(()))

    def _buckets(self) -> Iterator[tuple[bytes, Iterator[Record]]]:
        for flags, name, value in self._walk(self._page(self.meta.root), b"", None, 0):
            if not flags & pages.IS_BUCKET or len(value) < pages.BUCKET.size:
                raise BadSnapshot(f"the entry {name!r} at its root is not a bucket")
            yield name, self._records(name, value)

    def _records(self, name: bytes, bucket: bytes) -> Iterator[Record]:
        root, _ = pages.BUCKET.unpack_from(bucket)
        inline = bucket[pages.BUCKET.size :].ljust(HEADER.size, b"\0")
        _, kind, count, _ = HEADER.unpack_from(inline)
        page = self._page(root) if root else _Page(0, kind, count, inline)
        for flags, key, value in self._walk(page, b"", None, 0):
            if flags & pages.IS_BUCKET:
                raise BadSnapshot(f"its bucket {name!r} holds another, and etcd's never do")
            yield key, value

    def _walk(
        self, page: _Page, start: bytes, end: bytes | None, depth: int
    ) -> Iterator[tuple[int, bytes, bytes]]:
        """Yields (flags, key, value) of each record under `page`. Keys are in [start, end)."""
        entries = _entries(page)
        keys = [key for _, key, _ in entries]
        bounds = [*keys, end] if end is not None else keys
        if keys and (keys[0] < start or any(map(bytes.__ge__, bounds, bounds[1:]))):
            raise BadSnapshot(f"the keys of page {page.number} are out of order")
        if page.kind == pages.LEAF:
            yield from entries
            return
        if not entries or depth == _MAX_DEPTH:
            raise BadSnapshot(f"the branch at page {page.number} leads to no leaf")
        for (child, key, _), following in zip(entries, [*keys[1:], end], strict=True):
            yield from self._walk(self._page(child), key, following, depth + 1)

    def _check_freelist(self) -> None:
        # etcd runs without a freelist. Every page that no tree reaches is then free.
        if self.meta.freelist == pages.NO_FREELIST:
            return
        page = self._page(self.meta.freelist)
        count, start = page.elements, HEADER.size
        if count == _LONG_FREELIST:
            count, start = int.from_bytes(page.data[start : start + 8], "little"), start + 8
        if page.kind != pages.FREELIST or start + 8 * count > len(page.data):
            raise BadSnapshot(f"page {page.number} is not the list of free pages")
        for (free,) in struct.iter_unpack("<Q", page.data[start : start + 8 * count]):
            self._reach(free, 1)
        if (lost := self._reached.find(0)) >= 0:
            raise BadSnapshot(f"page {lost} is neither in use nor free")

    def _page(self, number: int) -> _Page:
        size = self.meta.page_bytes
        self._reach(number, 1)
        data = self._read(size, number * size).ljust(size, b"\0")
        own_number, kind, count, overflow = HEADER.unpack_from(data)
        if own_number != number:
            raise BadSnapshot(f"page {number} claims to be page {own_number}")
        if overflow:
            self._reach(number + 1, overflow)
            data += self._read(overflow * size, (number + 1) * size)
        return _Page(number, kind, count, data)

    def _reach(self, first: int, count: int) -> None:
        if first + count > len(self._reached):
            raise BadSnapshot(f"it refers to page {first + count - 1}, which is past its end")
        if (shared := self._reached.find(1, first, first + count)) >= 0:
            raise BadSnapshot(f"page {shared} is used twice")
        self._reached[first : first + count] = b"\1" * count


def _entries(page: _Page) -> list[tuple[int, bytes, bytes]]:
    """Returns (flags, key, value) for a leaf, and (child page, key, b"") for a branch."""
    data, end = page.data, HEADER.size + page.elements * ELEMENT_BYTES
    if page.kind not in (pages.LEAF, pages.BRANCH) or end > len(data):
        raise BadSnapshot(f"page {page.number} is neither a branch nor a leaf")
    entries = []
    for position in range(HEADER.size, end, ELEMENT_BYTES):
        if page.kind == pages.LEAF:
            number, offset, key_bytes, value_bytes = pages.LEAF_ELEMENT.unpack_from(data, position)
        else:
            offset, key_bytes, number = pages.BRANCH_ELEMENT.unpack_from(data, position)
            value_bytes = 0
        key_start = position + offset
        key_end = key_start + key_bytes
        if key_start < end or key_end + value_bytes > len(data):
            raise BadSnapshot(f"a record of page {page.number} lies outside it")
        entries.append((number, data[key_start:key_end], data[key_end : key_end + value_bytes]))
    return entries
