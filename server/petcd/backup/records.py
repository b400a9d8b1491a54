"""The records that commit a backup's files, and the names of all files.

A record holds no key, value or user, so it is never encrypted. That is why writing, listing and
pruning need no private key.
"""

import hashlib
import json
import re
import secrets
from dataclasses import asdict, dataclass
from enum import Enum
from functools import cached_property
from typing import Any, NamedTuple

from petcd.backup.errors import BackupError, Damaged
from petcd.backup.points import Mark, Pin, Point

FORMAT = 1
ENCRYPTED = ".age"

_FRAME = re.compile(rb'\{"sha256":"([0-9a-f]{64})","record":(.*)\}\n', re.DOTALL)
_NAME = re.compile(r"line-([0-9]{4,9})/([a-z]+)/([0-9]{10})(-[0-9a-f]{8})?(\.[a-z]+)(\.age)?")


class Kind(Enum):
    """The folder of each kind of file, and its extension."""

    RECORD = "records", ".json"
    SEGMENT = "segments", ".pb"
    BASE = "bases", ".db"
    PASSWORDS = "passwords", ".pb"
    CA = "ca", ".pem"


_KINDS = {kind.value: kind for kind in Kind}


class FileName(NamedTuple):
    line: int
    kind: Kind
    #: The record that was next when the file was begun. No earlier record names the file.
    number: int

    @staticmethod
    def parse(name: str) -> "FileName | None":
        """None for a file that is not ours, which is never read or deleted."""
        match = _NAME.fullmatch(name)
        kind = match and _KINDS.get((match[2], match[5]))
        if not (match and kind) or (kind is Kind.RECORD) == bool(match[4]):
            return None
        return FileName(int(match[1]), kind, int(match[3]))

    def new(self) -> str:
        """Two writers get the same name for a record, and never for any other file."""
        unique = "" if self.kind is Kind.RECORD else f"-{secrets.token_hex(4)}"
        return f"{folder(self.line, self.kind)}{self.number:010}{unique}{self.kind.value[1]}"


def folder(line: int, kind: Kind) -> str:
    return f"line-{line:04}/{kind.value[0]}/"


def record_name(line: int, number: int) -> str:
    return FileName(line, Kind.RECORD, number).new()


@dataclass(frozen=True)
class Piece:
    """A file as it is stored, so after any encryption."""

    name: str
    size_bytes: int
    sha256: str


@dataclass(frozen=True)
class Base:
    piece: Piece
    #: The first point that it can restore. The snapshot itself may be a little older.
    point: Point
    #: The segments from this record on have every revision that the snapshot lacks.
    first_record: int
    #: The record that committed it.
    record: int
    recipients: tuple[str, ...]


@dataclass(frozen=True)
class Passwords:
    piece: Piece
    auth_revision: int


@dataclass(frozen=True, kw_only=True)
class Position:
    """How far the source has been followed, and how it is known again after a restart."""

    cluster_id: int
    term: int
    raft_index: int = 0
    revision: int
    #: The latest that the source was seen at. While catching up it lies before `revision`.
    seen: Point
    auth_revision: int = 0
    auth_enabled: bool = False
    #: A short digest for each event of `revision`, or none if they are unknown or too many.
    events: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Record:
    line: int
    #: Random, and the same in all records of a line.
    line_id: str
    number: int
    #: The digest of the record before this one.
    previous: str
    #: The first record of this run of revisions without a gap.
    stretch: int
    #: What belongs to earlier records than this one may have been pruned.
    oldest: int
    #: The segment has the revisions from this one, exclusive, to that of `position`.
    after: int
    position: Position
    marks: tuple[Mark, ...]
    segment: Piece
    #: Of each of these, the latest. A base belongs to one stretch.
    base: Base | None
    passwords: Passwords | None
    ca: Piece | None
    recipients: tuple[str, ...]

    @property
    def name(self) -> str:
        return record_name(self.line, self.number)

    @property
    def pin(self) -> Pin:
        return Pin(self.line, self.number)

    @property
    def end(self) -> Point:
        return Point(self.position.revision, self.position.seen.unix_ms)

    @cached_property
    def _body(self) -> bytes:
        return json.dumps({"format": FORMAT, **asdict(self)}, separators=(",", ":")).encode()

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self._body).hexdigest()

    def encode(self) -> bytes:
        return b'{"sha256":"%s","record":%s}\n' % (self.digest.encode(), self._body)


def decode(line: int, number: int, content: bytes) -> Record:
    """Raises Damaged, or BackupError for a newer format."""
    name, match = record_name(line, number), _FRAME.fullmatch(content)
    if not match or hashlib.sha256(match[2]).hexdigest() != match[1].decode():
        raise Damaged(name, "is cut off or altered: it does not match its SHA-256 digest")
    try:
        fields = json.loads(match[2])
        if (version := fields.pop("format")) != FORMAT:
            raise BackupError(
                f"{name} has format {version}, and this release reads format {FORMAT}. Run the "
                "newer petcd that wrote it"
            )
        record = _record(fields)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise Damaged(name, f"is not a record: {error!r}") from None
    if record.name != name:
        raise Damaged(name, f"is out of place: it was written as {record.name}")
    # The chain goes by the stored bytes, however this release would write the same fields.
    vars(record)["digest"] = match[1].decode()
    return record


def _record(fields: dict[str, Any]) -> Record:
    position, base, passwords = fields["position"], fields["base"], fields["passwords"]
    position |= {"seen": Point(*position["seen"]), "events": tuple(position["events"])}
    if base:
        base |= {"piece": _piece(base["piece"]), "point": Point(*base["point"])}
        base = Base(**base | {"recipients": tuple(base["recipients"])})
    if passwords:
        passwords = Passwords(_piece(passwords["piece"]), passwords["auth_revision"])
    fields |= {
        "position": Position(**position),
        "marks": tuple(Mark(*it) for it in fields["marks"]),
        "segment": _piece(fields["segment"]),
        "base": base,
        "passwords": passwords,
        "ca": fields["ca"] and _piece(fields["ca"]),
        "recipients": tuple(fields["recipients"]),
    }
    return Record(**fields)


def _piece(fields: dict[str, Any]) -> Piece:
    if not FileName.parse(fields["name"]):
        raise ValueError(f"{fields['name']} is not the name of a backup's file")
    return Piece(**fields)
