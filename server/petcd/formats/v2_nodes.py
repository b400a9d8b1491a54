"""How the files and directories of the v2 API are stored as v3 keys.

The node /a/b is the key `/_v2/a/b/`, so a node and all below it share one prefix. Every directory
but the root has a key too. The value is a line of six words, followed by a file's own value:

    VERSION KIND CREATED_INDEX VALUE_INDEX EXPIRATION_NS ACTION

A TTL is that time in the value: no lease goes with it. A directory's needs `ttl_proof_of` too.
docs/clients/v2.md has the rest.
"""

import re
from dataclasses import dataclass
from enum import StrEnum

from petcd.api.pb.rpc_pb2 import Compare

VERSION = 1

# Every key of this layout starts with it.
PREFIX = b"/_v2"
ROOT = b"/_v2/"
# `petcd ctl v2 copy` puts it last. It holds the v2 index at which the source was read.
COPIED_KEY = b"/_v2.copied"
# The last number that named an in-order key, as `sequence_name` gives it. The next is higher.
SEQUENCE_KEY = b"/_v2.sequence"
# It is put in the revision of a removal whose action is not `delete`, and holds that action.
REMOVAL_KEY = b"/_v2.removal"

# To Health.Check, this service is SERVING with `enable-v2`, and NOT_SERVING without. Go etcd does
# not know it.
HEALTH_SERVICE = "petcd.v2"

# A Txn makes all the parents of a node at once, and max-txn-ops is 128 by default.
MAX_DEPTH = 100
MAX_EXPIRATION_NS = (1 << 63) - 1


class Action(StrEnum):
    GET = "get"
    SET = "set"
    CREATE = "create"
    UPDATE = "update"
    COMPARE_AND_SWAP = "compareAndSwap"
    DELETE = "delete"
    COMPARE_AND_DELETE = "compareAndDelete"
    EXPIRE = "expire"
    # No watcher hears of this write: it is a refresh, or makes the parent of another node.
    QUIET = "quiet"


_NOT_WRITES = Action.GET, Action.DELETE, Action.COMPARE_AND_DELETE, Action.EXPIRE
_WRITES = "|".join(it for it in Action if it not in _NOT_WRITES).encode()
# A Txn compares the first words as bytes, so each number has only one spelling.
_NUMBER = rb"(0|[1-9]\d{0,18}) "
_HEAD = re.compile(rb"%d (file|dir) %b(%b)\n" % (VERSION, 3 * _NUMBER, _WRITES))


@dataclass(frozen=True, slots=True)
class Stored:
    # It is None for a directory.
    value: bytes | None
    # The write that made this version.
    action: Action = Action.QUIET
    # Since 1970, or 0 if the node has no TTL.
    expiration_ns: int = 0
    # It is 0 in the version that creates the node, whose own revision is not known beforehand.
    created_index: int = 0
    # The index since which it has had this value. It is 0 in the version that brings the value.
    value_index: int = 0

    @property
    def kind_prefix(self) -> bytes:
        """What the values of all files, or of all directories, begin with."""
        return b"%d %b " % (VERSION, b"dir" if self.value is None else b"file")

    @property
    def identity_prefix(self) -> bytes:
        """What the values of all nodes of this kind and `created_index` begin with."""
        return b"%b%d " % (self.kind_prefix, self.created_index)

    @property
    def value_prefix(self) -> bytes:
        """What the values of all nodes with this `identity_prefix` and `value_index` begin with."""
        return b"%b%d " % (self.identity_prefix, self.value_index)

    @property
    def needs_ttl_proof(self) -> bool:
        return self.value is None and bool(self.expiration_ns)

    def encode(self) -> bytes:
        rest = self.expiration_ns, self.action.encode(), self.value or b""
        return self.value_prefix + b"%d %b\n%b" % rest


def decode(encoded: bytes) -> Stored | None:
    """None if it is not in this format, as after a v3 client's put."""
    if not (head := _HEAD.match(encoded)):
        return None
    value = None if head[1] == b"dir" else encoded[head.end() :]
    return Stored(value, Action(head[5].decode()), int(head[4]), int(head[2]), int(head[3]))


def key_of(path: bytes) -> bytes:
    return ROOT + b"".join(name + b"/" for name in path.split(b"/") if name)


def path_of(key: bytes) -> bytes:
    """It is empty for the root."""
    return key[len(ROOT) - 1 : -1]


def end_of(key: bytes) -> bytes:
    """The `range_end` for a node and all below it."""
    return key[:-1] + b"0"


def ttl_proof_of(key: bytes) -> bytes:
    """A directory's TTL counts only if this key was put in the same revision as the directory.

    It sorts after every name in UTF-8, so a grant that reaches both keys covers what expires.
    """
    return key + b"\xff"


def is_ttl_proof(key: bytes) -> bool:
    return key.endswith(ttl_proof_of(b"/"))


def ranges_below(key: bytes) -> list[tuple[bytes, bytes]]:
    """The `key` and `range_end` of all that a directory holds, which its TTL's proof is not."""
    proof = ttl_proof_of(key)
    return [(key + b"\0", proof), (proof + b"\0", end_of(key))]


def nothing_below(key: bytes) -> list[Compare]:
    """The compares of a Txn that hold while the directory is empty."""
    return [Compare(key=start, range_end=end, version=0) for start, end in ranges_below(key)]


def depth_of(key: bytes) -> int:
    return key.count(b"/", len(ROOT))


def parents_of(key: bytes) -> list[bytes]:
    """The keys of the directories above a node, from the top down and without the root."""
    parents, end = [], len(ROOT)
    while 0 < (end := key.find(b"/", end) + 1) < len(key):
        parents.append(key[:end])
    return parents


def sequence_name(number: int) -> bytes:
    return b"%020d" % number


def sequence_number(name: bytes) -> int:
    """It is 0 unless `sequence_name` gave the name."""
    return int(name) if re.fullmatch(rb"0\d{19}", name) else 0
