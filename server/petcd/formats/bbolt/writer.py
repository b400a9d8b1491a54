"""Writes a bbolt file from front to back, holding a page or so for each level of the tree.

Children precede their parents. Only the first pages, which name the root and the file's size,
depend on what follows them, so a writer that cannot seek goes over its records twice.
"""

from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from petcd.formats.bbolt import pages
from petcd.formats.bbolt.pages import ELEMENT_BYTES, HEADER, Meta, Record

PAGE_BYTES = 4096

# With leaves of one page, values of 2 KiB, common in Kubernetes, would leave half the file empty.
_LEAF_BYTES = 4 * PAGE_BYTES
# This many branch elements fit in a page when the keys are revisions.
_FAN_OUT = 120
_FREELIST_PAGE = 2
HEAD_BYTES = (_FREELIST_PAGE + 1) * PAGE_BYTES

# Each bucket's records by its name, in batches and ascending by key. A batch may be empty.
Buckets = Mapping[bytes, Iterable[Sequence[Record]]]


def head(meta: Meta) -> bytes:
    """Returns the first pages of the file. `meta` is what `body` returned."""
    metas = (
        _page(number, pages.META, 0, replace(meta, transaction=number).encode())
        for number in (0, 1)
    )
    return b"".join(metas) + _page(_FREELIST_PAGE, pages.FREELIST, 0, b"")


def body(buckets: Buckets) -> Generator[bytes, None, Meta]:
    """Yields the pages after the head. Each batch yields, even b"", so that callers can pause."""
    return body_in_order((name, buckets[name]) for name in sorted(buckets))


def body_in_order(
    buckets: Iterable[tuple[bytes, Iterable[Sequence[Record]]]],
) -> Generator[bytes, None, Meta]:
    """Like `body`, for buckets that come one after another, ascending by name."""
    file = _File()
    roots = []
    for name, batches in buckets:
        tree = _Tree(file)
        for batch in batches:
            tree.extend(batch)
            yield file.take()
        roots.append((name, pages.BUCKET.pack(tree.close(), 0)))
    root = file.leaf(roots, pages.IS_BUCKET)
    yield file.take()
    return Meta(
        page_bytes=PAGE_BYTES,
        root=root,
        freelist=_FREELIST_PAGE,
        page_count=file.page_count,
        transaction=1,
    )


def _page(number: int, kind: int, count: int, content: bytes) -> bytes:
    overflow, last_byte = divmod(HEADER.size + len(content) - 1, PAGE_BYTES)
    padding = bytes(PAGE_BYTES - 1 - last_byte)
    return b"".join((HEADER.pack(number, kind, count, overflow), content, padding))


def _offsets(sizes: Sequence[int]) -> Iterator[int]:
    """Yields the offset from each element to its data. The data follow all of the elements."""
    offset = len(sizes) * ELEMENT_BYTES
    for size in sizes:
        yield offset
        offset += size - ELEMENT_BYTES


class _File:
    def __init__(self) -> None:
        self.page_count = _FREELIST_PAGE + 1
        self._pending: list[bytes] = []

    def take(self) -> bytes:
        pending, self._pending = self._pending, []
        return b"".join(pending)

    def leaf(self, records: Sequence[Record], flags: int = 0) -> int:
        data = [key + value for key, value in records]
        elements = [
            pages.LEAF_ELEMENT.pack(flags, offset, len(key), len(value))
            for (key, value), offset in zip(records, _offsets([*map(len, data)]), strict=True)
        ]
        return self._add(pages.LEAF, elements, data)

    def branch(self, children: Sequence[tuple[bytes, int]]) -> int:
        keys = [key for key, _ in children]
        elements = [
            pages.BRANCH_ELEMENT.pack(offset, len(key), child)
            for (key, child), offset in zip(children, _offsets([*map(len, keys)]), strict=True)
        ]
        return self._add(pages.BRANCH, elements, keys)

    def _add(self, kind: int, elements: list[bytes], data: list[bytes]) -> int:
        number = self.page_count
        page = _page(number, kind, len(elements), b"".join(elements + data))
        self._pending.append(page)
        self.page_count += len(page) // PAGE_BYTES
        return number


class _Tree:
    def __init__(self, file: _File) -> None:
        self._file = file
        self._records: list[Record] = []
        self._leaf_bytes = HEADER.size
        # For each level from the leaves up: the first key and number of each page without a parent.
        self._parentless: list[list[tuple[bytes, int]]] = []

    def extend(self, records: Iterable[Record]) -> None:
        for record in records:
            size = ELEMENT_BYTES + len(record[0]) + len(record[1])
            if self._leaf_bytes + size > _LEAF_BYTES and self._records:
                self._end_leaf()
            self._records.append(record)
            self._leaf_bytes += size

    def close(self) -> int:
        """Returns the root page."""
        if not self._parentless:
            return self._file.leaf(self._records)
        self._end_leaf()
        level = 0
        while len(self._parentless[level]) > 1:
            self._end_branch(level, len(self._parentless[level]))
            level += 1
        return self._parentless[level][0][1]

    def _end_leaf(self) -> None:
        self._add_child(0, self._records[0][0], self._file.leaf(self._records))
        self._records, self._leaf_bytes = [], HEADER.size

    def _end_branch(self, level: int, count: int) -> None:
        children = self._parentless[level][:count]
        del self._parentless[level][:count]
        self._add_child(level + 1, children[0][0], self._file.branch(children))

    def _add_child(self, level: int, first_key: bytes, page: int) -> None:
        if level == len(self._parentless):
            self._parentless.append([])
        self._parentless[level].append((first_key, page))
        # Two pages are left for the next branch, because bbolt panics when it deletes below a
        # branch that has only one child.
        if len(self._parentless[level]) == _FAN_OUT + 2:
            self._end_branch(level, _FAN_OUT)
