"""Which keys exist, at any revision that can still be read. It is held in memory.

A *generation* of a key lasts from its creation to its deletion. The keys are divided into blocks,
and each block knows when its generations began and ended. So a block's keys at a revision are
counted without looking at any, and a block that had none is passed over.

Keys, records and revisions are bytes and arrays, which the garbage collector does not track.
"""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from petcd.api.span import Span
from petcd.mvcc import layout
from petcd.storage.protocols import Row

# A block is split when it has more, unless they are all of one key.
BLOCK_GENERATIONS = 1024
# The most that `keys_changed` looks through.
_SEARCHED_BLOCKS = 3


class Ended(NamedTuple):
    """A generation that has been deleted."""

    deleted: int
    created: int
    key: bytes
    # Of its last version before the deletion.
    record: bytes


class Block:
    __slots__ = (
        "changed",
        "created",
        "creations",
        "deletions",
        "ended_created",
        "ended_keys",
        "ended_records",
        "keys",
    )

    def __init__(self, keys: list[bytes], created: Iterable[int], ended: list[Ended]) -> None:
        # The live keys in order, and the revision that created each.
        self.keys = keys
        self.created = array("q", created)
        # The ended generations, in the order of their deletions.
        ended = sorted(ended)
        self.deletions = array("q", [it.deleted for it in ended])
        self.ended_created = array("q", [it.created for it in ended])
        self.ended_keys = [it.key for it in ended]
        self.ended_records = [it.record for it in ended]
        # Of all generations, in order.
        self.creations = array("q", sorted(self.created + self.ended_created))
        # From this revision on, the block has had the keys that it has now.
        self.changed = max(self.creations[-1:] + self.deletions[-1:], default=0)

    def ended(self) -> list[Ended]:
        columns = self.deletions, self.ended_created, self.ended_keys, self.ended_records
        return list(map(Ended, *columns))

    def count(self, revision: int) -> int:
        return bisect_right(self.creations, revision) - bisect_right(self.deletions, revision)

    def positions(self, span: Span) -> tuple[int, int]:
        """Of the span's live keys."""
        keys, (start, end) = self.keys, span
        first = bisect_left(keys, start)
        return first, len(keys) if end is None else bisect_left(keys, end, first)

    def end(self, first: int, stop: int, records: list[bytes], revision: int) -> None:
        """Ends the generations of the live keys at those positions."""
        self.deletions.extend([revision] * len(records))
        self.ended_created += self.created[first:stop]
        self.ended_keys += self.keys[first:stop]
        self.ended_records += records
        del self.keys[first:stop], self.created[first:stop]
        self.changed = revision

    def forget(self, revision: int) -> None:
        count = bisect_right(self.deletions, revision)
        del self.deletions[:count], self.ended_created[:count]
        del self.ended_keys[:count], self.ended_records[:count]
        self.creations = array("q", sorted(self.created + self.ended_created))


class Index:
    def __init__(self) -> None:
        # The record of each live key.
        self.records: dict[bytes, bytes] = {}
        self._blocks = [Block([], [], [])]
        # The least key that belongs in each block.
        self._starts = [b""]
        # How many blocks and generations reads have looked through. The store zeroes it.
        self.visited = 0

    # Changing

    def append(self, live: dict[bytes, bytes], created: list[int], ended: list[Ended]) -> None:
        """Adds a block. Both `live` and `ended` are in key order, above all keys so far."""
        self.records |= live
        block = Block(list(live), created, ended)
        if self._blocks[-1].creations:
            self._starts.append(min(block.keys[:1] + [it.key for it in ended[:1]]))
            self._blocks.append(block)
        else:
            self._blocks[-1] = block

    def created(self, key: bytes, revision: int) -> None:
        number = bisect_right(self._starts, key) - 1
        block = self._blocks[number]
        position = bisect_left(block.keys, key)
        block.keys.insert(position, key)
        block.created.insert(position, revision)
        block.creations.append(revision)
        block.changed = revision
        if len(block.creations) > BLOCK_GENERATIONS:
            self._split(number)

    def _split(self, number: int) -> None:
        block, next_key = self._blocks[number], self._starts[number] + b"\0"
        if self._starts[number + 1 : number + 2] == [next_key]:
            return
        keys = sorted(block.keys + block.ended_keys)
        middle = max(keys[len(keys) // 2], next_key)
        position, ended = bisect_left(block.keys, middle), block.ended()
        below = [it for it in ended if it.key < middle]
        above = [it for it in ended if it.key >= middle]
        self._blocks[number : number + 1] = (
            Block(block.keys[:position], block.created[:position], below),
            Block(block.keys[position:], block.created[position:], above),
        )
        self._starts.insert(number + 1, middle)

    def deleted(self, keys: list[bytes], records: list[bytes], revision: int) -> None:
        """The keys are in order, and each comes with its last record."""
        done = 0
        while done < len(keys):
            block = self._blocks[bisect_right(self._starts, keys[done]) - 1]
            first = bisect_left(block.keys, keys[done])
            # Those of a DeleteRange are neighbours, and go in one step.
            count = min(len(keys) - done, len(block.keys) - first)
            if block.keys[first + count - 1] != keys[done + count - 1]:
                count = 1
            block.end(first, first + count, records[done : done + count], revision)
            done += count

    def forget(self, revision: int, start: bytes, limit: int) -> bytes | None:
        """Drops what had ended by `revision`, from about `limit` generations on from `start`.

        Returns where to go on.
        """
        blocks, starts = self._blocks, self._starts
        number = bisect_right(starts, start) - 1
        while number < len(blocks):
            if limit <= 0:
                return starts[number]
            block = blocks[number]
            if block.deletions and block.deletions[0] <= revision:
                limit -= len(block.creations)
                block.forget(revision)
            previous = blocks[number - 1]
            if number and len(previous.creations) + len(block.creations) <= BLOCK_GENERATIONS // 2:
                limit -= len(previous.creations)
                blocks[number - 1] = Block(
                    previous.keys + block.keys,
                    previous.created + block.created,
                    previous.ended() + block.ended(),
                )
                del blocks[number], starts[number]
            else:
                number += 1
        return None

    # Reading

    def _blocks_of(self, span: Span) -> list[Block]:
        starts = self._starts
        stop = len(starts) if span.end is None else bisect_left(starts, span.end)
        blocks = self._blocks[bisect_right(starts, span.start) - 1 : stop]
        self.visited += len(blocks)
        return blocks

    def keys(self, span: Span, limit: int) -> list[bytes]:
        """The first live ones."""
        keys: list[bytes] = []
        for block in self._blocks_of(span):
            if block.keys:
                first, stop = block.positions(span)
                keys += block.keys[first : min(stop, first + limit - len(keys))]
                if len(keys) == limit:
                    break
        return keys

    def count(self, span: Span, revision: int) -> int:
        blocks = self._blocks_of(span)
        inner = [
            len(it.keys) if it.changed <= revision else it.count(revision) for it in blocks[1:-1]
        ]
        total = sum(inner)
        for block in blocks[:1] + blocks[1:][-1:]:
            total += len(self._live_at(block, span, revision))
            total += len(self._ended_since(block, span, revision))
        return total

    def rows(self, span: Span, revision: int, limit: int) -> list[Row]:
        """The first keys that the span held, each with the last record of that generation."""
        rows: list[Row] = []
        records = self.records
        for block in self._blocks_of(span):
            held = len(block.keys) if block.changed <= revision else block.count(revision)
            if held:
                room = limit - len(rows)
                found = [(key, records[key]) for key in self._live_at(block, span, revision)[:room]]
                if ended := self._ended_since(block, span, revision):
                    found = sorted(found + ended)[:room]
                rows += found
                if len(rows) == limit:
                    break
        return rows

    def _live_at(self, block: Block, span: Span, revision: int) -> list[bytes]:
        """The live keys that had been created by `revision`."""
        first, stop = block.positions(span)
        keys = block.keys[first:stop]
        if not keys or block.creations[-1] <= revision:
            return keys
        self.visited += len(keys)
        pairs = zip(keys, block.created[first:stop], strict=True)
        return [key for key, created in pairs if created <= revision]

    def _ended_since(self, block: Block, span: Span, revision: int) -> list[Row]:
        """The generations that existed at `revision`, and have ended."""
        if block.changed <= revision:
            return []
        first, (start, end) = bisect_right(block.deletions, revision), span
        keys, records = block.ended_keys, block.ended_records
        self.visited += len(keys) - first
        places = (
            place
            for place, created in enumerate(block.ended_created[first:], first)
            if created <= revision
        )
        return [
            (keys[place], records[place])
            for place in islice(places, block.count(revision))
            if start <= keys[place] and (end is None or keys[place] < end)
        ]

    def ended_record(self, key: bytes, revision: int) -> bytes | None:
        """The last record of the key's generation at `revision`, if that has ended."""
        block = self._blocks[bisect_right(self._starts, key) - 1]
        try:
            place = block.ended_keys.index(key, bisect_right(block.deletions, revision))
        except ValueError:
            return None
        return block.ended_records[place] if block.ended_created[place] <= revision else None

    def keys_changed(self, span: Span, revision: int) -> list[bytes] | None:
        """At or after that revision. None if the span is too wide to look through."""
        blocks = self._blocks_of(span)
        if len(blocks) > _SEARCHED_BLOCKS:
            return None
        keys, records, since = [], self.records, layout.location(revision)
        for block in blocks:
            live = block.keys[slice(*block.positions(span))]
            ended = block.ended_keys[bisect_left(block.deletions, revision) :]
            self.visited += len(live) + len(ended)
            keys += [key for key in live if records[key] > since]
            keys += filter(span.holds, set(ended))
        return sorted(set(keys))
