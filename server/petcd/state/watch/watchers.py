"""Finds the watchers of a key without looking at the others."""

from bisect import bisect_left
from collections import Counter
from dataclasses import dataclass, field
from os.path import commonprefix
from typing import NamedTuple, Protocol

from petcd.api.span import Span
from petcd.state.mvcc.store import Change

# From this many ranges and changes on, sorting the changes is worth its cost.
_MANY = 16
# Up to this many spans, comparing each with many changes is faster than finding them by key.
_FEW = 4


class EventOptions(NamedTuple):
    """Watchers of one span with equal options are sent the same bytes."""

    prev_kv: bool = False
    puts: bool = True
    deletes: bool = True


class EventSink(Protocol):
    """The stream that a watcher belongs to."""

    @property
    def congested(self) -> bool: ...

    def deliver(self, watcher: "Watcher", events: list[bytes]) -> None:
        """Takes whole revisions. Each item is one or more `events` fields of a WatchResponse."""

    def on_compacted(self, watcher: "Watcher", compacted: int) -> None:
        """The watcher's next revision has been compacted, and the feed has removed the watcher."""

    def on_interrupted(self, watcher: "Watcher") -> None:
        """The store has jumped over revisions, and the feed has removed the watcher."""


@dataclass(eq=False, slots=True)
class Watcher:
    id: int
    sink: EventSink
    span: Span
    options: EventOptions
    # The watcher gets no older event. While it is unsynced, it has had all older ones.
    next_revision: int


@dataclass(eq=False, slots=True)
class WatcherGroup:
    span: Span
    # A dict keeps the order of delivery the same from run to run.
    watchers: dict[Watcher, None] = field(default_factory=dict)


def _anchor(span: Span) -> bytes:
    """A prefix of every key in the span: for the watch of a prefix, that prefix."""
    start, end = span
    if end is None:
        return b""
    shared = len(commonprefix([start, end]))  # noqa: RUF071 - keys are not paths
    if shared < len(start) and len(end) == shared + 1 and end[shared] == start[shared] + 1:
        shared += 1
    return start[:shared]


class WatcherIndex:
    def __init__(self) -> None:
        self.groups: dict[Span, WatcherGroup] = {}
        self._by_key: dict[bytes, WatcherGroup] = {}
        self._by_anchor: dict[bytes, dict[WatcherGroup, None]] = {}
        self._anchor_lengths: Counter[int] = Counter()

    def all(self) -> list[Watcher]:
        return [watcher for group in self.groups.values() for watcher in group.watchers]

    def add(self, watcher: Watcher) -> None:
        span = watcher.span
        group = self.groups.get(span)
        if group is None:
            group = self.groups[span] = WatcherGroup(span)
            if span.end == span.start + b"\0":
                self._by_key[span.start] = group
            else:
                anchor = _anchor(span)
                self._by_anchor.setdefault(anchor, {})[group] = None
                self._anchor_lengths[len(anchor)] += 1
        group.watchers[watcher] = None

    def discard(self, watcher: Watcher) -> None:
        span = watcher.span
        group = self.groups.get(span)
        if group is None:
            return
        group.watchers.pop(watcher, None)
        if group.watchers:
            return
        del self.groups[span]
        if span.end == span.start + b"\0":
            del self._by_key[span.start]
            return
        anchor = _anchor(span)
        del self._by_anchor[anchor][group]
        if not self._by_anchor[anchor]:
            del self._by_anchor[anchor]
        self._anchor_lengths[len(anchor)] -= 1
        if not self._anchor_lengths[len(anchor)]:
            del self._anchor_lengths[len(anchor)]

    def match(self, changes: list[Change]) -> dict[WatcherGroup, list[int]]:
        """For each group, the positions of the changes that concern it."""
        ranges = len(self.groups) - len(self._by_key)
        if min(ranges, len(changes)) >= _MANY and ranges <= _MANY * len(changes):
            return self._match_many(changes)
        if len(self.groups) <= _FEW and len(changes) >= _MANY:
            return self._match_few(changes)
        matches: dict[WatcherGroup, list[int]] = {}
        by_key, by_anchor = self._by_key, self._by_anchor
        lengths = sorted(self._anchor_lengths)
        for position, change in enumerate(changes):
            key = change[0]
            if key in by_key:
                matches.setdefault(by_key[key], []).append(position)
            for length in lengths:
                if length > len(key):
                    break
                for group in by_anchor.get(key[:length], ()):
                    if group.span.holds(key):
                        matches.setdefault(group, []).append(position)
        return matches

    def _match_few(self, changes: list[Change]) -> dict[WatcherGroup, list[int]]:
        matches = {}
        for group in self.groups.values():
            start, end = group.span
            if positions := [
                position
                for position, change in enumerate(changes)
                if start <= change[0] and (end is None or change[0] < end)
            ]:
                matches[group] = positions
        return matches

    def _match_many(self, changes: list[Change]) -> dict[WatcherGroup, list[int]]:
        """Looks for each range among the sorted keys, since many ranges may share an anchor."""
        matches: dict[WatcherGroup, list[int]] = {}
        keys = [change[0] for change in changes]
        for position, key in enumerate(keys):
            if key in self._by_key:
                matches.setdefault(self._by_key[key], []).append(position)
        positions = sorted(range(len(keys)), key=keys.__getitem__)
        keys.sort()
        for groups in self._by_anchor.values():
            for group in groups:
                start, end = group.span
                stop = len(keys) if end is None else bisect_left(keys, end)
                if own := positions[bisect_left(keys, start) : stop]:
                    matches[group] = sorted(own)
        return matches
