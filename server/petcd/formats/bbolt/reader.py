"""Reads a bbolt file a page at a time, and trusts none of it."""

import struct
from collections.abc import Callable, Iterator
from itertools import chain
from operator import ge, itemgetter
from typing import NamedTuple

from petcd.formats.bbolt import BadSnapshot, pages
from petcd.formats.bbolt.pages import ELEMENT_BYTES, HEADER, Meta, Record

_PAGE_SIZES = [1 << shift for shift in range(9, 21)]
_MAX_DEPTH = 64
_LONG_FREELIST = 0xFFFF
_KEY = itemgetter(0)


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
        self._last_page_bytes = self.meta.page_bytes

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

    def bucket(self, name: bytes) -> Iterator[Record]:
        """Yields no records if there is no such bucket."""
        return next((records for each, records in self._buckets() if each == name), iter(()))

    def last_record(self, name: bytes) -> Record | None:
        """Reads only the pages on the way to it. None if the bucket is missing or empty."""
        for each, bucket in self._bucket_headers():
            if each == name:
                page = self._root(bucket)
                while page.kind != pages.LEAF:
                    page = self._page(_children(page)[-1][1])
                return next(reversed(_records(page, name)), None)
        return None

    def _buckets(self) -> Iterator[tuple[bytes, Iterator[Record]]]:
        for name, bucket in self._bucket_headers():
            yield name, chain.from_iterable(self._leaves(name, bucket))

    def _bucket_headers(self) -> Iterator[Record]:
        for leaf in self._walk(self._page(self.meta.root), None, b"", None, 0):
            for name, bucket in leaf:
                if len(bucket) < pages.BUCKET.size:
                    raise _not_a_bucket(name)
                yield name, bucket

    def _root(self, bucket: bytes) -> _Page:
        root, _ = pages.BUCKET.unpack_from(bucket)
        inline = bucket[pages.BUCKET.size :].ljust(HEADER.size, b"\0")
        _, kind, count, _ = HEADER.unpack_from(inline)
        return self._page(root) if root else _Page(0, kind, count, inline)

    def _leaves(self, name: bytes, bucket: bytes) -> Iterator[list[Record]]:
        """As a generator, it reads nothing of a bucket that is passed over."""
        yield from self._walk(self._root(bucket), name, b"", None, 0)

    def _walk(
        self, page: _Page, name: bytes | None, start: bytes, end: bytes | None, depth: int
    ) -> Iterator[list[Record]]:
        """Yields the records of each leaf under `page`. Their keys must be in [start, end)."""
        if page.kind == pages.LEAF:
            records = _records(page, name)
            _check_order(page, [*map(_KEY, records)], start, end)
            yield records
            return
        children = _children(page)
        _check_order(page, keys := [*map(_KEY, children)], start, end)
        if depth == _MAX_DEPTH:
            raise _no_leaf(page)
        for (key, child), following in zip(children, [*keys[1:], end], strict=True):
            yield from self._walk(self._page(child), name, key, following, depth + 1)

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
        # Most pages overflow as far as the one before, and then one read is enough.
        data = self._read(self._last_page_bytes, number * size).ljust(size, b"\0")
        own_number, kind, count, overflow = HEADER.unpack_from(data)
        if own_number != number:
            raise BadSnapshot(f"page {number} claims to be page {own_number}")
        if overflow:
            self._reach(number + 1, overflow)
        self._last_page_bytes = whole_bytes = (1 + overflow) * size
        if len(data) < whole_bytes:
            data = self._read(whole_bytes, number * size)
        return tuple.__new__(_Page, (number, kind, count, data[:whole_bytes]))

    def _reach(self, first: int, count: int) -> None:
        if first + count > len(self._reached):
            raise BadSnapshot(f"it refers to page {first + count - 1}, which is past its end")
        if (shared := self._reached.find(1, first, first + count)) >= 0:
            raise BadSnapshot(f"page {shared} is used twice")
        self._reached[first : first + count] = b"\1" * count


def _records(leaf: _Page, name: bytes | None) -> list[Record]:
    """`name` is that of the leaf's bucket. With None it is the file's root, which holds buckets."""
    data, records = leaf.data, []
    position, end, size = HEADER.size, _end_of_elements(leaf), len(data)
    wanted_flag = pages.IS_BUCKET if name is None else 0
    for flags, offset, key_bytes, value_bytes in pages.LEAF_ELEMENT.iter_unpack(data[position:end]):
        key_start = position + offset
        key_end = key_start + key_bytes
        value_end = key_end + value_bytes
        if key_start < end or value_end > size:
            raise _outside(leaf)
        if flags & pages.IS_BUCKET != wanted_flag:
            if name is None:
                raise _not_a_bucket(data[key_start:key_end])
            raise BadSnapshot(f"its bucket {name!r} holds another, and etcd's never do")
        records.append((data[key_start:key_end], data[key_end:value_end]))
        position += ELEMENT_BYTES
    return records


def _children(branch: _Page) -> list[tuple[bytes, int]]:
    """The first key and the page of each."""
    data, end, children = branch.data, _end_of_elements(branch), []
    for position in range(HEADER.size, end, ELEMENT_BYTES):
        offset, key_bytes, child = pages.BRANCH_ELEMENT.unpack_from(data, position)
        key_start = position + offset
        if key_start < end or key_start + key_bytes > len(data):
            raise _outside(branch)
        children.append((data[key_start : key_start + key_bytes], child))
    if not children:
        raise _no_leaf(branch)
    return children


def _end_of_elements(page: _Page) -> int:
    end = HEADER.size + page.elements * ELEMENT_BYTES
    if page.kind not in (pages.LEAF, pages.BRANCH) or end > len(page.data):
        raise BadSnapshot(f"page {page.number} is neither a branch nor a leaf")
    return end


def _check_order(page: _Page, keys: list[bytes], start: bytes, end: bytes | None) -> None:
    if keys and (
        keys[0] < start or (end is not None and keys[-1] >= end) or any(map(ge, keys, keys[1:]))
    ):
        raise BadSnapshot(f"the keys of page {page.number} are out of order")


def _outside(page: _Page) -> BadSnapshot:
    return BadSnapshot(f"a record of page {page.number} lies outside it")


def _no_leaf(branch: _Page) -> BadSnapshot:
    return BadSnapshot(f"the branch at page {branch.number} leads to no leaf")


def _not_a_bucket(name: bytes) -> BadSnapshot:
    return BadSnapshot(f"the entry {name!r} at its root is not a bucket")
